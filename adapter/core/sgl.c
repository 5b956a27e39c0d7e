// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/sgl.h"

#include "base/util.h"
#include "core/key_causes.h"

void sgl_load(struct sgl *sgl, const void *guest_sges, uint32_t count)
{
	memcpy(sgl->sge, guest_sges, count * sizeof(sgl->sge[0]));
	sgl->count = count;
	sgl->length = 0;
	for (uint32_t i = 0; i < count; i++)
		sgl->length += sgl->sge[i].length;
}

bool sgl_map(const struct sgl *sgl, struct key_user user, uint64_t offset, uint64_t length,
	     struct pieces *pieces, struct cause *cause)
{
	for (uint32_t i = 0; length && i < sgl->count; i++) {
		const struct qprnic_sge *sge = &sgl->sge[i];
		enum key_verdict verdict;
		uint64_t run;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		run = MIN(length, sge->length - offset);
		verdict = key_map(user, sge->key, sge->addr + offset, run, pieces);
		if (verdict == KEY_ABSENT)
			user.nic->miss.length += sge->length - offset - run;
		if (verdict) {
			*cause = key_map_cause(verdict, user, sge->key, sge->addr + offset, run);
			return false;
		}
		length -= run;
		offset = 0;
	}
	if (length)
		*cause = cause_new(QPRNIC_REASON_BAD_WQE, "its SGEs have shrunk since it began");
	return length == 0;
}

bool sgl_place(const struct sgl *sgl, struct key_user user, uint64_t offset,
	       const struct fragment *fragment, struct cause *cause)
{
	struct pieces target;

	pieces_clear(&target);
	if (!sgl_map(sgl, user, offset - fragment_lead(fragment), fragment_span(fragment), &target,
		     cause) ||
	    (fragment->remaining && !sgl_map(sgl, user, offset + fragment->data->length,
					     fragment->remaining, NULL, cause)))
		return false;
	pieces_place(&target, fragment);
	return true;
}
