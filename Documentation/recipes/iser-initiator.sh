#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Usage: iser-initiator.sh NAME, the name of the target in the other guest
set -eu
modprobe -a sd_mod ib_iser
mkdir -p /run/lock/iscsi
echo "InitiatorName=$1-client" >/etc/iscsi/initiatorname.iscsi
iscsid
set -- iscsiadm --mode node --targetname "$1" --portal "$QPRNIC_PEER" --interface iser
"$@" --op new >&2
qprnic-barrier
"$@" --login >&2
"${0%/*}/check-disk.sh" /dev/sda
"$@" --logout >&2
qprnic-barrier
