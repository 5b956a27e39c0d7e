# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The report of a run or a sweep: one HTML page that needs no network."""
