#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Usage: image.sh IMAGE [OPTION]..., in a folder that holds hello.c
set -eu
"${0%/*}/../../tools/qprnic-lab" run --guests 2 --share . --root "$@" -- \
	sh -c 'gcc -o /tmp/hello hello.c -lrdmacm -libverbs && qprnic-pair /tmp/hello'
