# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""However the launcher ends, nothing that it started lives on."""

import os
import select
import signal
import subprocess
import sys

import pytest

from qprnic_lab.paths import CHECKOUT
from qprnic_lab.prepare import root

# Both hold the pipe, and one has left the session as the lab's daemons do.
_STUBBORN = "trap '' INT TERM; setsid sleep 120 & echo started; sleep 120"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_no_process_outlives_the_launcher(number: int) -> None:
    as_on_the_host = {k: v for k, v in os.environ.items() if k != root.INSIDE_VARIABLE}
    command = [sys.executable, CHECKOUT / "tools/qprnic-lab", "exec", "--", "sh", "-c", _STUBBORN]
    with subprocess.Popen(command, env=as_on_the_host, stdout=subprocess.PIPE, bufsize=0) as lab:
        assert lab.stdout
        try:
            assert select.select([lab.stdout], [], [], 60)[0]
            assert lab.stdout.readline() == b"started\n"
            lab.send_signal(number)
            assert lab.wait(60) != 0
        finally:
            lab.kill()
        # The pipe ends only when its last holder has gone.
        assert select.select([lab.stdout], [], [], 10)[0]
        assert lab.stdout.read(1) == b""
