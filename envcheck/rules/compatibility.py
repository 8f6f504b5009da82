"""Which CUDA runs on which driver, and which code on which GPU. docs/matrices.md has the sources."""

from collections.abc import Sequence
from typing import Literal

from envcheck.matrices import Matrices
from envcheck.matrices.rows import cells
from envcheck.rules.rule import Case
from envcheck.snapshot.software import Build, Framework
from envcheck.versions import minor, numbers

Fit = Literal["machine-code", "ptx", "none"]


def driver_runs(case: Case, cuda: str) -> bool | None:
    """None when too little is known."""
    driver = case.snapshot.driver
    ceiling, needed = minor(driver.cuda_ceiling.value), minor(cuda)
    if ceiling >= needed:
        return True
    # From CUDA 11, a toolkit runs on any driver of its major family.
    if ceiling and (needed < (11,) or ceiling[0] < needed[0]):
        return False
    lowest = case.matrices.lowest_driver(cuda, case.snapshot.host.system)
    if not lowest or not driver.version.value:
        return True if ceiling else None
    return numbers(driver.version.value) >= numbers(lowest)


def _suits(target: str, capability: str, *, as_ptx: bool) -> bool:
    code, gpu = minor(target), minor(capability)
    if {code, gpu} == {(10, 1), (11, 0)}:  # one architecture, renamed
        return True
    if target.endswith("a"):
        return code == gpu
    crosses_majors = as_ptx and not target.endswith("f")
    return code <= gpu and (crosses_majors or code[:1] == gpu[:1])


def fit(machine_code: Sequence[str], ptx: Sequence[str], capability: str) -> Fit:
    if any(_suits(target, capability, as_ptx=False) for target in machine_code):
        return "machine-code"
    return "ptx" if any(_suits(target, capability, as_ptx=True) for target in ptx) else "none"


def toolkit_knows(matrices: Matrices, cuda: str | None, capability: str) -> bool:
    """Whether this CUDA's own libraries, cuBLAS and the rest, were made for the GPU's generation."""
    row = matrices.toolkit_range(cuda)
    return row is None or (minor(row.min_cc) <= minor(capability) and minor(capability)[0] <= minor(row.max_cc)[0])


def cuda_of(case: Case, framework: Framework, build: Build) -> str | None:
    """The installed build outranks the tables."""
    if build.cuda.value or framework.name != "tensorflow":
        return build.cuda.value
    release = case.matrices.tensorflow_release(framework.version, case.snapshot.host.system)
    return release.cuda if release else None


def architectures_of(case: Case, framework: Framework, build: Build) -> tuple[list[str], list[str]] | None:
    """Machine code and PTX: the build's own lists, or else those of the published wheel."""
    if build.machine_code.value is not None:
        return build.machine_code.value, build.ptx.value or []
    host = case.snapshot.host
    row = case.matrices.torch_build(framework.version, build.cuda.value, f"{host.system}-{host.machine}")
    return (cells(row.sass), cells(row.ptx)) if row and framework.name == "torch" else None


def capabilities_in_use(case: Case) -> list[str]:
    gpus = case.snapshot.visible_gpus or case.snapshot.gpus
    return [gpu.compute_capability.value for gpu in gpus if gpu.compute_capability.value]
