"""What each record in /etc/gpu-node holds. These types are checked at every load, so they are the stored format.

They are evaluated on Python 3.9, and so use Optional and Union.
"""

import re
from typing import Annotated, Any, Optional, TypedDict, Union

Base64 = Annotated[str, re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")]
# A file's content, or null where there was no file.
Content = Optional[Base64]


class Cdi(TypedDict, total=False):
    path: Optional[str]
    driver_root: Optional[str]
    dev_root: Optional[str]
    hook_path: Optional[str]
    generator: Optional[str]
    kind: Optional[str]
    mode: Optional[str]
    cdi_version: Optional[str]
    name_strategies: Optional[list[str]]
    spec_dirs: Optional[list[str]]


class _GpuCount(TypedDict, total=False):
    count: int


class Gpus(_GpuCount):
    addresses: list[str]


class Imex(TypedDict):
    domain: str
    nodes: list[str]
    names: dict[str, str]
    """Each entry of the node list has the name of its host in the inventory, if that is known."""
    entry: str
    """The node is listed under this."""
    channels: int
    found_channels: list[int]
    """These channels were there before we came, and are never removed."""
    chosen: dict[str, Union[str, int]]
    earlier: dict[str, Optional[str]]
    """These are the values that our keys had in config.cfg."""
    installed: bool
    """This is true if the package is ours."""
    adopted: bool
    """This is true if the daemon ran before we came."""
    unread: bool
    """This is true from a change of the daemon's files until it has started with them."""


class Instance(TypedDict):
    profile: Annotated[str, re.compile(r"[0-9]+g.*")]
    start: int
    compute: list[int]


class Vgpu(TypedDict):
    type: str
    function: Optional[int]
    uuid: Optional[str]


class Layout(TypedDict):
    mig: Optional[bool]
    instances: Optional[list[Instance]]
    functions: Optional[bool]
    mixed_sizes: Optional[bool]
    vgpus: Optional[list[Vgpu]]


class Partitions(TypedDict):
    gpus: dict[str, Layout]


class Vfio(TypedDict):
    gpus: dict[str, dict[str, str]]


_Clock = Annotated[str, re.compile(r"[0-9]{1,6}(-[0-9]{1,6})? MHz|max|unlocked")]


class GpuValues(TypedDict, total=False):
    power_limit: Annotated[str, re.compile(r"[0-9]{1,6}(\.[0-9]{1,3})?( W|%)")]
    core_clock: _Clock
    memory_clock: _Clock
    ecc: Annotated[str, re.compile(r"on|off")]
    compute_mode: Annotated[str, re.compile(r"shared|exclusive|prohibited")]


class GpuSlot(TypedDict):
    wanted: GpuValues
    before: GpuValues
    uuid: str


class GpuSettings(TypedDict):
    gpus: dict[str, GpuSlot]


class _Workload(TypedDict):
    workload: str


class Workload(_Workload, total=False):
    awaits_every_gpu: bool


class Software(TypedDict, total=False):
    version: Optional[str]
    flavour: Optional[str]
    stream: Optional[str]
    package: Optional[str]
    source: str
    checksum: str
    packages: list[str]
    held: list[str]
    precompiled: bool
    adopted: bool
    unfinished: bool


class SettingValues(TypedDict, total=False):
    source: str
    repo_url: str
    repo_key: str
    repo_key_fingerprint: str
    epel_package: str
    add_repository: bool
    pin: bool
    persistence_mode: bool
    secure_boot_check: bool
    packages: list[str]
    companion_packages: dict[str, list[str]]
    manage: list[str]
    config_path: str
    executable: str
    enable_cdi: bool
    interval: int
    resume_after: int
    textfile: str
    scontrol: str


class Settings(TypedDict):
    settings: SettingValues


class Removal(TypedDict, total=False):
    version: Optional[str]


class Packages(TypedDict, total=False):
    packages: list[str]
    named: list[str]


class InstalledRuntime(TypedDict):
    stage: Annotated[str, re.compile(r"installing|configuring|done|removing")]
    packages: list[str]
    named: list[str]
    versions: dict[str, str]


class InstalledRuntimes(TypedDict):
    runtimes: dict[str, InstalledRuntime]


class Installing(TypedDict):
    others: list[str]


class Rpm(TypedDict, total=False):
    unfinished: list[str]
    keys: list[str]
    lock_files: list[str]
    products: list[str]
    moving: list[str]


class Dcgm(TypedDict, total=False):
    packages: dict[str, str]


class ModuleParams(TypedDict, total=False):
    file: Optional[str]
    unfinished: bool


class _SigningKey(TypedDict):
    private: str
    certificate: str


class SecureBoot(_SigningKey, total=False):
    made: bool


class Iommu(TypedDict, total=False):
    arguments: list[str]
    boot: str


class Grubby(TypedDict, total=False):
    added: list[str]


class Selinux(TypedDict, total=False):
    booleans: list[str]


class Images(TypedDict, total=False):
    images: dict[str, str]
    unfinished: str


class ToolkitConfig(TypedDict):
    before: dict[str, Any]
    ours: dict[str, Any]


class _Replacement(TypedDict):
    ours: str
    before: Content


class ReplacedFile(_Replacement, total=False):
    coming: str
    had_folder: bool


class EditedFile(TypedDict, total=False):
    edited: bool


class Gres(TypedDict):
    path: str
    node: str
    created: bool


class LayerBackups(TypedDict, total=False):
    files: dict[str, Union[ReplacedFile, EditedFile]]
    units: dict[str, bool]


class ContainerdClaims(TypedDict, total=False):
    keys: dict[str, list[list[str]]]
    binaries: dict[str, str]
    taken: list[str]
    enable_cdi: Optional[bool]
    template: str
    target: str
    annotations: dict[str, list[str]]
    annotated: dict[str, list[str]]


class Containerd(TypedDict, total=False):
    claims: ContainerdClaims
    originals: dict[str, Content]
    written: dict[str, Content]
    running: dict[str, Content]
    folders: list[str]
    invocation: str


class _Handlers(TypedDict, total=False):
    handlers: dict[str, str]
    container_annotations: dict[str, list[str]]
    spec_dirs: Optional[list[str]]
    default_handler: Optional[str]


class Nodeadm(_Handlers, total=False):
    enable_cdi: Optional[bool]


class Rancher(_Handlers, total=False):
    created: list[str]
    running: dict[str, Content]
    invocation: str


class DockerClaim(TypedDict):
    path: list[str]
    value: Any


class Docker(TypedDict, total=False):
    claims: list[DockerClaim]
    enable_cdi: Optional[bool]
    created: list[str]
    folders: list[str]
    original: Content
    written: Content
    started_with: Content
    invocation: str


class ListedRuntime(TypedDict):
    program: str
    original: Content
    written: Content


class Crio(TypedDict, total=False):
    taken: list[str]
    folders: list[str]
    listed: dict[str, ListedRuntime]


class _FileContents(TypedDict):
    path: str
    old: Content
    new: Content
    fallback: Content


class FileChange(_FileContents, total=False):
    mode: Optional[int]


class FileAttributes(TypedDict):
    uid: int
    gid: int
    mode: int
    extended: dict[str, Base64]


class _Changes(TypedDict):
    changes: list[FileChange]


class Change(_Changes, total=False):
    unit: str
    invocation: str
    address: str
    executable: str
    config_path: str
    digest: str
    folders: list[str]
    followers: list[str]
    names: list[str]
    keys: list[str]
    handlers: list[str]
    check_command: list[str]
    restart: bool
    reloads: bool
    expected: Optional[dict[str, Any]]
    removed: dict[str, FileAttributes]
    values: dict[str, Any]


class DriverFile(TypedDict):
    checksum: str
    version: str
    flavour: Optional[str]
    kind: str
    path: str
    form: str
    package: Optional[str]
    options: list[str]


class DriverPackages(TypedDict):
    version: str
    flavour: Optional[str]
    paths: list[str]
    packages: dict[str, str]
    outgoing: list[str]
    named: list[str]
    held: list[str]
    record: Software


class _Limits(TypedDict, total=False):
    limits: str


class GpuResult(_Limits):
    pci_address: str
    serial: Optional[str]
    uuid: Optional[str]
    name: Optional[str]
    verdict: str
    problems: list[str]
    notes: list[str]
    time: str
    driver: Optional[str]
    figures: dict[str, Union[float, int, None]]
    mig_profiles: list[str]
    peers: list[str]


class Norm(TypedDict):
    figures: dict[str, Union[float, int]]
    peers: list[str]
    approved: list[str]


class GpuHistory(TypedDict):
    last: GpuResult
    failed_tests: list[str]
    norms: dict[str, Norm]


class Acceptance(TypedDict):
    gpus: dict[str, GpuHistory]


class _Goal(TypedDict):
    version: Optional[str]
    flavour: Optional[str]


class _Outage(TypedDict, total=False):
    turn: int
    stage: str
    failure: Optional[str]
    drains: list[str]
    returns: bool
    recorded_layouts: dict[str, Layout]
    seen_layouts: dict[str, Layout]
    units: list[str]
    enabled: list[str]
    modules: list[str]
    machines: list[str]
    boot_id: str


class Move(TypedDict):
    """The node's GPUs go from one allocator to the other."""

    origin: str
    target: str


class Upgrade(_Goal, _Outage, total=False):
    move: Optional[Move]
    new: Union[DriverFile, DriverPackages, None]
    old: Union[DriverFile, DriverPackages, None]
    repartitions: bool
    reconfigures: bool
    verifies: bool
    module_params: Optional[dict[str, str]]
    figures: Optional[list[dict[str, Any]]]
    ecc: dict[str, bool]


class DraLink(TypedDict):
    links: dict[str, str]


class Draining(TypedDict):
    since: int


class Fault(TypedDict):
    """This is a finding about one GPU, or with an empty `gpu` about the node."""

    time: float
    id: str
    action: str
    gpu: str
    serial: Optional[str]
    message: str
    evidence: list[str]


class _Found(TypedDict):
    faults: list[Fault]
    for_vendor: bool


class Repair(_Found, _Outage, total=False):
    was_reset: bool
    rebooted_from: str


class LeftOut(TypedDict):
    time: float
    reason: str
    repair: Repair
    """This is the journal as that repair left it, for the next to go on from."""


class Repairs(TypedDict):
    cleared: list[Fault]
    left_out: Optional[LeftOut]
