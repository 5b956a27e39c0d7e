#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
[ "$QPRNIC_GUEST" = 1 ] || exit 0
program='
from mpi4py import MPI

rank = MPI.COMM_WORLD.rank
for size in (8, 4096, 4 << 20):
    inbox = bytearray(size)
    MPI.COMM_WORLD.Sendrecv(bytes([rank + 1]) * size, 1 - rank, recvbuf=inbox)
    assert inbox == bytes([2 - rank]) * size
print(f"rank {rank} got what its peer sent, in {MPI.Get_processor_name()}")
'
mpirun --host "guest1,guest$QPRNIC_GUESTS" \
	--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
	-x UCX_TLS=rc_v,ud_v,self python3 -c "$program"
