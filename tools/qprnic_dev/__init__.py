# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The project's own tooling. It runs in the build root, and uses the lab's public interface."""
