#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
modprobe rpcrdma
mkdir -p /mnt/demo

if [ "$QPRNIC_GUEST" = 1 ]; then
	mount -t tmpfs tmpfs /mnt/demo
	mount -t nfsd nfsd /proc/fs/nfsd
	exportfs -o rw,fsid=0,no_root_squash,insecure "$QPRNIC_PEER:/mnt/demo"
	rpc.mountd --no-nfs-version 3 --foreground &
	rpc.nfsd --no-nfs-version 3 --grace-time 10 --rdma=20049
	qprnic-barrier # the server is up
	qprnic-barrier # the client is done
	cksum </mnt/demo/data
	rpc.nfsd 0
	kill $!
	exportfs -ua
	umount --lazy /proc/fs/nfsd /mnt/demo
else
	qprnic-barrier
	mount -t nfs -o vers=4.2,proto=rdma,port=20049 "$QPRNIC_PEER:/" /mnt/demo
	seq 5000000 | head -c 32M >/tmp/data
	dd if=/tmp/data of=/mnt/demo/data bs=1M oflag=direct status=none
	dd if=/mnt/demo/data bs=1M iflag=direct status=none | cmp - /tmp/data
	cksum </tmp/data
	umount /mnt/demo
	qprnic-barrier
fi
