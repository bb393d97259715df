"""These types say what a GPU offers, how it is partitioned, and how it should be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

MDEV, VENDOR_VFIO = "mdev", "vendor-vfio"


@dataclass(frozen=True)
class Profile:
    """This is a kind of MIG GPU instance. One takes `size` memory slices from one of `starts` on."""

    id: int
    name: str
    slices: int
    most: int
    starts: tuple[int, ...]
    size: int


@dataclass(frozen=True)
class Instance:
    """This is a MIG GPU instance. `compute` has the slices of each of its compute instances, largest first."""

    profile: str
    start: int
    compute: tuple[int, ...]
    id: int | None = field(default=None, compare=False)
    pids: tuple[int, ...] = field(default=(), compare=False)
    multiprocessors: int = field(default=0, compare=False)
    """This counts those of a compute instance that has all of its slices, and is 0 if there is none."""
    most_multiprocessors: int = field(default=0, compare=False)
    """This is the most that such a compute instance could have."""

    @property
    def is_undersized(self) -> bool:
        return 0 < self.multiprocessors < self.most_multiprocessors

    @property
    def device_names(self) -> list[str]:
        whole = int(self.profile.partition("g")[0])
        return [self.profile if slices == whole else f"{slices}c.{self.profile}" for slices in self.compute]

    def __str__(self) -> str:
        split = "" if self.device_names == [self.profile] else f" ({tally(self.device_names) or 'no compute instance'})"
        return f"{self.profile} at slice {self.start}{split}"


@dataclass(frozen=True)
class VgpuType:
    id: int
    full_name: str
    memory_mib: int
    most: int
    profile_id: int | None
    """This MIG profile backs it. A time-sliced type has None."""
    per_instance: int
    most_mixed: int = 0
    """So many fit in mixed-size mode, which may be fewer than `most`. It is 0 if the driver does not say."""

    @property
    def name(self) -> str:
        return short_name(self.full_name)


@dataclass(frozen=True)
class Vgpu:
    type: str
    function: int | None
    """This is the number of its virtual function, or None on a card without any."""
    uuid: str | None
    """One that exists under vendor VFIO has none."""
    backing: tuple[int, ...] = field(default=(), compare=False)
    """These are the ids of the GPU instances that it may be on. Not every driver says which."""
    holders: tuple[str, ...] = field(default=(), compare=False)

    def satisfies(self, wanted: Vgpu) -> bool:
        same_uuid = None in (self.uuid, wanted.uuid) or self.uuid == wanted.uuid
        return same_uuid and (self.type, self.function) == (wanted.type, wanted.function)

    def __str__(self) -> str:
        return f"{self.type}{f' {self.uuid}' if self.uuid else ''}" + (
            "" if self.function is None else f" on function {self.function}"
        )


@dataclass(frozen=True)
class Layout:
    """This is how one GPU is partitioned. None leaves that part as it is."""

    mig: bool | None = None
    instances: tuple[Instance, ...] | None = None
    functions: bool | None = None
    mixed_sizes: bool | None = None
    vgpus: tuple[Vgpu, ...] | None = None

    def over(self, base: Layout) -> Layout:
        return replace(base, **{part: value for part, value in vars(self).items() if value is not None})

    def lines(self) -> list[str]:
        switches = {"MIG mode": self.mig, "virtual functions": self.functions, "mixed sizes": self.mixed_sizes}
        return [
            *(f"{name} on" for name, value in switches.items() if value),
            *(f"MIG instance {instance}" for instance in self.instances or ()),
            *(f"vGPU {vgpu}" for vgpu in self.vgpus or ()),
        ] or ["undivided"]


@dataclass(frozen=True)
class Card:
    """This is one GPU as it was observed."""

    address: str
    name: str
    uuid: str
    minor: int
    pids: tuple[int, ...] = ()
    mig: bool | None = None
    """It is None if the GPU has no MIG."""
    mig_pending: bool | None = None
    profiles: tuple[Profile, ...] = ()
    """Older drivers tell them only in MIG mode."""
    instances: tuple[Instance, ...] = ()
    types: tuple[VgpuType, ...] = ()
    can_mix_sizes: bool = False
    mixed_sizes: bool = False
    total_functions: int = 0
    functions: tuple[str, ...] = ()
    interface: str | None = None
    vgpus: tuple[Vgpu, ...] = ()

    @property
    def layout(self) -> Layout:
        return Layout(bool(self.mig), self.instances, bool(self.functions), self.mixed_sizes, self.vgpus)

    def profile(self, name: str) -> Profile | None:
        return next((profile for profile in self.profiles if profile.name == name), None)

    def vgpu_type(self, name: str) -> VgpuType | None:
        return next((kind for kind in self.types if kind.name == name), None)

    def function_address(self, vgpu: Vgpu) -> str | None:
        if vgpu.function is None:
            return self.address
        return self.functions[vgpu.function] if vgpu.function < len(self.functions) else None

    def __str__(self) -> str:
        return f"GPU {self.address} ({self.name})"


def short_name(full_name: str) -> str:
    """Return the name that configs use, such as `T4-2Q` for `GRID T4-2Q`."""
    return full_name.strip().rpartition(" ")[2]


def tally(names: Iterable[str]) -> str:
    return ", ".join(f"{count} x {name}" for name, count in Counter(names).items())
