"""Documentation that every module shares. Private to this collection."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  bundle:
    description: Internal. The action plugin passes the module's libraries here; a value that you give is ignored.
    type: str
requirements:
  - Python 3.9 or later on the node, and nothing from pip
  - the collection's C(requirements.txt) on the controller
attributes:
  check_mode:
    description: Reports what would change, and changes nothing.
    support: full
"""

    DIFF = r"""
options: {}
attributes:
  diff_mode:
    description: Shows each planned step, with the difference for text files.
    support: full
"""
