// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/module.h>

MODULE_DESCRIPTION("KUnit tests of the qprnic driver");
MODULE_LICENSE("Dual BSD/GPL");
/* MODULE_IMPORT_NS() takes a bare word until Linux 6.12, and a string after it. */
MODULE_INFO(import_ns, "EXPORTED_FOR_KUNIT_TESTING");
