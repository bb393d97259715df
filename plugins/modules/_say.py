#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _say
short_description: (Private) Print lines for people
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - M(ansible.builtin.debug) would print them as JSON, with quotes and escapes.
  - The result has them as C(lines), and under a callback that prints JSON they are only there.
options:
  lines:
    description: The lines.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
# Only the roles and playbooks of this collection call it.
"""
