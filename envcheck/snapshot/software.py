"""The interpreter under test, its frameworks, and the CUDA libraries within their reach."""

from typing import Literal

from envcheck.snapshot.facts import Fact, Record, Step

Origin = Literal["system", "venv", "virtualenv", "conda", "uv", "pyenv"]
Place = Literal["environment", "user-site", "pythonpath", "working-folder", "other"]


class Package(Record, frozen=True):
    name: str
    version: str
    location: str
    installer: str | None = None


class OtherEnvironment(Record, frozen=True):
    """An environment that the shell points at, and that is not the one under test."""

    prefix: str
    pointer: str  # the variable or program that leads there
    python: str | None = None
    frameworks: list[str] = []


class Python(Record, frozen=True):
    executable: str
    version: str
    prefix: str
    origin: Origin
    base_prefix: str | None = None
    base_origin: Origin | None = None
    search_path: list[str] = []
    has_pip: bool = False
    conda_tool: str | None = None
    packages: list[Package] = []
    other_active: OtherEnvironment | None = None
    other_pip: OtherEnvironment | None = None
    pip_comes_first: bool = False


class ModuleCopy(Record, frozen=True):
    path: str
    place: Place


class Library(Record, frozen=True):
    """One file of a CUDA library. `path` is a name that leads to it."""

    component: str  # cudart, cublas, cudnn, ...
    path: str
    real_path: str
    origin: Literal["wheel", "conda", "toolkit", "system", "other"]
    soname: str | None = None
    version: Fact[str] = Fact()
    built_for_cuda: str | None = None
    package: str | None = None


class Need(Record, frozen=True):
    """A library that a build asks the loader for, and what it will get."""

    component: str
    soname: str
    real_path: str | None = None
    found_by: str | None = None
    searched: list[str] = []  # kept only when nothing was found


class Build(Record, frozen=True):
    accelerator: Literal["cuda", "rocm", "cpu"]
    cuda: Fact[str] = Fact()
    cudnn: Fact[str] = Fact()
    machine_code: Fact[list[str]] = Fact()  # compute capabilities: 8.6, 9.0a
    ptx: Fact[list[str]] = Fact()


class FrameworkSmoke(Record, frozen=True):
    steps: list[Step]
    log: list[str] = []
    passes_with_memory_growth: bool = False


class Framework(Record, frozen=True):
    name: str  # as imported
    version: str | None = None
    package: Package | None = None
    location: ModuleCopy | None = None
    other_copies: list[ModuleCopy] = []
    overwritten_conda_package: str | None = None
    requires_python: str | None = None
    wheel_tags: list[str] = []
    build: Fact[Build] = Fact()
    needs: Fact[list[Need]] = Fact()
    damaged_file: str | None = None
    smoke: FrameworkSmoke | None = None

    @property
    def label(self) -> str:
        name = self.package.name if self.package else self.name
        return f"{name} {self.version}" if self.version else name

    @property
    def cuda_build(self) -> Build | None:
        build = self.build.value
        return build if build and build.accelerator == "cuda" else None

    def need(self, component: str) -> Need | None:
        return next((need for need in self.needs.value or [] if need.component == component), None)
