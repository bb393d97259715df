"""Patches that make Ansible start faster. They are used only with LAB_SHORTCUTS=yes; see docs/development.md."""

from pathlib import Path

CALLBACKS = Path(__file__).with_name("callback_plugins")
