"""Whether the installed build suits this driver and these GPUs."""

from collections.abc import Iterator

from envcheck.matrices.rows import Generation
from envcheck.report import Severity
from envcheck.rules import causes, commands
from envcheck.rules.commands import note
from envcheck.rules.compatibility import (
    architectures_of,
    capabilities_in_use,
    cuda_of,
    driver_runs,
    fit,
    toolkit_knows,
)
from envcheck.rules.gpus import NO_DRIVER
from envcheck.rules.other_builds import install_working_build
from envcheck.rules.rule import Case, Problem, rule
from envcheck.snapshot.gpu import Gpu
from envcheck.snapshot.software import Build, Framework
from envcheck.text import listing
from envcheck.versions import minor, numbers


def _another_build(case: Case, framework: Framework) -> list[str]:
    install = install_working_build(case, framework)
    return [note("Install a build that suits this machine:"), *install] if install else []


@rule("package-mismatch", "A package's files do not fit together")
def damaged(case: Case) -> Iterator[Problem]:
    """A binary that the framework's own record lists is missing, cut short or made for another
    processor, as after an install that ran out of disk. The import will fail."""
    for framework in case.snapshot.frameworks:
        if framework.damaged_file:
            evidence = [f"{framework.damaged_file} is missing, or is no library that this machine can load"]
            yield Problem("error", f"{framework.label} is damaged", evidence, [commands.reinstall(case, framework)])


@rule("framework-cpu-only", "The installed build cannot use the GPU")
def cpu_only(case: Case) -> Iterator[Problem]:
    """The framework was built without CUDA, so training will silently use the CPU. This is reported
    only where there is an NVIDIA GPU, or under --require-gpu, which makes it an error."""
    if not (case.has_nvidia_gpu or case.snapshot.options.require_gpu):
        return
    for framework in case.snapshot.frameworks:
        build = framework.build.value
        if build and build.accelerator != "cuda":
            kind = "a ROCm build, for AMD GPUs" if build.accelerator == "rocm" else "a CPU-only build"
            fix = _another_build(case, framework) or [
                note("envcheck knows no GPU build that suits this machine and Python.")
            ]
            if framework.name == "tensorflow" and case.snapshot.host.system == "windows":
                fix.append(note("After 2.10, TensorFlow uses the GPU on Windows only inside WSL2."))
            yield Problem(case.gate, f"{framework.label} is {kind}", [f"So says {framework.build.source}"], fix)


@rule("driver-too-old", "The driver cannot run this CUDA build", NO_DRIVER)
def driver_too_old(case: Case) -> Iterator[Problem]:
    """Up to 10.2 each CUDA needs a driver at least as new as itself. From 11 any driver of the same
    major will do, unless the GPU has to compile the build's PTX, which only a driver as new as the
    build can. A newer driver is never a problem."""
    driver = case.snapshot.driver
    ceiling = driver.cuda_ceiling.value
    have = f"The driver is {driver.version.value or 'of unknown version'}" + (
        f", for CUDA up to {ceiling}" if ceiling else ""
    )
    for framework, build in case.cuda_builds:
        cuda = cuda_of(case, framework, build)
        if cuda is None:
            continue
        targets = architectures_of(case, framework, build) if build.machine_code.value is not None else None
        compiles = targets and any(fit(*targets, gpu) == "ptx" for gpu in capabilities_in_use(case))
        if driver_runs(case, cuda) is False:
            lowest = case.matrices.lowest_driver(cuda, case.snapshot.host.system)
            why = f"CUDA {cuda} needs " + (f"driver {lowest} or later" if lowest else "a newer driver")
        elif compiles and ceiling and minor(ceiling) < minor(cuda):
            row = case.matrices.toolkit_driver(cuda)
            lowest = row.driver_branch if row else None
            why = f"It has only PTX for this GPU, which takes a driver for CUDA {cuda} to compile"
        else:
            continue
        yield Problem(
            "error",
            f"{framework.label} is built for CUDA {cuda}, which this driver cannot run",
            [have, why],
            [*_cheaper_than_upgrade(case, framework, cuda), _upgrade(case, lowest)],
        )
    if refused := causes.gpus_with(case, "old-driver"):
        yield Problem(
            "error",
            "The driver is too old to compile a test kernel",
            [have, *causes.failures(refused)],
            [_upgrade(case, None)],
        )


def _cheaper_than_upgrade(case: Case, framework: Framework, cuda: str) -> list[str]:
    # A driver that runs this CUDA, but not its PTX, would be offered the same build again.
    return _another_build(case, framework) if driver_runs(case, cuda) is False else []


def _upgrade(case: Case, lowest: str | None) -> str:
    def is_dropped(row: Generation | None) -> bool:
        return bool(row and lowest and () < numbers(row.last_driver_branch) < numbers(lowest)[:1])

    rows = map(case.matrices.generation, capabilities_in_use(case))
    if dropped := next(filter(is_dropped, rows), None):
        return note(f"A newer driver is no way out: {dropped.generation} GPUs end at {dropped.last_driver_branch}.")
    where = " on the host" if case.snapshot.host.container.value else " in Windows" if case.snapshot.host.wsl else ""
    return note(f"To keep this build, upgrade the driver{where}" + (f" to {lowest} or later." if lowest else "."))


@rule("gpu-arch-unsupported", "The build has no code for this GPU", NO_DRIVER)
def arch_unsupported(case: Case) -> Iterator[Problem]:
    """Machine code for compute capability X.y runs on X.y and later minors of X. PTX runs on every
    later GPU, after the driver has compiled it. It is a warning when only PTX fits and the build's
    CUDA predates the GPU, or when the list comes from the tables and not from the build."""
    for framework, build in case.cuda_builds:
        yield from _judge_architectures(case, framework, build)
    if refused := causes.gpus_with(case, "no-code"):
        title = f"The driver has no code for {listing(gpu.label for gpu in refused)}"
        yield Problem("error", title, causes.failures(refused), [note("Install a driver that supports this GPU.")])


def _judge_architectures(case: Case, framework: Framework, build: Build) -> Iterator[Problem]:
    targets, cuda = architectures_of(case, framework, build), cuda_of(case, framework, build)
    certain = build.machine_code.value is not None
    without: list[Gpu] = []
    too_new: list[Gpu] = []
    for gpu in case.snapshot.visible_gpus:
        if capability := gpu.compute_capability.value:
            fits = fit(*targets, capability) if targets else None
            if fits == "none":
                without.append(gpu)
            elif fits != "machine-code" and not toolkit_knows(case.matrices, cuda, capability):
                too_new.append(gpu)
    gpus = without or too_new
    if not gpus:
        return
    evidence = [f"{gpu.label}, {gpu.name.value}, has compute capability {gpu.compute_capability.value}" for gpu in gpus]
    if targets:
        whose = "It has" if certain else "The published wheel has"
        evidence.append(f"{whose} machine code for {listing(targets[0])}; PTX for {listing(targets[1])}")
    fix = (
        _another_build(case, framework)
        or causes.use_the_others(case, gpus)
        or [note("envcheck knows no build for this GPU, driver and Python. Try another Python, or build it yourself.")]
    )
    if without:
        severity: Severity = "error" if certain else "warning"
        yield Problem(severity, f"{framework.label} has no code for {listing(g.label for g in gpus)}", evidence, fix)
    else:
        evidence.append("The first start compiles for minutes, and libraries of that age may fail on this GPU")
        title = f"{framework.label} is built for CUDA {cuda}, which does not know {listing(g.label for g in gpus)}"
        yield Problem("warning", title, evidence, fix)


@rule("version-unknown", "A release is newer than the matrices")
def version_unknown(case: Case) -> Iterator[Problem]:
    """The release is judged by what its own files say, which is nearly all that the checks need."""
    for framework, _ in case.cuda_builds:
        newest = case.matrices.newest_release(framework.name)
        if minor(framework.version) > minor(newest):
            evidence = [f"The newest that they know is {newest}; this one was judged by its own files"]
            yield Problem("info", f"{framework.label} is newer than envcheck's tables", evidence)
