"""TensorFlow 1.x and 2.x, read from disk."""

import os
import re
from pathlib import Path

from envcheck.components import component_of
from envcheck.probes.files import read_text
from envcheck.probes.frameworks.reader import Reader, Reading, capabilities, constants
from envcheck.probes.library_versions import version_in_header
from envcheck.probes.linking import Process
from envcheck.snapshot.facts import Fact
from envcheck.snapshot.software import Build
from envcheck.versions import dotted, minor

_CONFIG = "include/external/local_config_cuda/cuda/cuda/cuda_config.h"
_BUILD_INFO = "python/platform/build_info.py"
_CUDNN_HEADER = "include/third_party/gpus/cudnn/include/cudnn_version.h"  # shipped from 2.16
_WRAPPER = "python/_pywrap_tensorflow_internal.so"
_FRAMEWORK = "libtensorflow_framework.so"
# TryDlopenCUDALibraries in dlopen_checker.cc skips the GPU unless all of these open.
_OPENED = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn")


def _core(package: Path) -> Path:
    """1.15 to 2.1 keep everything in a folder beside `tensorflow`."""
    beside = package.with_name("tensorflow_core")
    return beside if not os.path.exists(package / _BUILD_INFO) and os.path.isdir(beside) else package


def _defines(core: Path) -> dict[str, str]:
    found = re.findall(r"(?m)^#define TF_(\w+) +(.*)$", read_text(core / _CONFIG))
    return {name: value.strip().strip('"') for name, value in found}


def _version(text: object, *, packed: bool = False) -> str | None:
    """Windows builds give DLL suffixes: `64_112` is CUDA 11.2, and `64_8` is cuDNN 8."""
    if not isinstance(text, str):
        return None
    if text.startswith("64_"):
        text = f"{text[3:-1]}.{text[-1]}" if packed else text[3:]
    return text if minor(text) else None


def _first(*answers: tuple[str | None, str]) -> Fact[str]:
    return next((Fact(value, source) for value, source in answers if value), Fact(missing="absent"))


def read(package: Path) -> Reading:
    core = _core(package)
    file = core / _BUILD_INFO
    info, defines = constants(file), _defines(core)
    # The header comes first: build_info.py of 1.15 says '10', and that of 2.22 says nothing.
    cuda = _first(
        (_version(defines.get("CUDA_VERSION"), packed=True), "cuda_config.h"),
        (_version(info.get("cuda_version") or info.get("cuda_version_number"), packed=True), "build_info.py"),
    )
    is_cuda = info.get("is_cuda_build")
    if is_cuda is None and not cuda.value:
        return Reading(Fact(source=str(file), missing="absent"), file)
    if is_cuda is False:
        return Reading(Fact(Build("rocm" if info.get("is_rocm_build") else "cpu"), str(file)), file)

    cudnn = _first(
        (version_in_header(read_text(core / _CUDNN_HEADER)), "cudnn_version.h"),
        (_version(defines.get("CUDNN_VERSION")), "cuda_config.h"),
        (_version(info.get("cudnn_version") or info.get("cudnn_version_number")), "build_info.py"),
    )
    if cuda.value:
        cuda = Fact(dotted(minor(cuda.value)), cuda.source)
    build = Build("cuda", cuda, cudnn, *_architectures(info, defines))
    binaries = (core / _WRAPPER, *(core / f"{_FRAMEWORK}{suffix}" for suffix in ("", ".1", ".2")))
    return Reading(Fact(build, str(file)), file, key_files=binaries)


def _architectures(info: dict[str, object], defines: dict[str, str]) -> tuple[Fact[list[str]], Fact[list[str]]]:
    """Machine code, then PTX."""
    listed = re.findall(r"(sm|compute)_(\d+[af]?)", str(info.get("cuda_compute_capabilities")))
    if listed:  # compute_80 stands for machine code and PTX
        ptx = [number for kind, number in listed if kind == "compute"]
        return capabilities([number for _, number in listed], "build_info.py"), capabilities(ptx, "build_info.py")
    if both := re.findall(r'"(\d+\.\d)"', defines.get("CUDA_CAPABILITIES", "")):
        return Fact(both, "cuda_config.h"), Fact(both, "cuda_config.h")
    if targets := re.findall(r"\d+", defines.get("CUDA_COMPUTE_CAPABILITIES", "")):
        # The header does not say which have PTX. In the published wheels it is the last.
        return capabilities(targets, "cuda_config.h"), capabilities(targets[-1:], "cuda_config.h")
    return Fact(missing="absent"), Fact(missing="absent")


def link(package: Path, process: Process, search_path: list[str], toolkit_sonames: list[str]) -> bool:
    core = _core(package)
    process.load_file(core / _WRAPPER)
    if any(need.component == "cudart" for need in process.needs):
        return True  # up to 1.13 the libraries are linked, not opened
    callers = process.chain_of(_FRAMEWORK)
    for soname in _opened_sonames(core, toolkit_sonames):
        process.dlopen(soname, callers)
    return bool(process.needs)


def _opened_sonames(core: Path, toolkit_sonames: list[str]) -> list[str]:
    defines = _defines(core)
    sonames = {component_of(soname): soname for soname in toolkit_sonames}
    info = constants(core / _BUILD_INFO)
    cudnn = info.get("cudnn_version") or info.get("cudnn_version_number")
    shared = {"cudart": defines.get("CUDA_VERSION"), "cudnn": cudnn}
    for component in _OPENED:
        suffix = defines.get(f"{component.upper()}_VERSION") or shared.get(component, defines.get("CUDA_LIB_VERSION"))
        if suffix:
            sonames[component] = f"lib{component}.so.{suffix}"
    # Releases for CUDA 12 no longer test for cuRAND.
    optional = "curand" if minor(defines.get("CUDA_VERSION")) >= (12,) else None
    return [sonames[component] for component in _OPENED if component in sonames and component != optional]


READER = Reader("tensorflow", r"(tensorflow|tf-nightly)(-(gpu|cpu|intel|macos|rocm|aarch64|cpu-aws))?", read, link)
