/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Why a key was refused. The checks in mr.c only give a verdict, so that they stay quick. */
#ifndef QPRNIC_CORE_KEY_CAUSES_H
#define QPRNIC_CORE_KEY_CAUSES_H

#include "core/mr.h"

/* Call each straight after key_map() or key_may_invalidate() has refused the same arguments. */
struct cause key_map_cause(enum key_verdict verdict, struct key_user user, uint32_t key,
			   uint64_t addr, uint64_t length) __attribute__((cold));
struct cause key_invalidate_cause(struct key_user user, uint32_t key);

/* As "LOCAL_WRITE|REMOTE_READ", in the verbs API's words. */
struct phrase phrase_access(uint32_t access);

#endif
