# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The qprnic lab: virtual machines with the card, and all that it takes to build them."""
