#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu

if [ "$QPRNIC_GUEST" = 1 ]; then
	modprobe brd rd_nr=1 rd_size=32768
	modprobe rtrs_server sess_queue_depth=32
	modprobe rnbd_server
	qprnic-barrier # the server is up
	qprnic-barrier # the client is done
	cksum </dev/ram0
else
	modprobe rnbd_client
	qprnic-barrier
	echo "sessname=demo path=ip:$QPRNIC_PEER device_path=/dev/ram0" \
		>/sys/devices/virtual/rnbd-client/ctl/map_device
	"${0%/*}/check-disk.sh" /dev/rnbd0
	echo normal >/sys/block/rnbd0/rnbd/unmap_device
	qprnic-barrier
fi
