# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A model of the driver, which works a real qprnicd with no virtual machine."""
