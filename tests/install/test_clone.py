# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A fresh clone of what is committed, for a user who is not root. It shares the lab's cache."""

import pytest

from harness.launcher import altered
from harness.programs import output
from install.helpers import first_run
from qprnic_lab.paths import CHECKOUT


@pytest.mark.long
def test_make_run(tmp_path):
    clone = tmp_path / "clone"
    settings = tmp_path / "gitconfig"
    settings.write_text("[safe]\ndirectory = *\n")
    output("env", f"GIT_CONFIG_GLOBAL={settings}", "git", "clone", "-q", CHECKOUT.as_uri(), clone)
    as_on_a_host = (
        # As in many containers, this user has no tun device either.
        *altered("! test -d /dev/net || mount -t tmpfs none /dev/net"),
        *("unshare", "--map-user=1000", "--map-group=1000", "env", f"--chdir={clone}"),
    )
    assert output(*as_on_a_host, "id", "--user") == "1000\n"
    first_run.check_results(output(*as_on_a_host, "make", "--no-print-directory", "run"))
    assert output("git", "-C", clone, "status", "--porcelain") == ""
