/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Our own copy of a work request's scatter/gather list. */
#ifndef QPRNIC_CORE_SGL_H
#define QPRNIC_CORE_SGL_H

#include "core/mr.h"

struct sgl {
	uint64_t length;
	uint32_t count;
	struct qprnic_sge sge[QPRNIC_MAX_SGES];
};

/* @count is at most QPRNIC_MAX_SGES. */
void sgl_load(struct sgl *sgl, const void *guest_sges, uint32_t count);

/* Each of the next two sets @cause if it fails. */

/* Checks a part of the list's bytes, and adds it to @pieces unless they are NULL. */
bool sgl_map(const struct sgl *sgl, struct key_user user, uint64_t offset, uint64_t length,
	     struct pieces *pieces, struct cause *cause);

/* Places the fragment at @offset, but only if the remaining bytes have a place as well. */
bool sgl_place(const struct sgl *sgl, struct key_user user, uint64_t offset,
	       const struct fragment *fragment, struct cause *cause);

#endif
