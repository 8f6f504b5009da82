"""The stack from GPU to framework, with what is needed beside what was found."""

from collections.abc import Iterator

from envcheck.components import TITLES
from envcheck.matrices import Matrices
from envcheck.report import Report, Row, Severity
from envcheck.rules.compatibility import architectures_of, cuda_of
from envcheck.rules.library_fixes import lowest_cudnn
from envcheck.rules.rule import Case
from envcheck.sizes import format_size
from envcheck.snapshot.facts import first_failure
from envcheck.snapshot.gpu import Gpu
from envcheck.snapshot.software import Build, Framework
from envcheck.text import listing
from envcheck.versions import dotted, minor, numbers

# The line that a finding marks, by the start of its id.
_LINES = {
    "GPU": ("gpu-",),
    "Driver": ("driver-", "fabric-"),
    "Smoke test": ("oom-at-init", "oom-single", "smoke-"),
    TITLES["cudart"]: ("cuda-",),
    TITLES["cudnn"]: ("cudnn-",),
    "Python": ("python-",),
    "Framework": ("framework-", "package-"),
    "Host": ("oom-host", "oom-cgroup", "shm-"),
}


def headline(report: Report) -> str:
    snapshot = report.snapshot
    errors, warnings = (sum(each.severity == kind for each in report.findings) for kind in ("error", "warning"))
    if report.verdict == "not-ready":
        return f"Not ready: {'one thing' if errors == 1 else f'{errors} things'} to fix"
    if report.verdict == "undetermined":
        return "Undetermined: not everything could be checked"
    if report.verdict == "warnings":
        state = "May not be ready:" if snapshot.visible_gpus else "No GPU to train on:"
        return f"{state} {'one warning' if warnings == 1 else f'{warnings} warnings'}"
    if any(finding.id in snapshot.options.ignore for finding in report.findings):
        return "Nothing to fix but what was ignored"
    if not snapshot.visible_gpus:
        return "Nothing to fix, and no NVIDIA GPU to train on"
    return "Ready to train" if snapshot.frameworks else "The GPU is ready; no framework was found to check"


def stack(report: Report, matrices: Matrices) -> list[Row]:
    def severity(label: str) -> Severity | None:
        marks = (f.severity for f in report.findings if f.id.startswith(_LINES.get(label, ())) and f.severity != "info")
        return next(marks, None)

    case = Case(report.snapshot, matrices)
    lines = [*_gpus(case), _driver(case), *_smoke(case), *_libraries(case), *_software(case), _host(case)]
    return [Row(label, found, needed, severity(label)) for label, found, needed in lines]


Line = tuple[str, str, str]


def _gpus(case: Case) -> Iterator[Line]:
    groups: dict[tuple[str | None, str | None, bool], list[Gpu]] = {}
    for gpu in case.snapshot.gpus:
        if not gpu.mig_enabled.value or gpu.ordinal is not None or not case.snapshot.visible_gpus:
            groups.setdefault((gpu.name.value, gpu.compute_capability.value, gpu.ordinal is None), []).append(gpu)
    targets = [each for framework, build in case.cuda_builds if (each := architectures_of(case, framework, build))]
    lowest = max((min(code + ptx, key=minor) for code, ptx in targets if code + ptx), key=minor, default=None)
    for (name, capability, unseen), gpus in groups.items():
        parts = [("" if len(gpus) == 1 else f"{len(gpus)} x ") + (name or "unknown")]
        parts += [f"compute {capability}"] if capability else []
        if memories := [gpu.memory.value for gpu in gpus if gpu.memory.value]:
            least = min(memories, key=lambda memory: memory.free_bytes)
            parts.append(f"{format_size(least.free_bytes)} free" + ("" if len(memories) == 1 else " or more"))
        yield (
            "GPU",
            ", ".join(parts + (["not visible"] if unseen else [])),
            f"compute >= {lowest}" if lowest else "",
        )
    if not groups:
        unknown = not case.snapshot.driver.cuda.absent and not case.snapshot.driver.nvml.works
        yield "GPU", "none that the driver lists" if unknown or case.has_nvidia_gpu else "none found", ""


def _driver(case: Case) -> Line:
    driver = case.snapshot.driver
    parts = [driver.version.value or ("none" if driver.cuda.absent else "unknown version")]
    parts += [f"for CUDA up to {driver.cuda_ceiling.value}"] if driver.cuda_ceiling.value else []
    builds = filter(None, (cuda_of(case, *each) for each in case.cuda_builds))
    floors = filter(None, (case.matrices.lowest_driver(cuda, case.snapshot.host.system) for cuda in builds))
    lowest = max(floors, key=numbers, default=None)
    parts += [] if driver.cuda.works or driver.cuda.absent else ["not working"]
    return "Driver", ", ".join(parts), f">= {lowest}" if lowest else ""


def _smoke(case: Case) -> Iterator[Line]:
    outcomes: dict[str, list[str]] = {}
    for gpu in case.snapshot.visible_gpus:
        if gpu.smoke:
            failure = first_failure(gpu.smoke.steps)
            passed = f"passed with {format_size(gpu.smoke.requested_bytes or 0)}"
            outcomes.setdefault(f"failed at {failure.stage}" if failure else passed, []).append(gpu.label)
    results = [
        f"{outcome} on " + (listing(labels) if len(labels) < 3 else f"{len(labels)} GPUs")
        for outcome, labels in outcomes.items()
    ]
    for framework in case.snapshot.frameworks:
        if framework.smoke:
            failure = first_failure(framework.smoke.steps)
            results.append(f"{framework.name} " + (f"failed at {failure.stage}" if failure else "passed"))
    yield "Smoke test", "; ".join(results) or "not run", ""


def _on_disk(case: Case, component: str) -> list[str]:
    return [each.version.value or "?" for each in case.snapshot.libraries if each.component == component]


def _libraries(case: Case) -> Iterator[Line]:
    if not any(case.cuda_builds):
        for component in ("cudart", "cudnn"):
            if versions := _on_disk(case, component):
                yield TITLES[component], f"on disk: {listing(versions)}", ""
    for framework, build in case.cuda_builds:
        cuda, cudnn = cuda_of(case, framework, build), lowest_cudnn(case, framework, build)[0]
        yield _library(case, framework, "cudart", f"{minor(cuda)[0]}.x" if minor(cuda) >= (11, 1) else cuda or "")
        yield _library(case, framework, "cudnn", f"{minor(cudnn)[0]}.x >= {dotted(minor(cudnn))}" if cudnn else "")


def _library(case: Case, framework: Framework, component: str, needed: str) -> Line:
    need = framework.need(component)
    if library := case.snapshot.library_for(need):
        from_wheel = library.origin == "wheel" and library.package
        source = from_wheel.partition(" ")[0] if from_wheel else library.path.rpartition("/")[0]
        found = f"{library.version.value} ({library.origin}: {source})"
    elif need:
        versions = _on_disk(case, component)
        found = "none that loads" + (f"; on disk: {listing(versions)}" if versions else "")
    else:
        found = "built in" if framework.needs.value else f"not checked ({framework.needs.missing or 'unknown'})"
    return TITLES[component], found, needed


def _software(case: Case) -> Iterator[Line]:
    fact = case.snapshot.python
    if python := fact.value:
        origin = python.origin + (" on conda" if python.base_origin == "conda" else "")
        yield "Python", f"{python.version} ({origin}: {python.prefix})", ""
    else:
        yield "Python", "none on PATH" if fact.missing == "absent" else "does not start", ""
    for framework in case.snapshot.frameworks:
        installer = f" (by {framework.package.installer})" if framework.package and framework.package.installer else ""
        yield (
            "Framework",
            f"{framework.label}, {_kind(case, framework, framework.build.value)}{installer}",
            "",
        )
    if python and not case.snapshot.frameworks:
        yield "Framework", "neither torch nor tensorflow is installed", ""


def _kind(case: Case, framework: Framework, build: Build | None) -> str:
    if build is None:
        return "unknown build"
    if build.accelerator == "cuda":
        return f"for CUDA {cuda_of(case, framework, build) or 'of unknown version'}"
    return "for ROCm" if build.accelerator == "rocm" else "CPU only"


def _host(case: Case) -> Line:
    host = case.snapshot.host
    parts = [
        (host.distribution.value or host.system).partition(" (")[0],
        host.container.value,
        "WSL" if host.wsl else None,
    ]
    if limits := [fact.value.available_bytes for fact in (host.ram, host.cgroup) if fact.value]:
        parts.append(f"{format_size(min(limits))} RAM left")
    return "Host", ", ".join(filter(None, parts)), ""
