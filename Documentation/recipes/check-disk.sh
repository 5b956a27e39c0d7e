#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Usage: check-disk.sh DEVICE|FILE
set -eu
# shellcheck disable=SC2016
timeout 30 sh -c 'until dd if="$0" count=0 2>/dev/null; do sleep 0.1; done' "$1"
seq 5000000 | head -c 32M >/tmp/data
dd if=/tmp/data of="$1" bs=1M oflag=direct status=none
dd if="$1" bs=1M iflag=direct status=none | cmp - /tmp/data
cksum </tmp/data
