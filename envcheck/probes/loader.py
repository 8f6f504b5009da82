"""Where glibc's dynamic loader finds a library, by the order in ld.so(8)."""

import os
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from envcheck.probes.elf import Elf, read_elf

# cache_file_new and file_entry_new in glibc's dl-cache.h. An older table may come before them.
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER = struct.Struct("=20sI24x")
_CACHE_ENTRY = struct.Struct("=4xII12x")
_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


class Hit(NamedTuple):
    library: Elf
    found_by: str


class Loader:
    """The loader of one program, under one set of variables."""

    def __init__(self, executable: str | None, environ: Mapping[str, str], root: Path, machine: str) -> None:
        self._environ = environ
        self._root = root
        self._machine = machine
        self._read: dict[str, Elf | None] = {}
        self.program = read_elf(os.path.realpath(executable)) if executable else None

    def open(self, path: str) -> Elf | None:
        """The loader passes over a file made for another architecture."""
        if path not in self._read:
            self._read[path] = read_elf(path)
        elf = self._read[path]
        return None if elf and self.program and elf.machine != self.program.machine else elf

    def find(self, name: str, callers: Sequence[Elf] = ()) -> Hit | None:
        """`callers` is the library that asks, then what loaded it, and so on."""
        for preloaded in self._preloaded:
            if preloaded.soname == name:
                return Hit(preloaded, "LD_PRELOAD")
        return self._search(name, callers)

    def folders(self, callers: Sequence[Elf] = ()) -> list[tuple[str, str]]:
        """The folders that come before the cache, each with the reason it is searched."""
        chain = [*callers, *filter(None, [self.program])]
        folders: list[tuple[str, str]] = []
        if chain and chain[0].runpath is None:
            for elf in chain:
                folders += _expand(elf.rpath if elf.runpath is None else None, elf, "RPATH")
        library_path = self._environ.get("LD_LIBRARY_PATH", "").replace(";", ":")
        folders += [(folder, "LD_LIBRARY_PATH") for folder, _ in _expand(library_path, self.program, "")]
        if chain:
            folders += _expand(chain[0].runpath, chain[0], "RUNPATH")
        return folders

    @cached_property
    def default_folders(self) -> list[str]:
        names = (f"lib/{self._machine}-linux-gnu", "lib64", "lib")
        return [str(self._root / top / name) for name in names for top in ("", "usr")]

    @cached_property
    def cache(self) -> list[tuple[str, str]]:
        try:
            return list(parse_cache((self._root / "etc/ld.so.cache").read_bytes()))
        except (OSError, ValueError, struct.error):
            return []  # as the loader does without a cache that it can read

    @cached_property
    def _preloaded(self) -> list[Elf]:
        names = filter(None, re.split("[: ]", self._environ.get("LD_PRELOAD", "")))
        found = (self.open(name) if "/" in name else (hit := self._search(name, ())) and hit.library for name in names)
        return list(filter(None, found))

    def _search(self, name: str, callers: Sequence[Elf]) -> Hit | None:
        for path, reason in self._candidates(name, callers):
            if library := self.open(path):
                return Hit(library, reason)
        return None

    def _candidates(self, name: str, callers: Sequence[Elf]) -> Iterator[tuple[str, str]]:
        yield from ((os.path.join(folder, name), reason) for folder, reason in self.folders(callers))
        yield from ((path, "ld.so.cache") for key, path in self.cache if key == name)
        yield from ((os.path.join(folder, name), "a default folder") for folder in self.default_folders)


def parse_cache(data: bytes) -> Iterator[tuple[str, str]]:
    """Each library's name and path."""
    table = data[data.index(_CACHE_MAGIC) :]
    _, count = _CACHE_HEADER.unpack_from(table)
    for number in range(count):
        offsets = _CACHE_ENTRY.unpack_from(table, _CACHE_HEADER.size + number * _CACHE_ENTRY.size)
        name, path = (os.fsdecode(table[start : table.index(0, start)]) for start in offsets)
        yield name, path


def _expand(entries: str | None, owner: Elf | None, tag: str) -> list[tuple[str, str]]:
    if not entries:
        return []
    origin, name = os.path.split(owner.path if owner else "")
    # An empty entry is the working folder.
    folders = (_ORIGIN.sub(lambda _: origin, entry) or os.curdir for entry in dict.fromkeys(entries.split(":")))
    return [(folder, f"{tag} of {name}") for folder in folders if os.path.isdir(folder)]
