#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu

if [ "$QPRNIC_GUEST" = 1 ]; then
	ucmatose &
	until rdma resource show cm_id | grep -q LISTEN; do kill -0 $!; done
	qprnic-barrier
	wait $!
else
	qprnic-barrier
	ucmatose -s "$QPRNIC_PEER"
fi
