// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "doorbell.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include "../../../include/uapi/qprnic-abi.h"

int try_ring(struct ibv_context *context, uint32_t value)
{
	uint64_t room[8] = {};
	struct ib_uverbs_ioctl_hdr *header = (void *)room;

	header->length = sizeof(*header) + sizeof(*header->attrs);
	header->object_id = UVERBS_OBJECT_DEVICE;
	header->method_id = QPRNIC_METHOD_RING_DOORBELL;
	header->num_attrs = 1;
	header->attrs[0] = (struct ib_uverbs_attr){ .attr_id = QPRNIC_ATTR_RING_DOORBELL_VALUE,
						    .len = sizeof(value),
						    .data = value };
	return ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, header) ? errno : 0;
}
