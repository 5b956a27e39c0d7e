#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Usage: image.sh IMAGE [OPTION]..., in a folder that holds hello.c
set -eu
lab=${0%/*}/../../tools/qprnic-lab

"$lab" exec --share . --root "$1" -- gcc -o hello hello.c -lrdmacm -libverbs
"$lab" run --guests 2 --share . --root "$@" -- qprnic-pair ./hello
