# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Tests that run on the host itself, as root, because bubblewrap rules out sudo and newuidmap."""
