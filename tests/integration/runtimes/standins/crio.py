"""A stand-in for crio: it reads its config as CRI-O does, and serves it. It starts no container."""

import argparse
import http.server
import json
import os
import shutil
import socket
import socketserver
import sys
from pathlib import Path

import tomllib

parser = argparse.ArgumentParser()
parser.add_argument("--version", action="version", version="crio version 1.33.4\n   GitCommit: unknown")
parser.add_argument("--config", "-c", default=os.environ.get("CONTAINER_CONFIG"))
parser.add_argument("--config-dir", "-d", default=os.environ.get("CONTAINER_CONFIG_DIR", "/etc/crio/crio.conf.d"))
parser.add_argument("verb", nargs="?", choices=["config"])
arguments = parser.parse_args()

runtime = {"default_runtime": "crun", "cdi_spec_dirs": ["/etc/cdi", "/var/run/cdi"]}
handlers = {"crun": {"runtime_type": "oci", "runtime_root": "/run/crun"}}
main = Path("/etc/crio/crio.conf" if arguments.config is None else arguments.config)
drop_ins = sorted(path for path in Path(arguments.config_dir).rglob("*") if path.is_file())
for path in [main] * bool(arguments.config or main.is_file()) + drop_ins:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("crio", {}).get("runtime", {})
    except (OSError, tomllib.TOMLDecodeError) as error:
        sys.exit(f"unable to decode configuration {path}: {error}")
    handlers.update(table.pop("runtimes", {}))
    runtime.update(table)
if runtime["default_runtime"] not in handlers:
    sys.exit(f"default_runtime set to {runtime['default_runtime']}, but no runtime entry table was found")
if 0 <= runtime.get("log_size_max", -1) < 8192:
    sys.exit("log size max should be negative or >= 8192")
if arguments.verb:
    sys.exit(0)

for name, handler in list(handlers.items()):
    handler["runtime_path"] = handler.get("runtime_path") or shutil.which(name) or ""
    if not os.path.exists(handler["runtime_path"]):
        if name == runtime["default_runtime"]:
            sys.exit(f"invalid runtime_path for runtime '{name}'")
        del handlers[name]
    elif not shutil.which(handler.get("monitor_path") or "conmon"):
        sys.exit(f"failed to translate monitor fields for runtime {name}: conmon not found")


class Inspect(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        lines = []
        for name, table in {"": runtime, **{f".runtimes.{name}": table for name, table in handlers.items()}}.items():
            lines += [f"[crio.runtime{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
        self.send_response_only(200 if self.path == "/config" else 404)
        self.end_headers()
        self.wfile.write("\n".join(lines).encode())


address = Path("/var/run/crio/crio.sock")
address.parent.mkdir(exist_ok=True)
address.with_name("version").write_text('"1.33.4"')
address.unlink(missing_ok=True)
with socketserver.UnixStreamServer(str(address), Inspect) as server:
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\0"))
    server.serve_forever()
