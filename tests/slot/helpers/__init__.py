# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the tests of the software slot share."""
