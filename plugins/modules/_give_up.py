#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _give_up
short_description: (Private) Fail a host, or count it as unreachable
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - A playbook holds back each failure until it has printed its summary. This gives the host its failure back.
options:
  msg:
    description: What to say.
    type: str
    required: true
  lost:
    description: Whether the connection was lost. The host then counts as unreachable, once no summary is to come.
    type: bool
    default: false
"""

EXAMPLES = r"""
# Only the roles and playbooks of this collection call it.
"""
