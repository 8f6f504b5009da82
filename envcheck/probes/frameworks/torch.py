"""PyTorch, read from disk."""

import re
from pathlib import Path

from envcheck.probes.files import read_text
from envcheck.probes.frameworks.reader import Reader, Reading, capabilities, constants
from envcheck.probes.linking import Process, wheel_folders
from envcheck.snapshot.facts import Fact
from envcheck.snapshot.software import Build
from envcheck.versions import dotted, minor

# The library with the CUDA kernels: from 1.5, in 1.2 to 1.4, and before.
_MAIN_LIBRARIES = ("libtorch_cuda.so", "libtorch.so", "libcaffe2_gpu.so")
_ALWAYS_PRELOADS = re.compile(r"(?m)^\s+_preload_cuda_deps\((required=False)?\)")


def read(package: Path) -> Reading:
    file = package / "version.py"
    values = constants(file)
    version, cuda = values.get("__version__"), values.get("cuda")
    if not isinstance(version, str):
        return Reading(Fact(source=str(file), missing="absent"), file)
    if not isinstance(cuda, str) or not minor(cuda):
        return Reading(Fact(Build("rocm" if values.get("hip") else "cpu"), str(file)), file, version)

    cudnn = re.search(r'"CUDNN_VERSION", "([\d.]+)"', read_text(package / "include/caffe2/core/macros.h"))
    flags = re.search(r"NVCC_FLAGS_EXTRA(.*)", read_text(package / "include/ATen/cuda/CUDAConfig.h"))
    targets = [
        target
        for code in re.findall(r"code=(\[[^\]]*\]|\w+)", flags[1] if flags else "")
        for target in re.findall(r"(sm|compute)_(\d+[af]?)", code)
    ]
    machine_code, ptx = (
        capabilities([number for each, number in targets if each == kind], "CUDAConfig.h")
        if targets
        else Fact(missing="absent")
        for kind in ("sm", "compute")
    )
    build = Build(
        "cuda",
        Fact(dotted(minor(cuda)), "version.py"),
        Fact(cudnn[1], "macros.h") if cudnn else Fact(missing="absent"),
        machine_code,
        ptx,
    )
    return Reading(Fact(build, str(file)), file, version, tuple(package / "lib" / n for n in _MAIN_LIBRARIES))


def link(package: Path, process: Process, search_path: list[str], toolkit_sonames: list[str]) -> bool:
    start_up = read_text(package / "__init__.py")
    wheels = wheel_folders(search_path)
    # Older releases turn to NVIDIA's wheels only after the loader has failed.
    if "_preload_cuda_deps" in start_up:
        process.fallback_folders = wheels
    process.load_file(package / "lib/libtorch_global_deps.so")
    if _ALWAYS_PRELOADS.search(start_up):
        process.preferred_folders = wheels
    entries = [*sorted(package.glob("_C.*so")), *(package / "lib" / name for name in _MAIN_LIBRARIES)]
    loaded = [process.load_file(entry) for entry in entries]
    return any(loaded)


READER = Reader("torch", "torch", read, link)
