"""Everything that is known of one machine. Sources fill it and rules judge it."""

from typing import Literal

from envcheck.snapshot.facts import Fact, Record
from envcheck.snapshot.gpu import Driver, Gpu
from envcheck.snapshot.host import Host, Kernel
from envcheck.snapshot.software import Framework, Library, Need, Python


class Options(Record, frozen=True):
    """What the user asked for. It travels with the facts, because it changes how they are judged."""

    smoke: Literal["off", "driver", "framework"] = "driver"
    allocate_bytes: int | None = None
    allocate_percent: float | None = None
    timeout_seconds: float | None = None
    require_gpu: bool = False
    strict: bool = False
    ignore: list[str] = []


class Snapshot(Record, frozen=True):
    taken_at: str = ""
    options: Options = Options()
    host: Host = Host()
    kernel: Kernel = Kernel()
    variables: dict[str, str] = {}
    driver: Driver = Driver()
    gpus: list[Gpu] = []
    python: Fact[Python] = Fact()
    frameworks: list[Framework] = []
    libraries: list[Library] = []

    @property
    def visible_gpus(self) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu.ordinal is not None]

    def library_for(self, need: Need | None) -> Library | None:
        return next((lib for lib in self.libraries if need and lib.real_path == need.real_path), None)
