#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu

# Guest 1 serves one disk on both its cards.
[ "$QPRNIC_GUEST" = 2 ] || exec env LISTEN=0.0.0.0 "${0%/*}/nvme.sh"

modprobe nvme-rdma
qprnic-barrier
for address in "$QPRNIC_CARD1_PEER" "$QPRNIC_CARD2_PEER"; do
	nvme connect --transport rdma --traddr "$address" --trsvcid 4420 --nqn demo >&2
done
timeout 30 sh -c 'until [ -d /sys/block/nvme0c1n1 ]; do sleep 0.1; done'

# Each NVMe command is one send, so the first path loses its link in the middle of the writes.
qprnicctl fault add "$QPRNIC_CARD1_ADAPTER" link-down opcode=send nth=20 >&2
"${0%/*}/check-disk.sh" /dev/nvme0n1

qprnicctl fault clear >&2
nvme disconnect --nqn demo >&2
qprnic-barrier
