# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The places outside the checkout in which the tests put the product."""
