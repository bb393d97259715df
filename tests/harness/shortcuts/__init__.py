"""Patches that make Ansible start faster, used only with LAB_SHORTCUTS=yes. See docs/contributing/development.md."""

from pathlib import Path

CALLBACKS = Path(__file__).with_name("callback_plugins")
