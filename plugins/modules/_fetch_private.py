#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _fetch_private
short_description: (Private) Bring a file to the controller, where only its owner can ever read it
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - M(ansible.builtin.fetch) takes no mode, and a later change of mode would leave the file open to others until then.
options:
  src:
    description: The file on the node.
    type: str
    required: true
  dest:
    description: The absolute path of the file on the controller.
    type: str
    required: true
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""
