#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
modprobe rds_rdma
exec timeout 120 python3 - <<'END'
import os, socket, subprocess

own, peer = ((os.environ[name], 4000) for name in ("QPRNIC_ADDR", "QPRNIC_PEER"))
rds = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
rds.bind(own)
subprocess.run("qprnic-barrier", check=True)
for number in range(256):
    rds.sendto(f"{own[0]} {number}".encode().ljust(65536, b"%c" % number), peer)
    assert rds.recv(65536) == f"{peer[0]} {number}".encode().ljust(65536, b"%c" % number)
subprocess.run("qprnic-barrier", check=True)
print("256 messages came as they were sent")
END
