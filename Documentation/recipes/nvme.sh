#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu

if [ "$QPRNIC_GUEST" = 1 ]; then
	"${0%/*}/nvme-target.sh" up
	qprnic-barrier # the target is up
	qprnic-barrier # the host is done
	cksum </tmp/disk
	"${0%/*}/nvme-target.sh" down
else
	modprobe nvme-rdma
	qprnic-barrier
	nvme connect --transport rdma --traddr "$QPRNIC_PEER" --trsvcid 4420 --nqn demo >&2
	timeout 30 sh -c 'until [ -b /dev/nvme0n1 ]; do sleep 0.1; done'
	seq 5000000 | head -c 32M >/tmp/data
	dd if=/tmp/data of=/dev/nvme0n1 bs=1M oflag=direct status=none
	dd if=/dev/nvme0n1 bs=1M iflag=direct status=none | cmp - /tmp/data
	cksum </tmp/data
	nvme disconnect --nqn demo >&2
	qprnic-barrier
fi
