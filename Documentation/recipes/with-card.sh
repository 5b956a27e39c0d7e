#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu

if [ $# -lt 3 ]; then
	echo "Usage: $0 roce|iwarp RAM QEMU [OPTION]..." >&2
	exit 2
fi
protocol=$1 ram=$2
shift 2

folder=$(mktemp -d)
mkfifo "$folder/stdout"
qprnicd --adapter "socket=$folder/card,protocol=$protocol" \
	--control "${QPRNIC_CONTROL:-$folder/control}" >"$folder/stdout" &
trap 'kill $! 2>/dev/null || :; wait; rm -r "$folder"' EXIT
trap 'exit 1' INT TERM HUP
timeout 30 grep -q 'qprnicd: ready' "$folder/stdout"

"$@" -m "$ram" \
	-object "memory-backend-memfd,id=ram,size=$ram,share=on" \
	-machine memory-backend=ram \
	-device '{"driver":"vfio-user-pci","x-msg-timeout":3600000,
		"socket":{"type":"unix","path":"'"$folder"'/card"}}'
