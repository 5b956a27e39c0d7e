#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
for service in rc uc ud srq; do
	qprnic-pair "ibv_${service}_pingpong" --gid-idx 1 --size 2048 --iters 1000 --events --chk
done
qprnic-pair ib_atomic_bw -F --iters 1000
