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
	"${0%/*}/check-disk.sh" /dev/nvme0n1
	nvme disconnect --nqn demo >&2
	qprnic-barrier
fi
