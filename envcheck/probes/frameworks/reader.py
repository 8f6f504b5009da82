"""What the reader of one framework provides, and helpers for its files."""

import ast
import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envcheck.probes.files import read_text
from envcheck.probes.linking import Process
from envcheck.snapshot.facts import Fact
from envcheck.snapshot.software import Build


@dataclass(frozen=True)
class Reading:
    """What a framework's own files say."""

    build: Fact[Build]
    build_file: Path
    version: str | None = None
    key_files: tuple[Path, ...] = ()  # binaries without which the import fails


@dataclass(frozen=True)
class Reader:
    name: str
    distributions: str  # a pattern for the names under which it is published
    read: Callable[[Path], Reading]
    link: Callable[[Path, Process, list[str], list[str]], bool]


def constants(file: Path) -> dict[str, object]:
    """The literals of a generated module, without running it. `build_info`'s entries count as names."""
    values: dict[str, object] = {}
    with contextlib.suppress(SyntaxError, ValueError):
        for statement in ast.parse(read_text(file).removeprefix("\ufeff")).body:
            match statement:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                ):
                    if isinstance(value, ast.Call) and value.args:  # OrderedDict([...])
                        value = value.args[0]
                    with contextlib.suppress(ValueError, TypeError):
                        literal = ast.literal_eval(value)
                        values.update(literal if name == "build_info" else {name: literal})
    return values


def capabilities(targets: list[str], source: str) -> Fact[list[str]]:
    """`86` is 8.6 and `100a` is 10.0a."""
    unique = dict.fromkeys(targets)
    return Fact([re.sub(r"(\d)([af]?)$", r".\1\2", target) for target in unique], source)
