#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
name=iqn.2026-01.invalid.qprnic:demo

if [ "$QPRNIC_GUEST" = 1 ]; then
	modprobe ib_isert
	group=/sys/kernel/config/target/iscsi/$name/tpgt_1
	"${0%/*}/scsi-disk.sh" $group
	echo 0 | tee $group/attrib/authentication >$group/attrib/demo_mode_write_protect
	# A portal also listens with TCP, which must not hold the port that iWARP needs.
	unshare --net mkdir "$group/np/$QPRNIC_ADDR:3260"
	echo 1 | tee $group/attrib/generate_node_acls "$group/np/$QPRNIC_ADDR:3260/iser" >/dev/null
	echo 1 >$group/enable
	qprnic-barrier # the target is up
	qprnic-barrier # the initiator is done
	cksum </tmp/disk
else
	"${0%/*}/iser-initiator.sh" $name
fi
