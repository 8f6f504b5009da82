"""Look-ups in the version tables beside this file. Each table is read on first use."""

import csv
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from envcheck.matrices import rows
from envcheck.versions import minor, numbers

R = TypeVar("R", bound=rows.Row)


def _read(name: str, kind: type[R]) -> list[R]:
    with Path(__file__).with_name(f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [msgspec.convert(row, kind) for row in csv.DictReader(file)]


def _first(matches: Iterable[R]) -> R | None:
    return next(iter(matches), None)


class Matrices:
    @cached_property
    def tensorflow(self) -> list[rows.TensorflowRelease]:
        return _read("tensorflow", rows.TensorflowRelease)

    @cached_property
    def torch(self) -> list[rows.TorchRelease]:
        return _read("pytorch", rows.TorchRelease)

    @cached_property
    def torch_architectures(self) -> list[rows.TorchArchitectures]:
        return _read("pytorch-archs", rows.TorchArchitectures)

    @cached_property
    def toolkit_drivers(self) -> list[rows.ToolkitDriver]:
        return _read("cuda-driver", rows.ToolkitDriver)

    @cached_property
    def toolkit_architectures(self) -> list[rows.ToolkitArchitectures]:
        return _read("cuda-archs", rows.ToolkitArchitectures)

    @cached_property
    def generations(self) -> list[rows.Generation]:
        return _read("driver-branches", rows.Generation)

    @cached_property
    def cudnn(self) -> list[rows.CudnnSupport]:
        return _read("cudnn", rows.CudnnSupport)

    @cached_property
    def sonames(self) -> list[rows.Sonames]:
        return _read("sonames", rows.Sonames)

    def tensorflow_release(self, version: str | None, system: str) -> rows.TensorflowRelease | None:
        return _first(r for r in self.tensorflow if minor(r.version) == minor(version) and r.platform == system)

    def torch_build(self, version: str | None, cuda: str | None, platform: str) -> rows.TorchArchitectures | None:
        return _first(
            row
            for row in self.torch_architectures
            if numbers(row.release) in (minor(version), numbers(version)[:3])
            and minor(row.cuda) == minor(cuda)
            and row.platform == platform
        )

    def newest_release(self, framework: str) -> str:
        releases = self.torch if framework == "torch" else self.tensorflow
        return max((row.version for row in releases), key=numbers)

    def toolkit_driver(self, cuda: str) -> rows.ToolkitDriver | None:
        """The first release of this minor, which is the one that asks least of the driver."""
        return _first(row for row in self.toolkit_drivers if minor(row.toolkit) == minor(cuda))

    def lowest_driver(self, cuda: str, system: str) -> str | None:
        row = self.toolkit_driver(cuda)
        if row is None:
            return None
        return row.min_windows_driver if system == "windows" else row.min_linux_driver

    def toolkit_range(self, cuda: str | None) -> rows.ToolkitArchitectures | None:
        return _first(row for row in self.toolkit_architectures if minor(row.toolkit) == minor(cuda))

    def generation(self, capability: str | None) -> rows.Generation | None:
        return _first(row for row in self.generations if capability in rows.cells(row.cc))

    def cudnn_lowest_capability(self, cudnn: str) -> str | None:
        """The table has gaps, so this is the lowest floor from the last row before this release on."""
        earlier = [row for row in self.cudnn if row.min_cc and numbers(row.cudnn_from) <= numbers(cudnn)]
        if not earlier:
            return None
        latest = max(numbers(row.cudnn_from) for row in earlier)
        return min((row.min_cc for row in self.cudnn if row.min_cc and numbers(row.cudnn_from) >= latest), key=numbers)

    def toolkit_sonames(self, cuda: str | None) -> list[str]:
        row = _first(row for row in self.sonames if minor(row.toolkit) == minor(cuda))
        if row is None:
            return []
        return [row.libcudart, row.libcublas, row.libcufft, row.libcurand, row.libcusolver, row.libcusparse]
