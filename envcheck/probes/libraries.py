"""Every copy of the CUDA runtime and cuDNN within reach, and of whatever else a framework needs."""

import glob
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from envcheck.components import component_of
from envcheck.probes import library_versions
from envcheck.probes.files import list_folder
from envcheck.probes.linking import wheel_folders
from envcheck.probes.loader import Loader
from envcheck.probes.packages import Packages
from envcheck.snapshot.software import Framework, Library, Python

_TOOLKITS = ("usr/local/cuda*", "opt/cuda*", "usr/lib/cuda")
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX")
_BUNDLES = ("torch/lib", "torchvision.libs")


def probe_libraries(
    python: Python | None,
    frameworks: list[Framework],
    loader: Loader,
    packages: Packages,
    environ: Mapping[str, str],
    root: Path,
) -> list[Library]:
    needs = [need for framework in frameworks for need in framework.needs.value or []]
    wanted = {"cudart", "cudnn"} | {need.component for need in needs if not need.real_path}
    named = [(folder, name) for folder in _folders(python, loader, environ, root) for name in list_folder(folder)]
    paths = [os.path.join(folder, name) for folder, name in named if component_of(name) in wanted]
    paths += [path for name, path in loader.cache if component_of(name) in wanted]

    files = {need.real_path: (need.component, need.real_path) for need in needs if need.real_path}
    for path in paths:
        files.setdefault(os.path.realpath(path), (component_of(os.path.basename(path)) or "", path))
    found = (_describe(component, path, loader, packages, root) for component, path in files.values())
    return [library for library in found if library]


def _folders(python: Python | None, loader: Loader, environ: Mapping[str, str], root: Path) -> Iterator[str]:
    prefixes = [environ[name] for name in _TOOLKIT_VARIABLES if environ.get(name)]
    prefixes += [path for pattern in _TOOLKITS for path in sorted(glob.glob(f"{glob.escape(str(root))}/{pattern}"))]
    if nvcc := shutil.which("nvcc", path=environ.get("PATH")):
        prefixes.append(str(Path(os.path.realpath(nvcc)).parent.parent))
    folders = [folder for folder, _ in loader.folders()]
    if python:
        prefixes += filter(None, [python.prefix, python.base_prefix])
        folders += wheel_folders(python.search_path)
        folders += [os.path.join(site, bundle) for site in python.search_path for bundle in _BUNDLES]
    folders += [os.path.join(prefix, name) for prefix in prefixes for name in ("lib64", "lib")]
    yield from dict.fromkeys(map(os.path.realpath, folders + loader.default_folders))


def _describe(component: str, path: str, loader: Loader, packages: Packages, root: Path) -> Library | None:
    real = Path(os.path.realpath(path))
    elf = loader.open(str(real))
    if elf is None:
        return None
    # Of a file's names, its SONAME is the one that programs ask for.
    by_soname = os.path.join(os.path.dirname(path), elf.soname or "")
    path = by_soname if os.path.realpath(by_soname) == str(real) else path
    owner = packages.wheel_owner(real) or packages.conda_owner(real)
    return Library(
        component=component,
        path=os.path.normpath(path),
        real_path=str(real),
        origin=library_versions.origin(real, owner, root),
        soname=elf.soname,
        version=library_versions.version(component, real, elf.soname, owner),
        built_for_cuda=library_versions.cuda_of_cudnn(real, owner) if component == "cudnn" else None,
        package=f"{owner.name} {owner.version}" if owner else None,
    )
