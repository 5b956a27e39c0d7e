# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""ruff, which Debian 13 lacks, and a sparse that is new enough for the latest kernel.

They come from Debian's development suites, which keep no old versions.
"""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from qprnic_lab.build_root import Step, apt_options_for, cached, is_of

_SUITES = ("testing", "unstable")
_LIBRARIES = ("libc6", "libgcc-s1")
# The program may need a newer C library than the build root has, so it brings its own.
_WRAPPER = """#!/bin/sh
tree=${{0%/usr/bin/*}}/tree
libraries=$tree/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$tree/usr/bin/{name}" "$@"
"""


@dataclass(frozen=True)
class Linter:
    name: str
    tested: str  # the series whose findings fail a test

    def program(self) -> Path:
        folder = cached(self.name, _SUITES, f"fetching {self.name}", self._fetch)
        return folder / "usr/bin" / self.name

    def version(self) -> str:
        printed = subprocess.check_output([self.program(), "--version"], text=True, timeout=60)
        # "ruff 0.16.10", or "0.6.4 (Debian: 0.6.5~rc1-2)".
        return printed.split()[-1].rstrip(")")

    def is_tested(self) -> bool:
        return is_of(self.version(), self.tested)

    def _fetch(self, step: Step, folder: Path) -> None:
        state = folder / "apt"
        options = apt_options_for(step, state, "deb", *_SUITES)
        step.run("apt-get", *options, "download", self.name, *_LIBRARIES, cwd=state)
        for package in state.glob("*.deb"):
            step.run("dpkg-deb", "--extract", package, folder / "tree")
        shutil.rmtree(state)
        wrapper = folder / "usr/bin" / self.name
        wrapper.parent.mkdir(parents=True)
        wrapper.write_text(_WRAPPER.format(name=self.name))
        wrapper.chmod(0o755)
        step.run(wrapper, "--version")


# Within a series, ruff changes neither its stable rules nor its style.
RUFF = Linter("ruff", "0.16")
SPARSE = Linter("sparse", "0.6.5~rc1")
