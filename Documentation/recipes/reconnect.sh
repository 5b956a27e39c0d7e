#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu

# Guest 1 serves a disk, as in the plain NVMe-oF recipe.
[ "$QPRNIC_GUEST" = 2 ] || exec "${0%/*}/nvme.sh"

modprobe nvme-rdma
qprnic-barrier
nvme connect --transport rdma --traddr "$QPRNIC_PEER" --trsvcid 4420 --nqn demo \
	--reconnect-delay 1 >&2
timeout 30 sh -c 'until [ -b /dev/nvme0n1 ]; do sleep 0.1; done'
seq 5000000 | head -c 32M >/tmp/data

# The connection breaks in mid-transfer, and the first attempt to mend it is refused.
qprnicctl fault add guest1 refuse-connection count=1 >&2
qprnicctl fault add guest2 fail-wr opcode=send nth=10 status=retry-exc-err >&2
dd if=/tmp/data of=/dev/nvme0n1 bs=1M oflag=direct status=none
qprnicctl fault clear

cksum </tmp/data
nvme disconnect --nqn demo >&2
qprnic-barrier
