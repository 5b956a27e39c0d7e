# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The subcommands of qprnic-lab. Each runs inside the build root and returns an exit status."""
