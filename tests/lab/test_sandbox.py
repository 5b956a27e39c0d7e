# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""However the launcher ends, nothing that it started lives on."""

import select
import signal
import subprocess

import pytest

from harness.launcher import LAUNCHER, as_on_the_host

# Both hold the pipe, and one has left the session as the lab's daemons do.
_STUBBORN = "trap '' INT TERM; setsid sleep 120 & echo started; sleep 120"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_no_process_outlives_the_launcher(number: int) -> None:
    command = [LAUNCHER, "exec", "--", "sh", "-c", _STUBBORN]
    with subprocess.Popen(command, env=as_on_the_host(), stdout=subprocess.PIPE, bufsize=0) as lab:
        assert lab.stdout
        try:
            assert select.select([lab.stdout], [], [], 60)[0]
            assert lab.stdout.readline() == b"started\n"
            lab.send_signal(number)
            assert lab.wait(60) != 0
        finally:
            lab.kill()
        # The pipe ends only when its last holder has gone.
        assert select.select([lab.stdout], [], [], 60)[0]
        assert lab.stdout.read(1) == b""
