# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Reaching a running lab from elsewhere: from its own guests, or from the host while it is up."""
