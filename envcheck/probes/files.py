"""Reading a machine on which any file may be missing or out of bounds."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from envcheck.snapshot.facts import Fact

T = TypeVar("T")


def read_text(path: Path | str) -> str:
    """Empty for anything but a readable file. Opening a pipe could block for ever."""
    try:
        return Path(path).read_text("utf-8", "surrogateescape") if os.path.isfile(path) else ""
    except OSError:
        return ""


def list_folder(folder: Path | str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def same_path(one: Path | str, other: Path | str) -> bool:
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))


def is_inside(path: Path | str, folder: Path | str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def gather(source: str, read: Callable[[], T | None]) -> Fact[T]:
    try:
        value = read()
    except (FileNotFoundError, NotADirectoryError):
        value = None
    except PermissionError:
        return Fact(source=source, missing="denied")
    except Exception as error:  # psutil alone raises RuntimeError, KeyError and more on odd systems
        return Fact(source=source, missing="failed", detail=str(error))
    return Fact(value, source, "absent" if value is None else None)
