# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""pytest plugins and helpers for all of the tests."""
