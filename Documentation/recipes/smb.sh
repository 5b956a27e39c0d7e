#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
mkdir -p /mnt/demo

if [ "$QPRNIC_GUEST" = 1 ]; then
	modprobe ksmbd
	mount -t tmpfs tmpfs /mnt/demo
	install --owner=daemon /dev/null /mnt/demo/data
	printf '%s\n' '[demo]' 'path = /mnt/demo' 'read only = no' >/etc/ksmbd/ksmbd.conf
	ksmbd.adduser --add --password demo daemon >&2
	ksmbd.mountd >&2
	timeout 60 sh -c 'until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done'
	qprnic-barrier # the server is up
	qprnic-barrier # the client is done
	cksum </mnt/demo/data
else
	qprnic-barrier
	mount -t cifs -o rdma,vers=3.1.1,username=daemon,password=demo \
		"//$QPRNIC_PEER/demo" /mnt/demo
	"${0%/*}/check-disk.sh" /mnt/demo/data
	umount /mnt/demo
	qprnic-barrier
fi
