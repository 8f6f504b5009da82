"""The columns of each table that the product reads. docs/matrices.md describes the format."""

from collections.abc import Iterator

import msgspec

from envcheck.versions import Version, numbers


def cells(text: str) -> list[str]:
    return [] if text in ("", "none") else text.split(";")


def python_versions(text: str) -> Iterator[Version]:
    """`2.7;3.5-3.7` lists four versions."""
    for span in cells(text):
        first, _, last = span.partition("-")
        major, low = numbers(first)
        yield from ((major, step) for step in range(low, numbers(last or first)[1] + 1))


class Row(msgspec.Struct, frozen=True):
    evidence: str
    source: str


class TensorflowRelease(Row, frozen=True):
    version: str
    platform: str
    python: str
    cuda: str
    cudnn_tested: str
    cudnn_compiled: str
    cudnn_pip_extra: str
    sass: str


class TorchRelease(Row, frozen=True):
    version: str
    python: str
    cuda_builds: str
    pypi_default_cuda: str
    torchvision: str
    torchaudio: str


class TorchArchitectures(Row, frozen=True):
    release: str
    cuda: str
    platform: str
    sass: str
    ptx: str


class ToolkitDriver(Row, frozen=True):
    toolkit: str
    driver_branch: str
    min_linux_driver: str
    min_windows_driver: str


class ToolkitArchitectures(Row, frozen=True):
    toolkit: str
    min_cc: str
    max_cc: str


class Generation(Row, frozen=True):
    generation: str
    cc: str
    first_toolkit: str
    last_driver_branch: str


class CudnnSupport(Row, frozen=True):
    cudnn_from: str
    cudnn_to: str
    cuda: str
    min_cc: str


class Sonames(Row, frozen=True):
    toolkit: str
    libcudart: str
    libcublas: str
    libcufft: str
    libcurand: str
    libcusolver: str
    libcusparse: str
