# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The labs in which the benchmark measures."""

from collections.abc import Iterator
from contextlib import contextmanager

from qprnic_lab import Config, Lab

from .results import Results


@contextmanager
def running(config: Config, results: Results) -> Iterator[Lab]:
    """Adds the guests to the results' description of the machine, and checks the lab at the end."""
    with Lab(config) as lab:
        results.machine["guest kernel"] = lab.kernel.release
        emulated = f"emulated, {config.emulation}"
        results.machine["guests"] = "KVM" if lab.accelerator.is_kvm else emulated
        yield lab
        lab.check()
