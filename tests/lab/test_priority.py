# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the lab does for the card's sake when it may raise no priority."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from qprnic_lab.vm import daemons

TWO_THREADS = "import threading as t; t.Timer(60, int).start(); print(flush=True)"
AS_A_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
LOWER_THEM = """
import sys
from qprnic_lab.vm import priority
for pid in sys.argv[1:]:
    priority.lower_guest(int(pid))
"""


def test_a_user_lowers_every_thread_and_the_session_of_each_guest() -> None:
    with ExitStack() as stack:
        command = [*AS_A_USER, sys.executable, "-c", TWO_THREADS]
        guests = [
            stack.enter_context(daemons.running(command, subprocess.PIPE, None)) for _ in range(3)
        ]
        for guest in guests:
            stack.enter_context(guest.stdout).readline()
        pids = [str(guest.pid) for guest in guests]
        subprocess.run(
            [*AS_A_USER, sys.executable, "-c", LOWER_THEM, *pids], check=True, timeout=60
        )

        for folder in (Path("/proc", pid) for pid in pids):
            threads = [int(task.name) for task in (folder / "task").iterdir()]
            nices = [os.getpriority(os.PRIO_PROCESS, thread) for thread in threads]
            assert nices == [min(os.nice(0) + 4, 19)] * 2
            assert all(each.read_text().split()[-1] == "4" for each in folder.glob("autogroup"))
