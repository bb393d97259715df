"""Throwaway keys, made once for each cache folder: one for SSH and one for each repository."""

import contextlib
import json
import tempfile
from typing import NamedTuple

from . import machine


class SigningKey(NamedTuple):
    fingerprint: str
    public: str  # armoured
    secret: str

    @property
    def binary(self):
        with _gpg() as gpg:
            return gpg("--dearmor", input=self.public.encode(), text=False)

    def sign(self, text):
        """The text signed in the clear, and a detached signature."""
        with _gpg() as gpg:
            gpg("--import", input=self.secret)
            return [gpg("--digest-algo=SHA512", "--armor", how, input=text) for how in ("--clearsign", "--detach-sign")]


def ssh_key():
    path = machine.cache_dir() / "ssh-key"
    with machine.lock("keys"):
        if not path.with_suffix(".pub").exists():
            path.unlink(missing_ok=True)
            machine.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "gpunode-lab", "-f", path)
    return path


def signing_key(repository):
    path = machine.cache_dir() / f"{repository}-key.json"
    with machine.lock("keys"):
        if not path.exists():
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps(_generate(repository)))
            partial.rename(path)
    return SigningKey(*json.loads(path.read_text()))


def _generate(repository):
    with _gpg() as gpg:
        gpg("--quick-generate-key", f"gpunode lab {repository} <lab@example.invalid>", "rsa3072", "sign", "never")
        records = (line.split(":") for line in gpg("--list-keys", "--with-colons").splitlines())
        fingerprint = next(record[9] for record in records if record[0] == "fpr")
        return SigningKey(fingerprint, gpg("--armor", "--export"), gpg("--armor", "--export-secret-keys"))


@contextlib.contextmanager
def _gpg():
    # In /tmp, because the agent's socket needs a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        common = [f"--homedir={home}", "--batch", "--pinentry-mode=loopback", "--passphrase", ""]
        try:
            yield lambda *words, **options: machine.run("gpg", *common, *words, **options).stdout
        finally:
            machine.run("gpgconf", f"--homedir={home}", "--kill", "gpg-agent", check=False)
