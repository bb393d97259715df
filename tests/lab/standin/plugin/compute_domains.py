"""The programs for compute domains in NVIDIA's DRA driver. They only idle and answer their probes."""

import signal

from . import dra_kubelet, kubelet


def main():
    kubelet.exit_on_sigterm()
    _server = dra_kubelet.serve_probes()
    signal.pause()
