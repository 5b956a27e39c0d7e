# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the lab fetches and builds once, and then keeps in its cache."""
