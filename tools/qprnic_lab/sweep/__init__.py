# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Fault sweeps. Documentation/sweep.md is their manual, and session.py is the place to start."""
