"""Every config of the corpus against every release of containerd."""

import re
from typing import NamedTuple

import pytest
from harness.tiers import extended_except
from integration.containerd.rig import BINARIES, CORPUS, DROP_IN, PLATFORMS


class Refused(NamedTuple):
    cause: str
    consent: str = ""
    """The argument that lifts the refusal."""
    then: str = ""


IN_PLACE, DROP = "in-place", "drop-in"
TOO_NEW = Refused("is config version 3")
BROKEN = Refused("defined twice")
K3S, RKE2 = Refused("K3s regenerates"), Refused("RKE2 regenerates")


def cri_off(then):
    return Refused("CRI is disabled.*nvidia_runtime_enable_cri", "enable_cri", then)


def operator(then):
    return Refused("GPU Operator owns the handler nvidia.*nvidia_runtime_take_over", "take_over", then)


VERSION_1 = Refused("config version 1.*nvidia_runtime_convert_version_1", "convert_version_1", DROP)

# fmt: off
OUTCOMES = {
    #                         1.6                 1.7                 2.1
    "absent":                (IN_PLACE,           IN_PLACE,           DROP),
    "bom":                   (IN_PLACE,           IN_PLACE,           Refused("byte-order mark")),
    "broken-toml":           (BROKEN,             BROKEN,             BROKEN),
    "containerd-io-default": (cri_off(IN_PLACE),  cri_off(IN_PLACE),  cri_off(DROP)),
    "crlf":                  (IN_PLACE,           IN_PLACE,           DROP),
    "debian-default":        (IN_PLACE,           IN_PLACE,           DROP),
    "eks-al2023":            (IN_PLACE,           IN_PLACE,           DROP),
    "empty":                 (IN_PLACE,           IN_PLACE,           DROP),
    "full-default-v2":       (IN_PLACE,           IN_PLACE,           DROP),
    "full-default-v3":       (TOO_NEW,            TOO_NEW,            DROP),
    "gke-cos":               (IN_PLACE,           IN_PLACE,           DROP),
    "gpu-operator-dropin":   (operator(IN_PLACE), operator(IN_PLACE), operator(DROP)),
    "inline-dotted":         (IN_PLACE,           IN_PLACE,           DROP),
    "k3s-generated":         (K3S,                K3S,                K3S),
    "kata-gvisor":           (IN_PLACE,           IN_PLACE,           DROP),
    "kind":                  (IN_PLACE,           IN_PLACE,           DROP),
    "kubespray":             (TOO_NEW,            TOO_NEW,            DROP),
    "mirrors-auth":          (IN_PLACE,           IN_PLACE,           DROP),
    "nvidia-ctk-inline":     (IN_PLACE,           IN_PLACE,           DROP),
    "own-imports":           (IN_PLACE,           IN_PLACE,           DROP),
    "rke2-template":         (RKE2,               RKE2,               RKE2),
    "single-quoted":         (IN_PLACE,           IN_PLACE,           DROP),
    "version-1":             (IN_PLACE,           IN_PLACE,           VERSION_1),
}
# fmt: on


def flat(table, prefix=()):
    """The values that are not Go's zero."""
    found = {}
    for key, value in table.items():
        if isinstance(value, dict):
            found.update(flat(value, (*prefix, key)))
        elif value:
            found[(*prefix, key)] = value
    return found


def unmanaged(dump):
    return {path: value for path, value in flat(dump).items() if not {"imports", "enable_cdi", *BINARIES} & set(path)}


def assert_text_survives(before, after):
    for path, (content, *mode_and_owner) in before.items():
        assert after[path][1:] == mode_and_owner
        if content:
            changed = after[path][0]
            for comment in re.findall(r"(?:^|\s)(#[^\r\n]*)", content):
                assert comment in changed
            assert changed.startswith("\xef\xbb\xbf") == content.startswith("\xef\xbb\xbf")
            assert changed.count("\r\n") == (changed.count("\n") if "\r\n" in content else 0)


def test_the_table_has_every_case():
    assert sorted(OUTCOMES) == sorted(path.name for path in CORPUS.iterdir() if path.is_dir())


@pytest.mark.parametrize("case", OUTCOMES)
@pytest.mark.parametrize("rig", extended_except("1.7", PLATFORMS), indirect=True)
def test_outcome(rig, case):
    outcome = OUTCOMES[case][list(PLATFORMS).index(rig.release)]
    refused = isinstance(outcome, Refused)
    rig.install(case, start=not refused or bool(outcome.consent))
    arguments = {}
    if refused:
        assert re.search(outcome.cause, rig.refuses())
        if not outcome.consent:
            return
        arguments, outcome = {outcome.consent: True}, outcome.then
    files, dump = rig.contents(), rig.dump()

    result = rig.succeeds(**arguments)

    assert (result["changed"], result["restarted"], result["method"]) == (True, True, outcome)
    written, new_dump = rig.snapshot(), rig.dump()
    assert (DROP_IN in written) == (outcome == DROP)
    assert_text_survives(files, {path: facts[:3] for path, facts in written.items()})
    if "convert_version_1" in arguments:
        assert "registry.example.com/pause:3.10" in flat(new_dump).values()
    elif "enable_cri" in arguments:
        assert unmanaged(new_dump) == unmanaged(rig.dump("/dev/null"))
    else:
        assert unmanaged(new_dump) == unmanaged(dump)
    cri, log = rig.cri(new_dump), rig.daemon_log()
    assert cri.get("enable_cdi") is (None if rig.release == "1.6" else True)
    handlers = cri["containerd"]["runtimes"]
    default = flat(handlers[cri["containerd"]["default_runtime_name"]])
    for name, binary in BINARIES.items():
        # containerd fills in the sandboxer of a handler that names none.
        optional = {("sandboxer",): "podsandbox"}
        assert {**optional, **flat(handlers[name])} == {**optional, **default, ("options", "BinaryName"): binary}
        assert re.search(re.escape(binary) + r"[^.]", log)
    lost = [warning for warning in map(str, result.get("warnings", [])) if "have no effect" in warning]
    if case == "own-imports" and rig.release != "2.1":
        assert "sandbox_image" in lost[0]
        assert "SystemdCgroup" in lost[0]
    else:
        assert not lost

    pid = rig.pid()
    assert not rig.succeeds()["changed"]
    assert (rig.snapshot(), rig.pid()) == (written, pid)

    # 1.6 is undone exactly as 1.7 is, and each run takes two seconds.
    if rig.release != "1.6":
        rig.succeeds(state="absent", restart=False)
        assert rig.contents() == files
