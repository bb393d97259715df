#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _check_variables
short_description: (Private) Refuse or warn of the variables that would be ignored or misread
version_added: 0.4.0
author: The gpunode.provision maintainers (@gpunode)
description:
  - It runs on the controller, and makes no call to the node.
  - A near miss of a role's variable fails, and any other unknown name under a role's prefix gives a warning.
    Under C(gpu_), which users share, a near miss gives a warning and other names pass.
  - It also fails for a version that YAML may have rounded, for two driver versions that differ, and for a
    C(gpu_serial) that is no batch size.
"""

EXAMPLES = r"""
# Only the roles of this collection call it.
"""
