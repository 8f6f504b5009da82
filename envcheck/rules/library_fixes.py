"""How to get a framework the CUDA libraries that it needs, cheapest way first."""

import posixpath
import re
from collections.abc import Sequence

from envcheck.rules import commands
from envcheck.rules.commands import note
from envcheck.rules.compatibility import cuda_of
from envcheck.rules.rule import Case
from envcheck.snapshot.software import Build, Framework, Library, Need
from envcheck.versions import dotted, minor, numbers

# The releases of conda-forge's cudatoolkit package.
_CONDA_TOOLKITS = ((9, 2), (11, 8))


def lowest_cudnn(case: Case, framework: Framework, build: Build) -> tuple[str | None, bool]:
    """The cuDNN that the build needs, and whether it is known to refuse a lower minor."""
    own = build.cudnn.value
    if len(numbers(own)) > 1 or framework.name != "tensorflow":
        return own, True
    release = case.matrices.tensorflow_release(framework.version, case.snapshot.host.system)
    if release is None or commands.installed_by_conda(framework) or release.cuda != cuda_of(case, framework, build):
        return own, True  # not the maker's build, so its table does not apply
    listed = release.cudnn_compiled or release.cudnn_tested
    if own and numbers(own)[:1] != numbers(listed)[:1]:
        return own, True
    return listed, bool(release.cudnn_compiled)


def right_copy(case: Case, framework: Framework, build: Build, need: Need) -> Library | None:
    """Another file that would satisfy the need. One built for this CUDA is preferred."""
    lowest = minor(lowest_cudnn(case, framework, build)[0]) if need.component == "cudnn" else ()
    cuda = numbers(cuda_of(case, framework, build))
    runtime = case.snapshot.library_for(framework.need("cudart"))

    def suits(library: Library) -> bool:
        version = numbers(library.version.value)
        too_old = len(version) > 1 and version < lowest
        for_other_cuda = library.built_for_cuda and cuda and numbers(library.built_for_cuda)[0] != cuda[0]
        is_another = library.soname == need.soname and library.real_path != need.real_path
        return is_another and not too_old and not for_other_cuda and library.path.endswith(f"/{need.soname}")

    def rank(library: Library) -> tuple[bool, bool]:
        beside_runtime = runtime is not None and folder_of(library) == folder_of(runtime)
        return numbers(library.built_for_cuda) == cuda, beside_runtime

    return max(filter(suits, case.snapshot.libraries), key=rank, default=None)


def folder_of(library: Library) -> str:
    return posixpath.dirname(library.path)


def provide(case: Case, framework: Framework, build: Build, needs: Sequence[Need]) -> list[str]:
    copies = [right_copy(case, framework, build, need) for need in needs]
    # An RPATH or a preload comes before LD_LIBRARY_PATH, so no export gets ahead of it.
    if all(copies) and not any(re.search("^RPATH|(?i:preload)", need.found_by or "") for need in needs):
        return [commands.prepend_library_path(folder_of(copy) for copy in copies if copy)]
    if any(need.found_by == "LD_PRELOAD" for need in needs):
        return [commands.unset_variable(case, "LD_PRELOAD")]
    if framework.name == "torch" or commands.installed_by_conda(framework):
        return [
            note("Reinstalling brings back the libraries that it depends on:"),
            commands.reinstall(case, framework),
        ]
    return _install_for_tensorflow(case, framework, build, needs)


def _install_for_tensorflow(case: Case, framework: Framework, build: Build, needs: Sequence[Need]) -> list[str]:
    python, cuda = case.snapshot.python.value, cuda_of(case, framework, build)
    cudnn = lowest_cudnn(case, framework, build)[0]
    release = case.matrices.tensorflow_release(framework.version, "linux")
    newer = minor(framework.version) > minor(case.matrices.newest_release("tensorflow"))
    if newer or (release and release.cudnn_pip_extra):
        name = framework.package.name if framework.package else "tensorflow"
        wheels = python and any(package.name.startswith("nvidia-cu") for package in python.packages)
        again = ["--force-reinstall"] if wheels else []
        return [commands.pip(case, "install", *again, f"{name}[and-cuda]=={framework.version}")]

    if python is None or not _CONDA_TOOLKITS[0] <= minor(cuda) <= _CONDA_TOOLKITS[1]:
        return [
            note(f"Install CUDA {cuda} (https://developer.nvidia.com/cuda-toolkit-archive) and cuDNN {cudnn}."),
            note("Then put the folder of their libraries on LD_LIBRARY_PATH."),
        ]
    packages = [f"cudatoolkit={cuda}"]
    if cudnn:
        packages.append(f"cudnn>={dotted(minor(cudnn))},<{minor(cudnn)[0] + 1}")
    if python.origin == "conda":
        searched = all(f"{python.prefix}/lib" in need.searched for need in needs)
        export = [] if searched else [commands.prepend_library_path([f"{python.prefix}/lib"])]
        return [commands.conda(case, "install", python.prefix, *packages), *export]
    prefix = f"{python.prefix}/cuda-{cuda}" if python.base_prefix else f"~/cuda-{cuda}"
    return [
        note(f"Get CUDA {cuda} and its cuDNN. This needs no root, and other versions can stay:"),
        *([] if python.conda_tool else [note("(conda comes with Miniforge: https://conda-forge.org/download)")]),
        commands.conda(case, "create", prefix, *packages),
        commands.prepend_library_path([f"{prefix}/lib"]),
    ]
