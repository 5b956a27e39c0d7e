// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "support/pager.h"

static void enter_page(struct side *side, const struct qprnic_page_fault *fault)
{
	uint64_t page = fault->offset / PAGE;

	/* A fuzzer may have made other MRs, or changed this one. */
	if (fault->key != DATA_KEY || page >= 1 << QPRNIC_LEAF_SHIFT)
		return;
	side->leaf[page] |= (side->data - side->guest.memory + page * PAGE) | QPRNIC_PAGE_PRESENT |
			    (fault->flags & QPRNIC_PAGE_FAULT_WRITE ? QPRNIC_PAGE_WRITABLE : 0);
}

unsigned int pager_answer(struct side *side, enum qprnic_page_fault_result result)
{
	struct qprnic_ring *eq = &side->guest.eq.host;
	unsigned int faults = 0;

	for (uint32_t ready = qprnic_ring_ready(eq); ready; ready--) {
		struct qprnic_event event =
			*(struct qprnic_event *)qprnic_ring_entry(eq, eq->index++);

		guest_submit(&side->guest, &side->guest.eq, QPRNIC_DRIVER_DOORBELL_PAGE,
			     qprnic_doorbell(QPRNIC_DOORBELL_EQ, 0));
		if (event.type != QPRNIC_EVENT_PAGE_FAULT)
			continue;
		if (!result)
			enter_page(side, &event.page_fault);
		guest_try(&side->guest,
			  &(struct qprnic_cmd){ .opcode = QPRNIC_CMD_RESUME_QP,
						.id = event.id,
						.resume_qp = { event.page_fault.token, result } });
		faults++;
	}
	return faults;
}

void pager_evict(struct side *side, uint32_t page)
{
	side->leaf[page] = 0;
	function_read(&side->guest.function, QPRNIC_REG_INVALIDATE);
}
