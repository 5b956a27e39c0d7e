# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The wheel, which pip installs and from which the qprnic-lab deb is made."""

import zipfile

from harness.programs import output
from qprnic_lab import product
from qprnic_lab.paths import CHECKOUT

# The lab builds the product, so the wheel has these and the driver's source.
_SOURCE = ("adapter/", "provider/", "packaging/version.mk", "debian/changelog", "tools/qprnic-lab")


def test_it_holds_the_lab_and_the_products_source_and_no_tooling(tmp_path):
    output("python3", "-m", "build", "--wheel", "--no-isolation", f"--outdir={tmp_path}", CHECKOUT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    assert {name.split("/")[0] for name in names} == {"qprnic_lab"}
    assert {"qprnic_lab/cli.py", "qprnic_lab/source/main.c"} <= set(names)
    source = [name.split("/", 2)[2] for name in names if name.startswith("qprnic_lab/source/")]
    modules = (*product.driver_sources(), *product.slot_sources())
    driver = {str(path.relative_to(CHECKOUT)) for path in modules}
    assert {name for name in source if not name.startswith(_SOURCE)} <= driver
