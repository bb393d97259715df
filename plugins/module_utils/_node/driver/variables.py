"""Advice about the driver's variables, which the controller and the node both give."""

from __future__ import annotations

KUBESPRAY_ADVICE = (
    "If nvidia_driver_version is meant for Kubespray, which uses that name too, run with `-e nvidia_driver_version=`."
)
