"""The memory limit that a container or scheduler puts on this process (cgroup v1 and v2)."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from envcheck.probes.files import read_text
from envcheck.snapshot.facts import Fact
from envcheck.snapshot.host import Capacity

_UNLIMITED = 1 << 62  # v1 spells "no limit" as the largest whole number of pages


class _Layout(NamedTuple):
    limit: str
    usage: str
    page_cache: tuple[str, str]


_V1 = _Layout("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file"))
_V2 = _Layout("memory.max", "memory.current", ("active_file", "inactive_file"))


def probe_cgroup(root: Path) -> Fact[Capacity]:
    """The group, this process's own or one above it, that leaves the least room."""
    limits = [
        (capacity, "/" + (folder / layout.limit).relative_to(root).as_posix())
        for folder, layout in _groups(root)
        if (capacity := _capacity(folder, layout))
    ]
    if not limits:
        return Fact(source="/proc/self/cgroup", missing="absent")
    return Fact(*min(limits, key=lambda limit: limit[0].available_bytes))


def _groups(root: Path) -> Iterator[tuple[Path, _Layout]]:
    memberships = {
        controller: PurePosixPath(path)
        for controllers, path in re.findall(r"(?m)^\d+:([^:]*):(.*)$", read_text(root / "proc/self/cgroup"))
        for controller in controllers.split(",")
    }
    mounts = re.findall(
        r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$", read_text(root / "proc/self/mountinfo")
    )
    for mounted_group, mount_point, kind, options in mounts:
        if kind == "cgroup" and "memory" not in options.split(","):
            continue
        layout, own = (_V2, memberships.get("")) if kind == "cgroup2" else (_V1, memberships.get("memory"))
        if own is None:
            continue
        # A container sees its own group at the mount point, whatever the host calls it.
        below = own.relative_to(mounted_group) if own.is_relative_to(mounted_group) else PurePosixPath()
        for group in (below, *below.parents):
            yield root / mount_point.lstrip("/") / group, layout


def _capacity(folder: Path, layout: _Layout) -> Capacity | None:
    limit, usage = (read_text(folder / name).strip() for name in (layout.limit, layout.usage))
    if not limit.isdecimal() or int(limit) >= _UNLIMITED:
        return None
    statistics = dict(re.findall(r"(?m)^(\w+) (\d+)$", read_text(folder / "memory.stat")))
    reclaimable = sum(int(statistics.get(key, 0)) for key in layout.page_cache)
    used = max(0, (int(usage) if usage.isdecimal() else 0) - reclaimable)
    return Capacity(int(limit), max(0, int(limit) - used))
