#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
export UCX_TLS=rc_v,ud_v UCX_MODULES=^mlx5
qprnic-pair env/bin/ucx_perftest -t tag_bw -s 65536 -n 200 -w 10
