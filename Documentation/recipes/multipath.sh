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

# The first path loses its link once a quarter of the data has been fetched.
sent=/sys/class/infiniband/$QPRNIC_CARD1_DEV/ports/1/hw_counters/tx_bytes
"${0%/*}/check-disk.sh" /dev/nvme0n1 &
while [ "$(cat "$sent")" -lt $((8 << 20)) ] && kill -0 $!; do :; done
qprnicctl fault add "$QPRNIC_CARD1_ADAPTER" link-down >&2
wait $!

qprnicctl fault clear >&2
nvme disconnect --nqn demo >&2
qprnic-barrier
