# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The host's side of a running lab: its processes, and its channels to the guests."""
