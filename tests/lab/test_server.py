# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How a running lab answers a request that is wrong, and one that meets a bug of the lab's."""

import socket

import pytest

from qprnic_lab import Config, Lab, LabError
from qprnic_lab.remote import address
from qprnic_lab.remote.server import GuestServer


def error_for(lab: Lab, request: bytes) -> str:
    client, served = socket.socketpair()
    with client, served, pytest.raises(LabError) as raised:
        client.sendall(request + b"\n")
        GuestServer(lab)._serve(served)
        address.receive(client)
    return str(raised.value)


@pytest.mark.parametrize(
    "line", [b"", b"\xff", b"7", b"[]", b'["down"]', b'["barrier"]', b'["barrier", "1"]']
)
def test_a_wrong_request_is_refused(line):
    assert error_for(Lab(Config()), line) == "the lab cannot read that request"


def test_a_failure_is_passed_on():
    assert error_for(Lab(Config()), b'["barrier", 3]') == "there is no guest 3; this lab has 0"


def test_a_bug_is_not_called_a_wrong_request():
    lab = Lab(Config())
    lab.guests = [None]
    assert error_for(lab, b'["ssh", "guest1", "root"]').startswith(
        "a bug in the lab, at server.py:"
    )
