#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
qprnic-pair fi_pingpong -c -I 50 -S 65536 -e msg -p verbs
qprnic-pair fi_pingpong -c -I 50 -S 65536 -e rdm -p 'verbs;ofi_rxm'
