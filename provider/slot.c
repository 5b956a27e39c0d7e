// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The doorbell page of a card in the software slot, which is reached through the driver. These
 * calls fail only once the device is gone, and then do what a page of a vanished card would.
 */
#include <infiniband/cmd_ioctl.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "provider.h"

void qprnic_slot_ring_doorbell(struct qprnic_context *context, uint32_t value)
{
	DECLARE_COMMAND_BUFFER(attrs, UVERBS_OBJECT_DEVICE, QPRNIC_METHOD_RING_DOORBELL, 1);

	fill_attr_in_uint32(attrs, QPRNIC_ATTR_RING_DOORBELL_VALUE, value);
	execute_ioctl(&context->verbs.context, attrs);
}

uint64_t qprnic_slot_read_clock(struct qprnic_context *context)
{
	DECLARE_COMMAND_BUFFER(attrs, UVERBS_OBJECT_DEVICE, QPRNIC_METHOD_READ_CLOCK, 1);
	uint64_t clock = UINT64_MAX;

	fill_attr_out_ptr(attrs, QPRNIC_ATTR_READ_CLOCK_VALUE, &clock);
	execute_ioctl(&context->verbs.context, attrs);
	return clock;
}
