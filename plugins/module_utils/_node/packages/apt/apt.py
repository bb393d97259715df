"""Implement `Manager` with apt and dpkg, which are driven as commands."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, lru_cache, partial

from ...._core import commands, errors, files
from ...._core.errors import Failed, Refused
from ...._core.plan import Plan
from ...host import own_files, records
from ..base import Change, Note, Offers, Package, has_headers, is_locked, is_part, note_added, run_when_free, upstream
from ..interface import FileFormat
from ..recipes import DRIVER_STACK

SYSTEMS = ("debian", "ubuntu")
FILE_FORMAT = FileFormat(
    "deb", b"!<arch>\ndebian-binary", ("dpkg-deb", "--show", "--showformat=${Package} ${Architecture} ${Version}")
)
FINISH_COMMAND = "dpkg --configure -a"
PREFERENCES = "/etc/apt/preferences.d/gpu-node-{name}"
DATABASE = "/var/lib/dpkg"
LOCKS = (f"{DATABASE}/lock-frontend", f"{DATABASE}/lock")
WORK_FOLDERS = ("/var/lib/apt/lists", "/var/cache/apt/archives", "/tmp", "/usr", "/boot")
# needrestart would otherwise restart services, containerd among them, after an install.
ENVIRONMENT = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "NEEDRESTART_MODE": "l"}
UPDATE_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats")
KEEP_CONFIGS = ("--force-confdef", "--force-confold")
KEEPING_CONFIGS = tuple(f"-oDpkg::Options::={option}" for option in KEEP_CONFIGS)
NO_CACHES = ("-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache=")
GET = ("apt-get", "-q", "-y", "--no-install-recommends", "-oAcquire::Retries=3", "-oAPT::Get::AutomaticRemove=false")
FIX_BROKEN = (*GET, "--no-remove", "--fix-broken", *KEEPING_CONFIGS, "install")
CHANGE = (*GET, "--allow-downgrades", "--allow-change-held-packages", "--ignore-hold")
# Both priorities are above every repository's. From 1000 on apt downgrades, and NVIDIA's pinning packages have 1000.
PREFERRING, OVERRIDING = 999, 1001
# A node's apt.conf can turn each removal into a purge, which deletes the data of some packages.
ONLY_THESE = ("-oAPT::Get::AutomaticRemove=false", "-oAPT::Get::Purge=false")
REMOVE = ("apt-get", "-q", "-y", "--allow-change-held-packages", *ONLY_THESE, "remove")
# The driver's branch in a package's name.
BRANCH = r"-[1-9]\d\d(?=-|$)"


@cache
def architecture() -> str:
    return commands.run(["dpkg", "--print-architecture"]).out.strip()


def installed() -> dict[str, Package]:
    return _packages(removed=False)


def removed() -> dict[str, Package]:
    return _packages(removed=True)


def driver_parts(version: str | None) -> list[str]:
    return [name for name, each in installed().items() if upstream(each.version) == version and is_part(name)]


def half_installed() -> list[str]:
    return [name for name, each in installed().items() if not each.configured]


def _unfinished() -> set[str]:
    """Return the packages that dpkg has not finished, also those that only await a trigger such as the initramfs's."""
    return {name for status, name, _version in _rows() if status[1] not in "inc"}


def _rows() -> list[list[str]]:
    return [line.split("\t") for line in _listing(_edition()).splitlines()]


def _edition() -> object:
    """Return a value that differs after each change of dpkg's database, and always while its journal has entries."""
    if files.listdir(f"{DATABASE}/updates") or not os.path.exists(f"{DATABASE}/status"):
        return object()
    status = os.stat(f"{DATABASE}/status")
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=1)
def _listing(_of_edition: object) -> str:
    return commands.run(["dpkg-query", "-W", "-f", "${db:Status-Abbrev}\t${binary:Package}\t${Version}\n"]).out


def _packages(*, removed: bool) -> dict[str, Package]:
    if not commands.which("dpkg-query"):
        return {}
    native = ":" + architecture()
    packages = (
        Package(name.removesuffix(native), version, status[0] == "h", status[1] in "iWt")
        for status, name, version in _rows()
        if status[1] != "n" and (status[1] == "c") == removed
    )
    return {package.name: package for package in packages}


def available(name: str, options: Sequence[str] = ()) -> list[str]:
    """Return the versions that the sources offer, newest first, without those that are only stubs."""
    rows = (line.split("|") for line in commands.run(["apt-cache", *options, "madison", "--", name]).out.splitlines())
    found = [row[1].strip() for row in rows if len(row) == 3 and row[0].strip() == name and "Packages" in row[2]]
    if not (found and re.search(BRANCH, name) and "nvidia" in name):
        return found
    ended = stubs(name, commands.run(["apt-cache", *options, "show", "--", name]).out)
    return [version for version in found if version not in ended]


def stubs(name: str, listing: str) -> set[str]:
    """Return the versions of a package that only depend on its namesake in another branch.

    When Ubuntu ends a branch, its packages keep their last version and become such stubs.
    """
    found = set()
    for record in listing.split("\n\n"):
        fields = dict(re.findall(r"^(Version|Depends): (.*)", record, re.MULTILINE))
        others = set(re.findall(r"(?:^|[,|] )([^\s,]+)", fields.get("Depends", ""))) - {name}
        if re.sub(BRANCH, "", name) in {re.sub(BRANCH, "", other) for other in others if re.search(BRANCH, other)}:
            found.add(fields["Version"])
    return found


def update() -> None:
    _note_unread(locked(["apt-get", "-q", "update"], 600, check=False))


def _note_unread(result: commands.Result) -> None:
    """Note the sources that could not be read, since apt only warns of a mirror that is down."""
    lines = re.findall(r"^(?:E: |W: Failed to fetch ).{1,300}", result.err, re.MULTILINE)
    if lines:
        _note_full_disks()
        errors.suspect("\n".join(["apt could not read every source:", *lines[:4]]))


def _note_full_disks() -> None:
    """Note the full disks, since apt reports a file that it could not write as a bad signature or a wrong hash."""
    full = [path for path in WORK_FOLDERS if os.path.isdir(path) and shutil.disk_usage(path).free < 1024**2]
    if full:
        errors.suspect(f"the disk is full at {', '.join(full)}.")


def update_apart(source_file: str | None, folder: str) -> list[str]:
    """Read one source, or all, into a folder, leaving the node's lists alone. Return the options that query it."""
    os.makedirs(f"{folder}/lists/partial")
    only = {"Etc::sourcelist": source_file, "Etc::sourceparts": "-"} if source_file else {}
    settings = {**only, "State::lists": f"{folder}/lists"}
    options = [f"-oDir::{key}={value}" for key, value in settings.items()]
    options += NO_CACHES
    # The node's update hooks would write stamps and notices.
    files.write(f"{folder}/apt.conf", "".join(f"#clear APT::Update::{hook};\n" for hook in UPDATE_HOOKS).encode())
    argv = ["apt-get", "-q", "-c", f"{folder}/apt.conf", *options, "--error-on=any", "update"]
    _note_unread(locked(argv, 600, check=bool(source_file)))
    return options


@contextlib.contextmanager
def fresh() -> Iterator[Offers]:
    with tempfile.TemporaryDirectory() as folder:
        # apt downloads as a user of its own.
        os.chmod(folder, 0o755)
        yield partial(available, options=update_apart(None, folder))


def rehearse(choose: Callable[[Offers], Sequence[str]]) -> Change:
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        options = update_apart(None, folder)
        trial = simulate([*GET, *options, "install"], choose(partial(available, options=options)))
    if trial.code:
        raise Failed(f"apt cannot work out the change: {explained(trial)}")
    rows = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", trial.out, re.MULTILINE)
    coming = [Package(name.removesuffix(f":{architecture()}"), version) for name, version in rows]
    return Change(coming, touched(trial.out, "Remv|Purg") - {each.name for each in coming})


def build_needs(offers: Offers, release: str) -> list[str]:
    """Return the lacking headers, with the metapackages that bring those of each later kernel."""
    name = f"linux-headers-{release}"
    if not (has_headers(release) or offers(name)):
        raise Refused(
            f"No repository offers {name}, so the driver cannot be built for that kernel. "
            "Update the kernel, reboot, and run again."
        )
    following = _following("linux-headers", offers)
    return following if has_headers(release) else [name, *following]


def extra_modules(offers: Offers, release: str) -> list[str]:
    """Return the lacking modules, with the metapackages that bring those of each later kernel."""
    name = f"linux-modules-extra-{release}"
    if name in installed() or not offers(name):
        return []
    return [name, *_following("linux-modules-extra", offers), *_following("linux-image-extra", offers)]


def _following(kind: str, offers: Offers) -> list[str]:
    present = installed()
    return [spec for image in present.values() for spec in _metapackage(kind, image, present, offers)]


def _metapackage(kind: str, image: Package, present: dict[str, Package], offers: Offers) -> list[str]:
    """Return the metapackage that goes with an image's. A newer one can bring a kernel, so it is the last resort."""
    match = re.fullmatch(r"linux-image-([a-z](?!.*\d+\.\d+\.\d).*)", image.name)
    name = f"{kind}-{match[1]}" if match else None
    if name is None or name in present:
        return []
    offered = offers(name)
    if image.version in offered:
        return [f"{name}={image.version}"]
    return [name] if offered and not image.held else []


def provide_dkms(epel_package: str | None) -> None:
    """Do nothing, since Debian and Ubuntu have it in their main archives."""


def select_stream(stream: str | None) -> None:
    """Do nothing, since apt has no streams."""


def _preference(patterns: Sequence[str], version: str, priority: int) -> str:
    return f"Package: {' '.join(patterns)}\nPin: version {version}-*\nPin-Priority: {priority}\n"


def plan_prefer(name: str, patterns: Sequence[str], version: str | None) -> Plan:
    plan, path = Plan(), PREFERENCES.format(name=name)
    if version is None:
        own_files.plan_remove(plan, path)
    else:
        text = f"# Written by gpunode.provision.\n{_preference(patterns, version, PREFERRING)}"
        own_files.plan_write(plan, path, text, show_new=True)
    return plan


def has_preference(name: str) -> bool:
    return os.path.exists(PREFERENCES.format(name=name))


@contextlib.contextmanager
def changing_to(driver: str) -> Iterator[list[str]]:
    """Yield the command that installs with every part of a driver at this version, whatever is held or preferred."""
    # apt reads this file first, and the first entry for a version counts.
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(f"{_preference(DRIVER_STACK, driver, OVERRIDING)}\n{files.peek('/etc/apt/preferences')}\n")
        file.flush()
        yield [*CHANGE, f"-oDir::Etc::preferences={file.name}", "install"]


def can_install(specs: Sequence[str]) -> bool:
    with changing_to(upstream(specs[0].partition("=")[2])) as argv:
        return simulate(argv, specs).code == 0


def install(specs: Sequence[str], *, replace: bool = False, driver: str | None = None, note: Note = note_added) -> None:
    """Finish what an interrupted dpkg left, and install. A preference keeps the parts of a driver together."""
    finish_interrupted()
    argv = [*GET, "--no-remove"]
    if replace:
        argv += ["--reinstall", "--allow-downgrades", "--allow-change-held-packages"]
    trial = simulate([*argv, "install"], specs)
    if trial.code and _unfinished():
        # While a package lacks a dependency, as one can that was unpacked first, apt adds none to those that are named.
        locked([*FIX_BROKEN], 3600, check=False)
        trial = simulate([*argv, "install"], specs)
    # What cannot be simulated will fail with a better message.
    note(touched(trial.out, "Inst") - set(installed()), specs)
    if not records.INSTALLING.load():
        records.INSTALLING.save({"others": sorted(_unfinished())})
    try:
        locked([*argv, *KEEPING_CONFIGS, "install", "--", *specs], 3600)
    finally:
        _close_install()


def plan_finish() -> Plan:
    plan = Plan()
    if records.INSTALLING.load():
        plan.add("finish an install that was cut off", _finish_install)
    return plan


def _finish_install() -> None:
    finish_interrupted()
    if records.INSTALLING.load():
        try:
            locked([*FIX_BROKEN], 3600)
        finally:
            _close_install()


def _close_install() -> None:
    """Remove the record of our open install, once nothing is unfinished but what was so before it began."""
    record = records.INSTALLING.load()
    if record and _unfinished() <= set(record["others"]):
        records.INSTALLING.remove()


def dependents(names: Sequence[str]) -> list[str]:
    result = simulate(REMOVE, names)
    if result.code:
        raise Failed(f"apt cannot work out how to remove {', '.join(names)}: {result.reason}")
    # After an interrupted dpkg, apt has yet to learn of what is gone already.
    going = touched(result.out, "Remv|Purg") & set(installed())
    return sorted((going | touched(result.out, "Inst")) - set(names))


def unneeded(among: Collection[str] | None = None) -> list[str]:
    """Return the packages that came as dependencies, and that nothing depends on or recommends any more."""
    argv = ["apt-get", "-q", "-oAPT::AutoRemove::SuggestsImportant=false", "-oAPT::Get::Purge=false", "autoremove"]
    return sorted(name for name in touched(simulate(argv, []).out, "Remv") if among is None or name in among)


def _edited_settings(name: str) -> Iterator[str]:
    """Yield the configuration files of a package that are not as it shipped them."""
    listing = commands.run(["dpkg-query", "-W", "-f", "${Conffiles}", "--", name]).out
    for path, shipped in re.findall(r"^ (/.*) ([0-9a-f]{32})", listing, re.MULTILINE):
        content = files.read_bytes(path)
        if content is not None and hashlib.md5(content, usedforsecurity=False).hexdigest() != shipped:
            yield path


def simulate(argv: Sequence[str], names: Sequence[str]) -> commands.Result:
    caches = (*NO_CACHES, "-oDir::Log::Planner=")
    return commands.run([*argv, "--simulate", *caches, "--", *names], timeout=120, check=False, env=ENVIRONMENT)


def touched(output: str, verbs: str) -> set[str]:
    native = ":" + architecture()
    return {name.removesuffix(native) for name in re.findall(rf"^(?:{verbs}) (\S+)", output, re.MULTILINE)}


def remove(names: Sequence[str]) -> None:
    """Release these and remove them, since a hold would outlast its package."""
    finish_interrupted()
    unhold([name for name, package in installed().items() if package.held and name in names])
    locked([*REMOVE, "--", *names], 3600)
    _close_install()


def plan_purge(names: Collection[str], *, spare_edits: bool = True) -> Plan:
    plan, going = Plan(), []
    for name in sorted(set(names) & set(removed())):
        if spare_edits and (edited := list(_edited_settings(name))):
            plan.warnings += [f"{path} stays, since it was edited." for path in edited]
        else:
            going.append(name)
    if going:
        plan.add(f"purge {', '.join(going)}", partial(locked, ["dpkg", "--purge", "--", *going], 600))
    return plan


def mark(action: str, names: Sequence[str]) -> None:
    if names:
        locked(["apt-mark", action, "--", *names], 120)


def hold(names: Sequence[str]) -> None:
    mark("hold", names)


def unhold(names: Sequence[str]) -> None:
    mark("unhold", names)


def how_pinned(name: str) -> str:
    return f"with apt-mark hold and {PREFERENCES.format(name=name)}"


def why_no_holds(adopted: bool) -> str | None:
    return None


def mark_automatic(names: Sequence[str]) -> None:
    mark("auto", names)


def plan_tidy() -> Plan:
    """Plan nothing, since holds and DKMS need nothing added here."""
    return Plan()


def is_busy() -> bool:
    return any(map(is_locked, LOCKS))


def finish_interrupted() -> None:
    if _unfinished() or os.listdir(f"{DATABASE}/updates"):
        locked(["dpkg", *KEEP_CONFIGS, "--configure", "-a"], 3600, check=False)
    _close_install()


def _contended(result: commands.Result) -> bool:
    return any(text in result.err for text in ("Could not get lock", "locked by another process"))


def locked(argv: list[str], timeout: float, *, check: bool = True) -> commands.Result:
    _listing.cache_clear()
    result = run_when_free(argv, timeout, ENVIRONMENT, _contended)
    if result.code and (check or _contended(result)):
        _note_full_disks()
        raise Failed(f"{argv[0]} failed: {explained(result)}")
    return result


def explained(result: commands.Result) -> str:
    """Return why apt failed. It explains a dependency problem, and repeats dpkg's errors, on standard output."""
    out = result.out.replace("\r", "")
    unmet = "".join(out.partition("The following packages have unmet dependencies")[1:])
    from_dpkg = re.findall(
        r"^(?:dpkg: (?:error|unrecoverable).*(?:\n .*)*|.*No space left on device.*)", out, re.MULTILINE
    )
    return "\n".join([result.reason, *(text[:500] for text in from_dpkg[:3]), unmet[:1500]]).strip()
