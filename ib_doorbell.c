// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A context's doorbell page on a card in the software slot, where nothing could trap a store. */
#include "ib_verbs.h"

#define UVERBS_MODULE_NAME qprnic
#include <rdma/uverbs_named_ioctl.h>

struct doorbell_page {
	struct qprnic_slot_io *slot;
	struct qprnic_slot_client *client;
	u32 offset;
};

static int find_page(struct uverbs_attr_bundle *attrs, struct doorbell_page *page)
{
	struct ib_ucontext *ibcontext = ib_uverbs_get_ucontext(attrs);

	if (IS_ERR(ibcontext))
		return PTR_ERR(ibcontext);
	page->slot = to_qprnic(ibcontext->device)->hw.slot;
	page->client = &to_qprnic_ucontext(ibcontext)->slot_client;
	page->offset = to_qprnic_ucontext(ibcontext)->doorbell->host_page * PAGE_SIZE;
	return page->slot ? 0 : -EOPNOTSUPP;
}

static int UVERBS_HANDLER(QPRNIC_METHOD_RING_DOORBELL)(struct uverbs_attr_bundle *attrs)
{
	struct doorbell_page page;
	u32 value;
	int err;

	err = find_page(attrs, &page) ?:
	      uverbs_copy_from(&value, attrs, QPRNIC_ATTR_RING_DOORBELL_VALUE);
	if (!err)
		page.slot->ring(page.slot, page.client, QPRNIC_BAR_DOORBELLS, page.offset, value);
	return err;
}

static int UVERBS_HANDLER(QPRNIC_METHOD_READ_CLOCK)(struct uverbs_attr_bundle *attrs)
{
	struct doorbell_page page;
	int err = find_page(attrs, &page);
	u64 clock;

	if (err)
		return err;
	clock = page.slot->read(page.slot, page.client, QPRNIC_BAR_DOORBELLS,
				page.offset + QPRNIC_DOORBELL_CLOCK, sizeof(clock));
	return uverbs_copy_to(attrs, QPRNIC_ATTR_READ_CLOCK_VALUE, &clock, sizeof(clock));
}

DECLARE_UVERBS_NAMED_METHOD(QPRNIC_METHOD_RING_DOORBELL,
			    UVERBS_ATTR_PTR_IN(QPRNIC_ATTR_RING_DOORBELL_VALUE,
					       UVERBS_ATTR_TYPE(u32), UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(QPRNIC_METHOD_READ_CLOCK,
			    UVERBS_ATTR_PTR_OUT(QPRNIC_ATTR_READ_CLOCK_VALUE, UVERBS_ATTR_TYPE(u64),
						UA_MANDATORY));

ADD_UVERBS_METHODS(qprnic_doorbell_methods, UVERBS_OBJECT_DEVICE,
		   &UVERBS_METHOD(QPRNIC_METHOD_RING_DOORBELL),
		   &UVERBS_METHOD(QPRNIC_METHOD_READ_CLOCK));

const struct uapi_definition qprnic_doorbell_uapi[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &qprnic_doorbell_methods),
	{}
};
