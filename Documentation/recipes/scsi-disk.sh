#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Usage: scsi-disk.sh GROUP, the folder of a target's portal group
set -eu
store=/sys/kernel/config/target/core/fileio_0/disk

truncate --size 32M /tmp/disk
mkdir -p $store "$1/lun/lun_0"
echo fd_dev_name=/tmp/disk,fd_dev_size=$((32 << 20)) >$store/control
echo 1 >$store/enable
ln -s $store "$1/lun/lun_0/disk"
