# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Sphinx's settings: sphinx-build Documentation build/manual"""

project = "qprnic"
highlight_language = "none"
