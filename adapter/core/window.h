/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Binding memory windows. */
#ifndef QPRNIC_CORE_WINDOW_H
#define QPRNIC_CORE_WINDOW_H

#include "core/mr.h"

/* @key names the window, and becomes its key. */
struct result window_bind(struct key_user user, uint32_t key, const struct qprnic_wqe_bind *bind);

#endif
