#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu

if [ "$QPRNIC_GUEST" = 1 ]; then
	modprobe ib_srpt
	# The target is named after the port's GUID, and knows a caller by the address that it called.
	guid=$(cut -d: -f5- "/sys/class/infiniband/$QPRNIC_DEV/ports/1/gids/0")
	group=/sys/kernel/config/target/srpt/$guid/tpgt_1
	"${0%/*}/scsi-disk.sh" "$group"
	mkdir -p "$group/acls/$QPRNIC_ADDR/lun_0"
	ln -s "$group/lun/lun_0" "$group/acls/$QPRNIC_ADDR/lun_0/disk"
	echo 5555 >/sys/kernel/config/target/srpt/discovery_auth/rdma_cm_port
	echo 1 >"$group/enable"
	qprnic-barrier # the target is up
	qprnic-barrier # the initiator is done
	cksum </tmp/disk
else
	modprobe -a sd_mod ib_srp
	qprnic-barrier
	guid=$(ssh -n guest1 'cat /sys/class/infiniband/*/node_guid' | tr -d :)
	echo "id_ext=$guid,ioc_guid=$guid,dest=$QPRNIC_PEER:5555" \
		>"/sys/class/infiniband_srp/srp-$QPRNIC_DEV-1/add_target"
	"${0%/*}/check-disk.sh" /dev/sda
	echo 1 | tee /sys/class/srp_remote_ports/*/delete >/dev/null
	qprnic-barrier
fi
