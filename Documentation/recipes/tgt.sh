#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
name=iqn.2026-01.invalid.qprnic:demo

if [ "$QPRNIC_GUEST" = 1 ]; then
	truncate --size 32M /tmp/disk
	tgtd --iscsi portal=127.0.0.1:3261 --iser pool_sz_mb=128
	set -- tgtadm --lld iser --tid 1
	"$@" --mode target --op new --targetname $name
	"$@" --mode logicalunit --op new --lun 1 --backing-store /tmp/disk
	"$@" --mode target --op bind --initiator-address ALL
	"$@" --mode target --op bind --initiator-name $name-client
	qprnic-barrier # the target is up
	qprnic-barrier # the initiator is done
	cksum </tmp/disk
else
	"${0%/*}/iser-initiator.sh" $name
fi
