# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The card in the machine itself: qprnic-lab plug, and labs whose nodes are network namespaces."""
