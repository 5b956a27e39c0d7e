#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Usage: module.sh KERNEL, in an empty folder
set -eu
lab=${0%/*}/../../tools/qprnic-lab

echo 'obj-m := mine.o' >Kbuild
cat >mine.c <<'END'
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static int add(struct ib_device *device)
{
	pr_info("mine: %s has %d vectors\n", device->name, device->num_comp_vectors);
	return 0;
}

static struct ib_client client = { .name = "mine", .add = add };

module_driver(client, ib_register_client, ib_unregister_client);
MODULE_DESCRIPTION("An RDMA client");
MODULE_LICENSE("GPL");
END
# shellcheck disable=SC2016
"$lab" exec --kernel "$1" --share . -- \
	sh -c 'make -s -C "$QPRNIC_KERNEL_BUILD" M="$PWD" CONFIG_DEBUG_INFO_BTF_MODULES='
"$lab" run --kernel "$1" --share . -- sh -c 'insmod mine.ko && dmesg | grep mine:'
