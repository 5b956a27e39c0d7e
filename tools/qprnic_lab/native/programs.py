# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The build root's programs with their libraries, so that they run on any distribution.

bin/NAME        a script that starts libexec/NAME through loader/NAME
loader/NAME     a link to glibc's loader, from which the process takes its name
"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..processes import query

_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
_LOADER = "ld-linux-x86-64.so.2"
# glibc opens this one only when it needs it.
_UNWINDER = "libgcc_s.so.1"
_STARTER = """#!/bin/sh
top=$(readlink -f "$0")
top=${{top%/bin/*}}
unset LD_PRELOAD
exec "$top/loader/{0}" --library-path "$top/lib" "$top/libexec/{0}" "$@"
"""


def bundle(programs: Sequence[Path], folder: Path) -> None:
    for part in ("bin", "lib", "libexec", "loader"):
        (folder / part).mkdir(parents=True)
    needed = re.findall(r"=> (/\S+)", query("ldd", *programs))
    for library in {*needed, _LIBRARIES / _LOADER, _LIBRARIES / _UNWINDER}:
        shutil.copy(library, folder / "lib")
    for program in programs:
        shutil.copy(program, folder / "libexec")
        (folder / "loader" / program.name).symlink_to(f"../lib/{_LOADER}")
        starter = folder / "bin" / program.name
        starter.write_text(_STARTER.format(program.name))
        starter.chmod(0o755)
