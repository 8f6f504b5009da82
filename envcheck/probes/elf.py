"""Read shared libraries without loading them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Elf:
    path: str  # as it was reached: $ORIGIN does not follow a library's links
    machine: tuple[int, str]
    soname: str | None
    needed: tuple[str, ...]
    rpath: str | None
    runpath: str | None


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    from elftools.elf.elffile import ELFFile

    with open(path, "rb") as file:
        yield ELFFile(file)


def read_elf(path: str) -> Elf | None:
    """None for anything but a whole ELF file."""
    if not os.path.isfile(path):
        return None
    # On a damaged file pyelftools raises many kinds of error besides its own.
    with contextlib.suppress(Exception), _opened(path) as elf:
        segments = list(elf.iter_segments())
        if any(segment["p_offset"] + segment["p_filesz"] > elf.stream_len for segment in segments):
            return None
        values: dict[str, list[str]] = {"needed": [], "soname": [], "rpath": [], "runpath": []}
        dynamic = (segment for segment in segments if segment["p_type"] == "PT_DYNAMIC")
        for tag in (tag for segment in dynamic for tag in segment.iter_tags()):
            if (name := str(tag["d_tag"]).removeprefix("DT_").lower()) in values:
                values[name].append(getattr(tag, name))
        soname, rpath, runpath = (next(iter(values[name]), None) for name in ("soname", "rpath", "runpath"))
        return Elf(path, (elf.elfclass, elf["e_machine"]), soname, tuple(values["needed"]), rpath, runpath)
    return None


def symbol_bytes(path: str, name: str, size: int) -> bytes:
    """The first bytes of an exported function or variable; empty if there is none."""
    with contextlib.suppress(Exception), _opened(path) as elf:
        table = next(s for s in elf.iter_sections() if s["sh_type"] in ("SHT_GNU_HASH", "SHT_HASH"))
        elf.stream.seek(next(elf.address_offsets(table.get_symbol(name)["st_value"])))
        return bytes(elf.stream.read(size))
    return b""
