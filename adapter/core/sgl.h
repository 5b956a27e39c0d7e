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
static inline void sgl_load(struct sgl *sgl, const void *guest_sges, uint32_t count)
{
	memcpy(sgl->sge, guest_sges, count * sizeof(sgl->sge[0]));
	sgl->count = count;
	sgl->length = 0;
	for (uint32_t i = 0; i < count; i++)
		sgl->length += sgl->sge[i].length;
}

#endif
