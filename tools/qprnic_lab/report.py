# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The place from which users' tests have always imported LabError."""

from .messages import LabError as LabError
