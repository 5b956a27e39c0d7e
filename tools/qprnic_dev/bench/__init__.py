# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The benchmark: what it measures, and how it reports. Its C programs are in tools/bench/."""
