# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab's code that runs inside guests."""
