# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Each header of the user ABI stands alone, and has one layout for every compiler and word size."""

import re
import shutil
from pathlib import Path

import pytest

from harness.programs import assert_clean
from qprnic_lab.paths import CHECKOUT

# For each header, each structure's fields and their offsets.
_LAYOUTS = {
    "qprnic-abi.h": {
        "context_resp": {"features": 0},
        "query_dm_resp": {"mmap_offset": 0, "length": 8},
        "copy_dm_req": {"addr": 0, "offset": 8, "length": 12, "to_host": 16},
        "user_ring": {"addr": 0, "depth_shift": 8, "stride_shift": 9},
        "ring_req": {"ring": 0},
        "create_qp_req": {"sq": 0, "rq": 16},
        "create_ah_resp": {"address": 0},
    },
    "qprnic-slot.h": {
        "slot_card": {"vendor": 32, "bar_sizes": 40, "msix_pba": 76},
        "slot_plug": {"name": 8, "card": 72, "window_size": 152, "taken_over": 164},
        "slot_request": {"offset": 4, "value": 8, "id": 12, "cpu": 12},
        "slot_response": {"id": 4, "value": 8},
    },
}


@pytest.mark.parametrize("name", _LAYOUTS)
@pytest.mark.parametrize("flags", ["-std=c90", "-std=c11 -m32", "-xc++"])
def test_it_compiles_alone_with_no_hole_and_the_same_layout(
    name: str, flags: str, tmp_path: Path
) -> None:
    header, layouts = CHECKOUT / "include/uapi" / name, _LAYOUTS[name]
    assert set(re.findall(r"^struct qprnic_(\w+) {", header.read_text(), re.M)) == set(layouts)
    facts = [
        f"__builtin_offsetof(struct qprnic_{structure}, {field}) == {offset}"
        for structure, fields in layouts.items()
        for field, offset in fields.items()
    ]
    facts += [f"sizeof(struct qprnic_{structure}) % 8 == 0" for structure in layouts]
    source = tmp_path / "alone.c"
    source.write_text(
        f'#include "{shutil.copy(header, tmp_path)}"\n'
        + "".join(f"extern char fact[{fact} ? 1 : -1];\n" for fact in facts)
    )
    warnings = ("-Wall", "-Wextra", "-Wpadded", "-Werror")
    # Where Debian keeps <asm/types.h>, which serves both word sizes.
    system = "-idirafter/usr/include/x86_64-linux-gnu"
    assert_clean("clang", *flags.split(), *warnings, system, "-fsyntax-only", source)
