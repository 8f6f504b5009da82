"""Follow a framework's requests for CUDA libraries through the loader, in the order it makes them."""

import glob
import os
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from envcheck.components import component_of
from envcheck.probes.elf import Elf
from envcheck.probes.files import is_inside
from envcheck.probes.loader import Hit, Loader
from envcheck.snapshot.software import Need

Chain = Sequence[Elf]


def wheel_folders(search_path: Sequence[str]) -> list[str]:
    """Where NVIDIA's wheels keep libraries: nvidia/NAME/lib, or nvidia/cu13/lib for all of them."""
    return [folder for site in search_path for folder in sorted(glob.glob(f"{glob.escape(site)}/nvidia/*/lib"))]


class Process:
    """The libraries that one import has loaded so far. A name that is loaded is not sought again."""

    def __init__(self, loader: Loader, package: Path) -> None:
        self._loader = loader
        self._package = package
        self._chains: dict[str, Chain] = {}
        self._needs: dict[str, Need] = {}
        self.preferred_folders: list[str] = []
        self.fallback_folders: list[str] = []

    @property
    def needs(self) -> list[Need]:
        return list(self._needs.values())

    def chain_of(self, prefix: str) -> Chain:
        """A loaded library of the framework's, then what loaded it."""
        return next((chain for name, chain in self._chains.items() if name.startswith(prefix)), ())

    def load_file(self, path: Path) -> bool:
        library = self._loader.open(str(path))
        if library and path.name not in self._chains:
            self._chains[path.name] = [library]
            self._load_dependencies([library])
        return library is not None

    def dlopen(self, name: str, callers: Chain) -> None:
        if chain := self._load(name, callers):
            self._load_dependencies(chain)

    def _load_dependencies(self, first: Chain) -> None:
        waiting = deque([first])  # breadth first, as the loader goes
        while waiting:
            callers = waiting.popleft()
            waiting.extend(filter(None, (self._load(name, callers) for name in callers[0].needed)))

    def _load(self, name: str, callers: Chain) -> Chain:
        if name in self._chains:
            return ()
        component = component_of(name)
        hit = self._find_cuda(name, component, callers) if component else self._find_own(name, callers)
        self._chains[name] = [hit.library, *callers] if hit else ()
        return self._chains[name]

    def _find_own(self, name: str, callers: Chain) -> Hit | None:
        """Only the framework's own libraries lead on to CUDA, so libc and the like are not opened."""
        folders = (folder for folder, _ in self._loader.folders(callers))
        holder = next((folder for folder in folders if os.path.exists(os.path.join(folder, name))), None)
        shipped = holder and (is_inside(holder, self._package) or self._package.name in name)
        return self._loader.find(name, callers) if shipped else None

    def _find_cuda(self, name: str, component: str, callers: Chain) -> Hit | None:
        hit = self._loader.find(name, callers)
        if not hit or hit.found_by != "LD_PRELOAD":
            hit = self._preload(name, self.preferred_folders) or hit or self._preload(name, self.fallback_folders)
        if hit:
            self._needs[name] = Need(component, name, os.path.realpath(hit.library.path), hit.found_by)
        else:
            folders = dict.fromkeys(os.path.realpath(folder) for folder, _ in self._loader.folders(callers))
            self._needs[name] = Need(component, name, searched=list(folders))
        return hit

    def _preload(self, name: str, folders: list[str]) -> Hit | None:
        library = next(filter(None, (self._loader.open(os.path.join(folder, name)) for folder in folders)), None)
        return Hit(library, f"{self._package.name}'s preload") if library else None
