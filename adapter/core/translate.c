// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "core/translate.h"

/* What key_map() was asked for. */
struct range {
	uint32_t key;
	uint64_t addr;
	uint64_t length;
};

/* Of the range, @mapped bytes have their pieces. */
static struct result __attribute__((cold, noinline)) not_mapped(struct key_user user,
								enum key_verdict verdict,
								struct range range, uint64_t mapped,
								uint64_t ahead)
{
	if (verdict == KEY_ABSENT)
		return paging_wait(user.qp, key_page_fault(user, range.key, range.addr + mapped,
							   range.length - mapped + ahead));
	return key_refused(verdict, qp_observe(user.qp, WHY_KEY_REFUSED,
					       { verdict, range.key, range.addr, range.length },
					       .user = &user));
}

/* @before is the length that @pieces have already. */
static always_inline struct result map(struct key_user user, struct range range, uint64_t ahead,
				       struct pieces *pieces, uint64_t before)
{
	const struct nic *nic = user.qp->nic;
	const struct mr *mr = table_get(&nic->mrs, key_index(range.key));
	enum key_verdict verdict;

	/* A small write comes here three times, and nearly always with such a key. */
	if (mr && mr->key == range.key && mr->ordinary && mr->pd == user.pd &&
	    !(user.access & ~mr->access) && mr_covers(mr, range.addr, range.length))
		verdict = pieces ? mr_map(nic, mr, range.addr, range.length, pieces) : KEY_OK;
	else
		verdict = key_map(user, range.key, range.addr, range.length, pieces);
	if (!verdict)
		return done();
	return not_mapped(user, verdict, range, pieces ? pieces->length - before : 0, ahead);
}

struct result translate(struct key_user user, uint32_t key, uint64_t addr, uint64_t length,
			struct pieces *pieces)
{
	return map(user, (struct range){ key, addr, length }, 0, pieces, 0);
}

struct result translate_remote(struct key_user user, uint32_t key, uint64_t addr, uint64_t length,
			       uint32_t ahead, struct pieces *pieces)
{
	if (length && !(user.qp->access & user.access))
		return key_refused(KEY_QP_NO_RIGHT, qp_observe(user.qp, WHY_QP_ACCESS,
							       { user.qp->access, user.access }));
	return map(user, (struct range){ key, addr, length }, ahead, pieces, 0);
}

static struct result __attribute__((noinline)) map_sges(struct key_user user, const struct sgl *sgl,
							uint64_t offset, uint64_t length,
							struct pieces *pieces)
{
	uint64_t mapped = 0;

	for (uint32_t i = 0; mapped < length && i < sgl->count; i++) {
		const struct qprnic_sge *sge = &sgl->sge[i];
		struct result result;
		uint64_t run;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		run = MIN(length - mapped, sge->length - offset);
		result = map(user, (struct range){ sge->key, sge->addr + offset, run },
			     sge->length - offset - run, pieces, mapped);
		if (result.outcome)
			return result;
		mapped += run;
		offset = 0;
	}
	if (mapped < length)
		return failed(QPRNIC_WC_LOCAL_PROTECTION, qp_observe(user.qp, WHY_SGES_SHRUNK));
	return done();
}

struct result translate_sgl(struct key_user user, const struct sgl *sgl, uint64_t offset,
			    uint64_t length, struct pieces *pieces)
{
	const struct qprnic_sge *sge = sgl->sge;

	/* Most ranges lie in the first SGE, and need no loop. */
	if (!sgl->count || offset + length > sge->length)
		return map_sges(user, sgl, offset, length, pieces);
	return map(user, (struct range){ sge->key, sge->addr + offset, length },
		   sge->length - offset - length, pieces, 0);
}

static struct result check_placed(struct key_user user, const struct fragment *fragment)
{
	if (pieces_are_lost(fragment->data))
		return key_refused(KEY_OUT_OF_BOUNDS, qp_observe(user.qp, WHY_PAYLOAD_LOST));
	return done();
}

struct result place_remote(struct key_user user, uint32_t key, uint64_t addr, uint32_t ahead,
			   const struct fragment *fragment)
{
	uint64_t start = addr - fragment_lead(fragment);
	struct result result = done();
	struct pieces target;

	pieces_clear(&target);
	if (fragment->remaining)
		result = translate_remote(user, key, start,
					  fragment_span(fragment) + fragment->remaining, 0, NULL);
	if (!result.outcome)
		result =
			translate_remote(user, key, start, fragment_span(fragment), ahead, &target);
	if (result.outcome)
		return result;
	if (!ask_strict(user.qp, places_write, key, &target, fragment))
		pieces_place(&target, fragment);
	return check_placed(user, fragment);
}

struct result place_in_sgl(struct key_user user, const struct sgl *sgl, uint64_t offset,
			   const struct fragment *fragment)
{
	struct result result;
	struct pieces target;

	pieces_clear(&target);
	result = translate_sgl(user, sgl, offset - fragment_lead(fragment), fragment_span(fragment),
			       &target);
	if (!result.outcome && fragment->remaining)
		result = translate_sgl(user, sgl, offset + fragment->data->length,
				       fragment->remaining, NULL);
	if (result.outcome)
		return result;
	pieces_place(&target, fragment);
	return check_placed(user, fragment);
}

struct result check_invalidation(struct key_user user, uint32_t key)
{
	enum key_verdict verdict = key_may_invalidate(user, key);

	if (!verdict)
		return done();
	return bad_key_request(
		qp_observe(user.qp, WHY_INVALIDATION_REFUSED, { verdict, key }, .user = &user));
}
