#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Usage: nvme-target.sh up|down
set -eu
subsystem=/sys/kernel/config/nvmet/subsystems/demo
port=/sys/kernel/config/nvmet/ports/1

if [ "$1" = down ]; then
	rm $port/subsystems/demo /tmp/disk
	rmdir $port $subsystem/namespaces/1 $subsystem
	exit
fi
modprobe nvmet-rdma
truncate --size 32M /tmp/disk
mkdir $subsystem $subsystem/namespaces/1 $port
echo 1 >$subsystem/attr_allow_any_host
echo /tmp/disk >$subsystem/namespaces/1/device_path
echo 1 >$subsystem/namespaces/1/buffered_io
echo 1 >$subsystem/namespaces/1/enable
echo rdma >$port/addr_trtype
echo ipv4 >$port/addr_adrfam
echo "${LISTEN:-$QPRNIC_ADDR}" >$port/addr_traddr
echo 4420 >$port/addr_trsvcid
ln -s $subsystem $port/subsystems/
