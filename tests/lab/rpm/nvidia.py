"""The stand-in driver and toolkit, under the names that they have on RPM systems."""

import json
import os

from ..packages import driver, nvlink, toolkit, vgpu
from ..packages.distribution import command
from ..packages.driver import OPEN, PROPRIETARY
from .spec import Rpm

LIBDIR = "/usr/lib64"
LDCONFIG = {"post": "ldconfig", "postun": "ldconfig"}
RELEASE = os.uname().release
KERNEL_FLAVOUR = RELEASE.rpartition("-")[2]


def _libraries(version):
    stack, files = driver.Stack(version), {}
    for members in driver.LIBRARIES.values():
        for stem, number in members.items():
            files.update(stack.library_files(stem, number, LIBDIR))
    return files


def _firmware(version):
    return {f"/usr/lib/firmware/nvidia/{version}/gsp_{chip}.bin": "" for chip in ("ga10x", "tu10x")}


def _daemon(name, evr, unit, program, files, **relations):
    scripts = {
        "post": "systemctl daemon-reload || true",
        "preun": f'[ "$1" != 0 ] || systemctl --quiet disable --now {unit}.service || true',
    }
    return Rpm(name, evr, driver.with_unit(unit, program, files), scripts, **relations)


def _daemons(version, evr):
    name = "nvidia-persistenced"
    yield _daemon(name, evr, name, name, {f"/usr/bin/{name}": command(name)})
    for each in nvlink.DAEMONS:
        if nvlink.is_standalone(version):
            yield Rpm(
                each.library, f"{version}-1", driver.Stack(version).library_files(each.library, 1, LIBDIR), LDCONFIG
            )
        else:
            yield _daemon(each.name, f"{version}-1", each.name, each.program, each.files(version))


def standalone_daemons():
    """NVIDIA names the library beside each of these when it installs them, so nothing here depends on it."""
    for each in nvlink.DAEMONS:
        files = each.standalone_files(LIBDIR)
        yield _daemon(each.standalone, each.release, each.name, each.program, files, conflicts=(each.name,))


def _flavours(version, modules):
    return [(name, licence) for name, licence in modules.items() if driver.has_modules(version, licence)]


def _dkms_module(name, evr, version, licence, **relations):
    source = f"/usr/src/nvidia-{version}"
    files = {
        f"{source}/dkms.conf": f'PACKAGE_NAME="nvidia"\nPACKAGE_VERSION="{version}"\nAUTOINSTALL="yes"\n',
        f"{source}/LICENSE": f"{licence}\n",
    }
    scripts = {"post": f"dkms install nvidia/{version} || true", "preun": f"dkms remove nvidia/{version} --all || true"}
    return Rpm(name, evr, files, scripts, **relations)


def _precompiled_module(name, evr, version, **relations):
    files = {
        f"/usr/lib/modules/{RELEASE}/updates/dkms/{module}.ko": json.dumps(
            {"version": version, "license": OPEN, "depends": ["nvidia"] * (module != "nvidia")}
        )
        for module in ("nvidia", "nvidia-uvm", "nvidia-modeset")
    }
    return Rpm(name, evr, files, dict.fromkeys(("post", "postun"), f"depmod {RELEASE}"), **relations)


def enterprise_linux(version):
    """Nothing ties nvidia-modprobe to the driver's version, and the fabric manager has no epoch."""
    evr, same = f"3:{version}-1.el", f"= 3:{version}"
    needs = (f"nvidia-kmod-common {same}", f"nvidia-driver-cuda-libs {same}", f"nvidia-persistenced {same}")
    yield Rpm("nvidia-driver-cuda", evr, driver.Stack(version).tools(), requires=needs)
    yield Rpm("nvidia-driver-cuda-libs", evr, _libraries(version), LDCONFIG)
    yield Rpm("nvidia-kmod-common", evr, _firmware(version), requires=(f"nvidia-kmod {same}", "nvidia-modprobe"))
    yield Rpm("nvidia-modprobe", evr)
    yield from _daemons(version, evr)
    modules = {"kmod-nvidia-open-dkms": OPEN, "kmod-nvidia-latest-dkms": PROPRIETARY}
    for name, licence in _flavours(version, modules):
        yield _dkms_module(
            name,
            evr,
            version,
            licence,
            requires=("dkms", f"nvidia-kmod-common {same}"),
            provides=(f"nvidia-kmod {same}",),
            conflicts=tuple(set(modules) - {name}),
        )


def signed_module(name, version):
    return _precompiled_module(name, f"3:{version}-1.el", version, provides=(f"nvidia-kmod = 3:{version}",))


def vgpu_manager():
    """Its version is RHEL's, and it brings its modules."""
    files = {path: content for path, content in vgpu.manager_tree(libdir=LIBDIR).items() if "/usr/src/" not in path}
    for name, fields in vgpu.MODULES.items():
        module = {"version": vgpu.VERSION, "license": OPEN, **fields}
        files[f"/usr/lib/modules/{RELEASE}/updates/dkms/{name}.ko"] = json.dumps(module)
    units, refresh = " ".join(vgpu.UNITS), f"ldconfig\ndepmod {RELEASE}"
    scripts = {
        "post": f"{refresh}\nsystemctl --quiet enable {units} || true",
        "preun": f'[ "$1" != 0 ] || systemctl --quiet disable --now {units} || true',
        "postun": refresh,
    }
    return Rpm("NVIDIA-vGPU-rhel", f"9.6-{vgpu.VERSION}", files, scripts)


def _generation(version):
    return "G06" if version.startswith("580.") else "G07"


def suse(version):
    evr, same, generation = f"{version}-1", f"= {version}", _generation(version)
    common, compute = f"nvidia-common-{generation}", f"nvidia-compute-{generation}"

    def alone(slot):
        return {"provides": (f"lab-{slot} {same}",), "conflicts": (f"lab-{slot}",)}

    yield Rpm(common, evr, _firmware(version), requires=(f"lab-module {same}", "nvidia-modprobe"), **alone("common"))
    needs = (f"{common} {same}", f"nvidia-persistenced {same}")
    yield Rpm(compute, evr, _libraries(version), LDCONFIG, requires=needs, **alone("compute"))
    tools = driver.Stack(version).tools()
    yield Rpm(f"nvidia-compute-utils-{generation}", evr, tools, requires=(f"{compute} {same}",), **alone("utils"))
    yield Rpm("nvidia-modprobe", evr)
    yield from _daemons(version, evr)
    modules = {
        f"nvidia-open-driver-{generation}": OPEN,
        f"nvidia-driver-{generation}-kmp-{KERNEL_FLAVOUR}": PROPRIETARY,
    }
    for name, licence in _flavours(version, modules):
        yield _dkms_module(name, evr, version, licence, requires=("dkms", f"{common} {same}"), **alone("module"))


def suse_signed_module(version):
    name = f"nvidia-open-driver-{_generation(version)}-signed-cuda-kmp-{KERNEL_FLAVOUR}"
    provides = (f"lab-module = {version}", "multiversion(kernel)")
    return _precompiled_module(name, f"{version}_k6.4.0_150600.23-1", version, provides=provides)


def streams(packages):
    """modules.yaml, with a stream for each branch and flavour, and two that roll. One of these is the default."""
    documents = [{"document": "modulemd-defaults", "version": 1, "data": {"module": "nvidia-driver"}}]
    documents[0]["data"]["stream"] = "open-dkms"
    branches = sorted({version.partition(".")[0] for version in driver.VERSIONS})
    scopes = {f"{branch}-{kind}": (f"{branch}.", kind) for branch in branches for kind in ("open", "dkms")}
    del scopes["620-dkms"]
    for stream, (prefix, kind) in {**scopes, "open-dkms": ("", "open"), "latest-dkms": ("", "dkms")}.items():
        other = "kmod-nvidia-latest-dkms" if kind == "open" else "kmod-nvidia-open-dkms"
        members = [
            f"{each.name}-{'' if ':' in each.evr else '0:'}{each.evr}.x86_64"
            for each in packages
            if each.name != other and each.evr.rpartition(":")[2].startswith(prefix)
        ]
        data = {"name": "nvidia-driver", "stream": stream, "version": 1, "context": "abc", "arch": "x86_64"}
        data.update(summary="Stand-in", description="A stand-in.", license={"module": ["MIT"]})
        documents.append({"document": "modulemd", "version": 2, "data": {**data, "artifacts": {"rpms": members}}})
    return "".join(f"---\n{json.dumps(document)}\n...\n" for document in documents)


def container_toolkit(version):
    evr, files, scripts = f"{version}-1", toolkit.programs(version), {"post": toolkit.WRITE_CONFIG}
    if version != toolkit.OLDEST:
        files["/usr/lib/systemd/system/nvidia-cdi-refresh.service"] = toolkit.REFRESH_SERVICE
        files["/usr/lib/systemd/system/nvidia-cdi-refresh.path"] = toolkit.REFRESH_PATH
        scripts["post"] += f"\nsystemctl daemon-reload\nsystemctl --quiet enable --now {toolkit.UNITS} || true"
        scripts["preun"] = f'[ "$1" != 0 ] || systemctl --quiet disable --now {toolkit.UNITS} || true'
    legacy = toolkit.unpacked()
    cli, hook = "/usr/bin/nvidia-container-cli", "/usr/bin/nvidia-container-runtime-hook"
    yield Rpm("nvidia-container-toolkit-base", evr, files, scripts)
    yield Rpm("libnvidia-container1", evr)
    yield Rpm("libnvidia-container-tools", evr, {cli: legacy[cli]}, requires=(f"libnvidia-container1 >= {evr}",))
    needs = (f"nvidia-container-toolkit-base = {evr}", f"libnvidia-container-tools = {evr}")
    yield Rpm("nvidia-container-toolkit", evr, {hook: legacy[hook]}, requires=needs)
