"""Read shared libraries without loading them."""

import contextlib
import os
from collections.abc import Container, Iterator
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
        # iter_segments() would also parse the symbol hash table, which takes half a second in TensorFlow.
        elf.stream.seek(elf["e_phoff"])
        segments = [elf.structs.Elf_Phdr.parse_stream(elf.stream) for _ in range(elf["e_phnum"])]
        if any(segment.p_offset + segment.p_filesz > elf.stream_len for segment in segments):
            return None
        values: dict[str, list[str]] = {"DT_NEEDED": [], "DT_SONAME": [], "DT_RPATH": [], "DT_RUNPATH": []}
        for tag, text in _dynamic_strings(elf, segments, values):
            values[tag].append(text)
        soname, rpath, runpath = (next(iter(values[f"DT_{tag}"]), None) for tag in ("SONAME", "RPATH", "RUNPATH"))
        return Elf(path, (elf.elfclass, elf["e_machine"]), soname, tuple(values["DT_NEEDED"]), rpath, runpath)
    return None


def _dynamic_strings(elf: Any, segments: list[Any], tags: Container[str]) -> Iterator[tuple[str, str]]:
    from elftools.common.utils import parse_cstring_from_stream

    for dynamic in (segment for segment in segments if segment.p_type == "PT_DYNAMIC"):
        elf.stream.seek(dynamic.p_offset)
        entries = []
        while (entry := elf.structs.Elf_Dyn.parse_stream(elf.stream)).d_tag != "DT_NULL":
            entries.append(entry)
        address = next(entry.d_val for entry in entries if entry.d_tag == "DT_STRTAB")
        holder = next(s for s in segments if s.p_type == "PT_LOAD" and 0 <= address - s.p_vaddr < s.p_filesz)
        strings = address - holder.p_vaddr + holder.p_offset
        for entry in entries:
            if entry.d_tag in tags:
                yield entry.d_tag, os.fsdecode(parse_cstring_from_stream(elf.stream, strings + entry.d_val) or b"")


def symbol_bytes(path: str, name: str, size: int) -> bytes:
    """The first bytes of an exported function or variable; empty if there is none."""
    with contextlib.suppress(Exception), _opened(path) as elf:
        table = next(s for s in elf.iter_sections() if s["sh_type"] in ("SHT_GNU_HASH", "SHT_HASH"))
        elf.stream.seek(next(elf.address_offsets(table.get_symbol(name)["st_value"])))
        return bytes(elf.stream.read(size))
    return b""
