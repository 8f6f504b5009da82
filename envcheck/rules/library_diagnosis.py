"""Decide the one thing, if any, that is wrong with the CUDA libraries that a framework will load."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from envcheck.components import TITLES, version_in_name
from envcheck.report import Severity
from envcheck.rules import commands
from envcheck.rules.commands import note
from envcheck.rules.compatibility import capabilities_in_use, cuda_of, driver_runs
from envcheck.rules.library_fixes import folder_of, lowest_cudnn, provide, right_copy
from envcheck.rules.rule import Case, Problem
from envcheck.snapshot.software import Build, Framework, Library, Need
from envcheck.text import listing
from envcheck.versions import dotted, minor, numbers

Kind = Literal["other-cuda", "missing", "shadowed", "other-cudnn", "no-cudnn"]


@dataclass(frozen=True)
class _Stack:
    """One framework, and the libraries that it will get."""

    case: Case
    framework: Framework
    build: Build

    @property
    def cuda(self) -> str:
        return cuda_of(self.case, self.framework, self.build) or "of another version"

    def loaded(self, need: Need | None) -> Library | None:
        return self.case.snapshot.library_for(need)

    def other_versions(self, need: Need) -> list[Library]:
        """Those in the loader's reach first."""
        libraries = self.case.snapshot.libraries
        others = [each for each in libraries if each.component == need.component and each.soname != need.soname]
        return sorted(others, key=lambda each: folder_of(each) not in need.searched)

    def severity_of_absence(self) -> Severity:
        # TensorFlow's wheel is a CUDA build even on a laptop, where it needs none of this.
        driver_seen = self.case.has_nvidia_gpu or not self.case.snapshot.driver.cuda.absent
        return "error" if driver_seen or self.framework.name == "torch" else self.case.gate

    def problem(self, severity: Severity, title: str, evidence: list[str], needs: list[Need]) -> Problem:
        return Problem(severity, title, evidence, provide(self.case, self.framework, self.build, needs))

    def diagnose(self) -> tuple[Kind, Problem] | None:
        """At most one problem: its fix covers every library that is wrong."""
        needs = self.framework.needs.value or []
        absent = [need for need in needs if not need.real_path]
        disguised = [n for n in needs if (file := self.loaded(n)) and _is_disguised(file, n)]
        if any(need.component == "cudart" for need in disguised):
            return self._disguised(disguised, absent)
        if any(need.component != "cudnn" for need in absent):
            return self._absent(absent)
        if absent:
            return self._no_cudnn(absent[0])
        return self._wrong_cudnn() or (self._disguised(disguised, []) if disguised else None)

    def _absence(self, absent: list[Need]) -> list[str]:
        places = [
            *absent[0].searched[:6],
            *(["more"] if absent[0].searched[6:] else []),
            "the system's folders",
        ]
        evidence = [f"Not found: {listing(need.soname for need in absent)}", f"Searched: {listing(places)}"]
        copy = right_copy(self.case, self.framework, self.build, absent[0])
        return evidence + ([f"Installed, but not searched: {copy.path}"] if copy else [])

    def _absent(self, absent: list[Need]) -> tuple[Kind, Problem]:
        runtime = self.loaded(self.framework.need("cudart"))
        if runtime:  # a later minor of CUDA, which has renamed one of its libraries
            siblings = (each for need in absent if need.component != "cudnn" for each in self.other_versions(need))
            others = [runtime] if any(folder_of(each) == folder_of(runtime) for each in siblings) else []
        else:
            need = next((need for need in absent if need.component == "cudart"), None)
            others = self.other_versions(need) if need else []
            if need and right_copy(self.case, self.framework, self.build, need):
                others = [each for each in others if folder_of(each) in need.searched]
        if not others:
            names = "its CUDA libraries" if len(absent) > 2 else listing(TITLES[need.component] for need in absent)
            title = f"{self.framework.label} cannot find {names}" + ("" if runtime else f": it needs CUDA {self.cuda}")
            return "missing", self.problem(self.severity_of_absence(), title, self._absence(absent), absent)
        found = dotted(numbers(others[0].version.value)[:2])
        title = f"{self.framework.label} needs CUDA {self.cuda}, but finds {found}"
        evidence = [*map(_found, others[:3]), *self._absence(absent)]
        in_reach = runtime or folder_of(others[0]) in absent[0].searched
        return "other-cuda", self.problem("error" if in_reach else self.severity_of_absence(), title, evidence, absent)

    def _disguised(self, disguised: list[Need], absent: list[Need]) -> tuple[Kind, Problem]:
        evidence = [f"{n.soname} is really {file.soname}: {n.real_path}" for n in disguised if (file := self.loaded(n))]
        # People link one library across versions and get by. A whole runtime is another matter.
        severity: Severity = "error" if any(n.component in ("cudart", "cudnn") for n in disguised) else "warning"
        if copy := right_copy(self.case, self.framework, self.build, disguised[0]):
            title = f"Another version's files hide the CUDA {self.cuda} that {self.framework.label} needs"
            return "shadowed", self.problem(severity, title, [*evidence, f"Hidden: {copy.path}"], disguised + absent)
        kind: Kind = "other-cudnn" if all(need.component == "cudnn" for need in disguised) else "other-cuda"
        title = f"{self.framework.label} needs CUDA {self.cuda}, but gets another version's files under its names"
        return kind, self.problem(severity, title, evidence, disguised + absent)

    def _no_cudnn(self, need: Need) -> tuple[Kind, Problem]:
        wanted = lowest_cudnn(self.case, self.framework, self.build)[0] or need.soname
        copy = right_copy(self.case, self.framework, self.build, need)
        others = [each for each in self.other_versions(need) if not copy or folder_of(each) in need.searched]
        evidence = [*map(_found, others[:3]), *self._absence([need])]
        if others:
            title = f"{self.framework.label} needs cuDNN {wanted}, but finds {others[0].version.value}"
            return "other-cudnn", self.problem("error", title, evidence, [need])
        title = f"{self.framework.label} cannot find cuDNN {wanted}"
        return "no-cudnn", self.problem(self.severity_of_absence(), title, evidence, [need])

    def _wrong_cudnn(self) -> tuple[Kind, Problem] | None:
        need = self.framework.need("cudnn")
        cudnn = self.loaded(need)
        if need is None or cudnn is None or not cudnn.version.value:
            return None
        version, label = cudnn.version.value, self.framework.label
        wanted, certain = lowest_cudnn(self.case, self.framework, self.build)
        unchecked = self.case.snapshot.variables.get("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1"
        evidence = [f"Loads {cudnn.path}, found by {need.found_by}"]
        severity: Severity = "warning"
        if len(numbers(version)) > 1 and minor(version) < minor(wanted):
            severity = "error" if certain and not (unchecked and self.framework.name == "torch") else "warning"
            title = f"{label} needs cuDNN {dotted(minor(wanted))} or a later minor, but loads {version}"
        elif (made_for := cudnn.built_for_cuda) and self._is_foreign(made_for):
            title = f"{label} is built for CUDA {self.cuda}, but loads a cuDNN for CUDA {made_for}"
        else:
            return self._cudnn_dropped_gpu(cudnn, version, evidence)
        if copy := right_copy(self.case, self.framework, self.build, need):
            evidence.append(f"Hidden: cuDNN {copy.version.value} at {copy.path}")
        return "shadowed" if copy else "other-cudnn", self.problem(severity, title, evidence, [need])

    def _is_foreign(self, made_for: str) -> bool:
        other_major = numbers(self.cuda) and numbers(made_for)[0] != numbers(self.cuda)[0]
        # cuDNN 7 holds a CUDA runtime of its own, so any minor serves if the driver can run it.
        newer = minor(made_for) > minor(self.cuda) and driver_runs(self.case, made_for) is False
        return bool(other_major or newer)

    def _cudnn_dropped_gpu(self, cudnn: Library, version: str, evidence: list[str]) -> tuple[Kind, Problem] | None:
        floor = self.case.matrices.cudnn_lowest_capability(version)
        oldest = min(capabilities_in_use(self.case), key=minor, default=None)
        if not oldest or minor(oldest) >= minor(floor) or "gpu-arch-unsupported" in self.case.errors:
            return None
        limits = (row.cudnn_from for row in self.case.matrices.cudnn if minor(row.min_cc) > minor(oldest))
        wheel = f"nvidia-cudnn-cu{numbers(self.cuda)[0] if numbers(self.cuda) else 12}"
        below = dotted(minor(min(limits, key=numbers)))
        if cudnn.origin == "wheel":
            fix = commands.pip(self.case, "install", f"{wheel}<{below}")
        else:
            fix = note(f"Use a cuDNN below {below}.")
        title = f"cuDNN {version} needs compute capability {floor}, and the GPU has {oldest}"
        return "other-cudnn", Problem("error" if self.framework.name == "torch" else "warning", title, evidence, [fix])


def _is_disguised(file: Library, need: Need) -> bool:
    """Only versions count: a wheel renames what it bundles, and a source build may ask for the full name."""
    asked, own = (numbers(version_in_name(name or "")) for name in (need.soname, file.soname))
    by_full_name = len(asked) > len(own) and numbers(file.version.value)[: len(asked)] == asked
    return bool(asked and own) and asked != own and not by_full_name


def _found(library: Library) -> str:
    return f"Found {TITLES[library.component]} {library.version.value}: {library.path}"


def problems_of_kind(case: Case, kind: Kind) -> Iterator[Problem]:
    for framework, build in case.cuda_builds:
        diagnosis = None if framework.damaged_file else _Stack(case, framework, build).diagnose()
        if diagnosis and diagnosis[0] == kind:
            yield diagnosis[1]
