"""Run every probe, and put their facts together."""

import os
import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envcheck.matrices import Matrices
from envcheck.probes import driver
from envcheck.probes.children import Children, Progress
from envcheck.probes.framework_smoke import smoke_framework
from envcheck.probes.frameworks import MODULES, probe_frameworks
from envcheck.probes.host import allowed_variables, probe_host
from envcheck.probes.interpreter import Interpreter, probe_interpreter
from envcheck.probes.kernel import probe_kernel
from envcheck.probes.libraries import probe_libraries
from envcheck.probes.loader import Loader
from envcheck.probes.packages import Packages
from envcheck.probes.target import named_interpreter
from envcheck.snapshot import Options, Snapshot
from envcheck.snapshot.facts import Fact
from envcheck.snapshot.host import Host
from envcheck.snapshot.software import Framework, Library, Python

DRIVER_SECONDS = 20.0
FRAMEWORK_SECONDS = 120.0


class _Software(NamedTuple):
    python: Fact[Python]
    frameworks: list[Framework]
    libraries: list[Library]


def take_snapshot(named_python: str | None, options: Options, matrices: Matrices, progress: Progress) -> Snapshot:
    if named_python is not None:
        named_interpreter(named_python)  # a wrong flag is refused before the GPU is touched
    root, environ = Path("/"), os.environ
    timeout = options.timeout_seconds or DRIVER_SECONDS
    with ThreadPoolExecutor() as pool, closing(Children(progress)) as children:
        asking_nvml = pool.submit(driver.ask_nvml, children, timeout)
        asking_python = pool.submit(probe_interpreter, children, named_python, environ, MODULES, timeout)
        host = probe_host(root, environ, platform.uname())
        kernel = probe_kernel(root, host.system)

        interpreter = asking_python.result()
        loader = _loader(interpreter.value, host, environ, root)
        libcuda = _environments_own_driver(loader)
        reading = pool.submit(_probe_software, interpreter, loader, environ, root, matrices)
        nvml = asking_nvml.result()
        cuda = None if driver.is_stuck(nvml) else driver.ask_cuda(children, options, libcuda, timeout)

        software = reading.result()
        snapshot = Snapshot(
            taken_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            options=options,
            host=host,
            kernel=kernel,
            variables=allowed_variables(environ),
            driver=driver.read_driver(nvml, cuda, kernel),
            gpus=driver.read_gpus(nvml, cuda, options),
            **software._asdict(),
        )
        answers = cuda is not None and cuda.ending is None
        return _smoke_frameworks(snapshot, children) if options.smoke == "framework" and answers else snapshot


def _loader(interpreter: Interpreter | None, host: Host, environ: Mapping[str, str], root: Path) -> Loader | None:
    if host.system != "linux":
        return None
    return Loader(interpreter.python.executable if interpreter else None, environ, root, host.machine)


def _environments_own_driver(loader: Loader | None) -> str | None:
    """conda's interpreter looks in its own lib first, so it may get another libcuda than envcheck would."""
    hit = loader and loader.find("libcuda.so.1")
    return hit.library.path if hit and hit.found_by.startswith("RPATH") else None


def _probe_software(
    found: Fact[Interpreter],
    loader: Loader | None,
    environ: Mapping[str, str],
    root: Path,
    matrices: Matrices,
) -> _Software:
    packages = Packages()
    python, frameworks = None, []
    if interpreter := found.value:
        python = interpreter.python
        python = replace(python, packages=packages.installed(python.search_path, python.prefix))
        frameworks = probe_frameworks(interpreter, packages, loader, matrices)
    libraries = probe_libraries(python, frameworks, loader, packages, environ, root) if loader else []
    return _Software(Fact(python, found.source, found.missing, found.detail), frameworks, libraries)


def _smoke_frameworks(snapshot: Snapshot, children: Children) -> Snapshot:
    python = snapshot.python.value
    if python is None or not snapshot.visible_gpus:
        return snapshot
    timeout = snapshot.options.timeout_seconds or FRAMEWORK_SECONDS
    frameworks = [
        replace(each, smoke=smoke_framework(children, python.executable, each.name, timeout))
        if each.cuda_build
        else each
        for each in snapshot.frameworks
    ]
    return replace(snapshot, frameworks=frameworks)
