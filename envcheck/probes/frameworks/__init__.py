"""The installed frameworks, read from disk and never imported."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from envcheck.matrices import Matrices
from envcheck.probes.frameworks import tensorflow, torch
from envcheck.probes.frameworks.reader import Reader, Reading
from envcheck.probes.interpreter import Interpreter
from envcheck.probes.linking import Process
from envcheck.probes.loader import Loader
from envcheck.probes.packages import Distribution, Packages
from envcheck.snapshot.facts import Fact
from envcheck.snapshot.software import Framework

READERS = (torch.READER, tensorflow.READER)
MODULES = tuple(reader.name for reader in READERS)


def probe_frameworks(
    interpreter: Interpreter, packages: Packages, loader: Loader | None, matrices: Matrices
) -> list[Framework]:
    """`loader` is None where envcheck has no model of the system's loader."""
    found = (_probe(reader, interpreter, packages, loader, matrices) for reader in READERS)
    return [framework for framework in found if framework]


def _probe(
    reader: Reader, interpreter: Interpreter, packages: Packages, loader: Loader | None, matrices: Matrices
) -> Framework | None:
    copies = interpreter.copies(reader.name)
    if not copies:
        return None
    folder = Path(copies[0].path)
    reading = reader.read(folder)
    framework = Framework(
        reader.name, reading.version, location=copies[0], other_copies=copies[1:], build=reading.build
    )
    distribution = _distribution(reader, folder, reading, packages)
    if distribution:
        framework = _with_metadata(framework, distribution, reading, packages)
    build = framework.cuda_build
    if build is None:
        return framework
    if loader is None:
        return replace(framework, needs=Fact(missing="unsupported"))

    release = matrices.tensorflow_release(framework.version, "linux") if reader.name == "tensorflow" else None
    sonames = matrices.toolkit_sonames(build.cuda.value or (release.cuda if release else None))
    process = Process(loader, folder)
    linked = reader.link(folder, process, interpreter.python.search_path, sonames)
    listed = (path for path in reading.key_files if distribution and distribution.entry(path))
    return replace(
        framework,
        needs=Fact(process.needs, "the build's binaries") if linked else Fact(missing="absent"),
        damaged_file=next((str(path) for path in listed if not loader.open(str(path))), None),
    )


def _distribution(reader: Reader, folder: Path, reading: Reading, packages: Packages) -> Distribution | None:
    """The distribution whose files are on disk, where several have written to one folder."""
    candidates = [d for d in packages.distributions(folder.parent) if re.fullmatch(reader.distributions, d.name)]
    if len(candidates) > 1:
        candidates.sort(key=lambda distribution: not distribution.wrote(reading.build_file))
    return next(iter(candidates), None)


def _with_metadata(framework: Framework, distribution: Distribution, reading: Reading, packages: Packages) -> Framework:
    package = packages.describe(distribution)
    conda = None if package.installer == "conda" else packages.conda_owner(Path(os.path.realpath(reading.build_file)))
    return replace(
        framework,
        version=framework.version or package.version,
        package=package,
        overwritten_conda_package=conda and f"{conda.name} {conda.version}",
        requires_python=distribution.field("Requires-Python"),
        wheel_tags=distribution.wheel_tags(),
    )
