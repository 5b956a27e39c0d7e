#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Usage: containers.sh podman|docker FOLDER, which holds rdma-bookworm.tar and rdma-testing.tar
set -eu
engine=$1 folder=$2

if [ "$QPRNIC_GUEST" = 1 ]; then
	image=rdma-bookworm user=1001
	set -- rping -s -V -C 100 -S 65000
else
	image=rdma-testing user=1002
	set -- rping -c -V -C 100 -S 65000 -a
fi
"$engine" load --quiet --input "$folder/$image.tar"
qprnic-barrier
qprnic-pair "$engine" run --rm --device qprnic.local/card=all --network host --user $user \
	$image "$@"
