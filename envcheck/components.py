"""The CUDA libraries that frameworks need, and how their files are named."""

import re

TITLES = {
    "cudart": "CUDA runtime",
    "cublas": "cuBLAS",
    "cublasLt": "cuBLASLt",
    "cudnn": "cuDNN",
    "cufft": "cuFFT",
    "cufile": "cuFile",
    "cupti": "CUPTI",
    "curand": "cuRAND",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
    "cusparseLt": "cuSPARSELt",
    "nccl": "NCCL",
    "nvJitLink": "nvJitLink",
    "nvrtc": "NVRTC",
    "nvshmem_host": "NVSHMEM",
    "nvToolsExt": "NVTX",
}

# A wheel may put a hash in the name of a library that it bundles: libcudart-80664282.so.10.2.
_FILE_NAME = re.compile(rf"lib({'|'.join(TITLES)})(?:[-.][0-9a-f]{{8}})?\.so((?:\.[0-9]+)*)")


def component_of(file_name: str) -> str | None:
    match = _FILE_NAME.fullmatch(file_name)
    return match and match[1]


def version_in_name(file_name: str) -> str:
    """`10.2.89` of `libcudart.so.10.2.89`."""
    match = _FILE_NAME.fullmatch(file_name)
    return match[2][1:] if match else ""
