# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A fresh clone of what is committed, for a user who is not root. It shares the lab's cache."""

import re

import pytest

from harness.programs import output
from qprnic_lab.paths import CHECKOUT
from qprnic_lab.prepare import root


@pytest.mark.long
def test_make_run(tmp_path):
    clone = tmp_path / "clone"
    settings = tmp_path / "gitconfig"
    settings.write_text("[safe]\ndirectory = *\n")
    output("env", f"GIT_CONFIG_GLOBAL={settings}", "git", "clone", "-q", CHECKOUT.as_uri(), clone)
    # As in many containers, this user has no tun device either.
    hide_tun = '! test -d /dev/net || mount -t tmpfs none /dev/net && exec "$@"'
    as_on_a_host = (
        *("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", hide_tun, "sh"),
        *("unshare", "--map-user=1000", "--map-group=1000"),
        *("env", f"--unset={root.INSIDE_VARIABLE}", "--unset=PYTHONPATH", f"--chdir={clone}"),
    )
    assert output(*as_on_a_host, "id", "--user") == "1000\n"
    printed = output(*as_on_a_host, "make", "run")
    assert printed.count("every byte came back as it was sent") == 2
    assert set(re.findall(r"^   (yes|NO) ", printed, re.MULTILINE)) == {"yes"}
    assert output("git", "-C", clone, "status", "--porcelain") == ""
