"""Find a published build of a framework that suits this driver, these GPUs and this interpreter."""

from collections.abc import Iterator

from envcheck.matrices.rows import TensorflowRelease, TorchRelease, cells, python_versions
from envcheck.rules import commands
from envcheck.rules.compatibility import capabilities_in_use, driver_runs, fit, toolkit_knows
from envcheck.rules.rule import Case
from envcheck.snapshot.software import Framework
from envcheck.versions import Version, dotted, minor, numbers


def install_working_build(case: Case, framework: Framework) -> list[str]:
    """Commands for the same release if it has a build that works, or else the newest that does."""
    python = case.snapshot.python.value
    if python and commands.installed_by_conda(framework):
        # conda-forge's GPU packages pick a CUDA that the driver can run.
        return [commands.conda(case, "install", python.prefix, f"{commands.conda_name(framework)}-gpu")]
    if framework.name == "torch":
        build = next(torch_builds(case, framework.version), None)
        return [_install_torch(case, framework, *build)] if build else []
    release = next(tensorflow_releases(case, framework.version), None)
    return _install_tensorflow(case, framework, release) if release else []


def torch_builds(case: Case, installed: str | None) -> Iterator[tuple[TorchRelease, str]]:
    """Best first. Releases whose architectures the tables do not have yet come last."""
    last_described = max(minor(row.release) for row in case.matrices.torch_architectures)

    def preference(release: TorchRelease) -> tuple[bool, bool, Version]:
        version = numbers(release.version)
        return version == numbers(installed), version[:2] <= last_described, version

    releases = (row for row in case.matrices.torch if _supports_python(case, row.python))
    for release in sorted(releases, key=preference, reverse=True):
        newest_first = sorted(cells(release.cuda_builds), key=minor, reverse=True)
        for cuda in dict.fromkeys([*cells(release.pypi_default_cuda), *newest_first]):
            if minor(release.version) > last_described:
                suits = all(toolkit_knows(case.matrices, cuda, gpu) for gpu in capabilities_in_use(case))
            else:
                suits = _torch_has_code(case, release, cuda)
            if suits and driver_runs(case, cuda) is not False:
                yield release, cuda


def _torch_has_code(case: Case, release: TorchRelease, cuda: str) -> bool:
    host = case.snapshot.host
    # The table has no Windows rows after 2.5, so Linux's list stands in for them.
    rows = (case.matrices.torch_build(release.version, cuda, f"{os}-{host.machine}") for os in (host.system, "linux"))
    row = next(filter(None, rows), None)
    return row is not None and all(fit(cells(row.sass), [], gpu) != "none" for gpu in capabilities_in_use(case))


def tensorflow_releases(case: Case, installed: str | None) -> Iterator[TensorflowRelease]:
    host, gpus = case.snapshot.host, capabilities_in_use(case)
    releases = [
        row
        for row in case.matrices.tensorflow
        if (row.platform, "x86_64") == (host.system, host.machine)
        and _supports_python(case, row.python)
        and driver_runs(case, row.cuda) is not False
        and all(toolkit_knows(case.matrices, row.cuda, gpu) for gpu in gpus)
        # The wheels' PTX covers every GPU above their first target.
        and all(minor(gpu) >= minor(row.sass) for gpu in gpus)
    ]
    releases.sort(key=lambda row: (minor(row.version) == minor(installed), minor(row.version)), reverse=True)
    return iter(releases)


def _supports_python(case: Case, versions: str) -> bool:
    python = case.snapshot.python.value
    return python is None or minor(python.version) in python_versions(versions)


def _install_torch(case: Case, framework: Framework, release: TorchRelease, cuda: str) -> str:
    python, host = case.snapshot.python.value, case.snapshot.host
    installed = {package.name for package in python.packages} if python else set()
    versions = {
        "torch": release.version,
        "torchvision": release.torchvision,
        "torchaudio": release.torchaudio,
    }
    pins = [f"{name}=={cells(text)[-1]}" for name, text in versions.items() if text and name in {"torch", *installed}]
    if cuda == release.pypi_default_cuda and (host.system, host.machine) == ("linux", "x86_64"):
        # Three signs keep pip from taking a +cpu build, installed or on an extra index, as a match.
        exact = (pin.replace("==", "===") for pin in pins)
        in_place = framework.package and framework.package.version == release.version
        return commands.pip(case, "install", *(["--force-reinstall"] if in_place else []), *exact)
    variant = f"cu{cuda.replace('.', '')}"
    return commands.pip(case, "install", *(f"{pin}+{variant}" for pin in pins), *commands.torch_index(variant))


def _install_tensorflow(case: Case, framework: Framework, release: TensorflowRelease) -> list[str]:
    name = "tensorflow-gpu" if minor(release.version) <= (2, 0) else "tensorflow"
    extra = "[and-cuda]" if release.cudnn_pip_extra else ""
    # Twins write to one folder, so the other must go first.
    twin = framework.package.name if framework.package and framework.package.name != name else None
    leap = minor(framework.version)[:1] == (1,) and minor(release.version) >= (2,)
    return [
        *([commands.note("This moves to TensorFlow 2, for which your code may need changes.")] if leap else []),
        *([commands.pip(case, "uninstall", "-y", twin)] if twin else []),
        commands.pip(case, "install", "--force-reinstall", f"{name}{extra}=={dotted(minor(release.version))}.*"),
        *([] if extra else [commands.note(f"It needs CUDA {release.cuda}: run envcheck again to see how to get it.")]),
    ]
