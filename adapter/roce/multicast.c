// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Which QPs belong to which multicast groups. */
#include "roce/transport.h"

static struct membership *find(struct roce *roce, const struct qp *qp, const uint8_t *group)
{
	for (uint32_t i = 0; i < roce->membership_count; i++) {
		struct membership *membership = &roce->memberships[i];

		if (membership->qp == qp &&
		    (!group || memcmp(&membership->group, group, sizeof(membership->group)) == 0))
			return membership;
	}
	return NULL;
}

static void drop(struct roce *roce, struct membership *membership)
{
	*membership = roce->memberships[--roce->membership_count];
}

enum qprnic_cmd_status group_join(struct nic *nic, const struct qprnic_cmd *cmd)
{
	struct membership wanted = { .qp = table_get(&nic->qps, cmd->id) };
	struct roce *roce = nic_roce(nic);

	memcpy(&wanted.group, cmd->gid.gid, sizeof(wanted.group));
	if (!wanted.qp)
		return QPRNIC_CMD_NOT_FOUND;
	if (wanted.qp->type != QPRNIC_QP_UD || !gid_is_group(&wanted.group))
		return QPRNIC_CMD_BAD_PARAMETER;
	if (find(roce, wanted.qp, cmd->gid.gid))
		return QPRNIC_CMD_OK;
	if (roce->membership_count == QPRNIC_MAX_MEMBERSHIPS)
		return QPRNIC_CMD_NO_RESOURCES;
	roce->memberships[roce->membership_count++] = wanted;
	return QPRNIC_CMD_OK;
}

enum qprnic_cmd_status group_leave(struct nic *nic, const struct qprnic_cmd *cmd)
{
	struct membership *membership =
		find(nic_roce(nic), table_get(&nic->qps, cmd->id), cmd->gid.gid);

	if (!membership)
		return QPRNIC_CMD_NOT_FOUND;
	drop(nic_roce(nic), membership);
	return QPRNIC_CMD_OK;
}

void group_leave_all(struct qp *qp)
{
	struct roce *roce = nic_roce(qp->nic);
	struct membership *membership;

	while (qp->type == QPRNIC_QP_UD && (membership = find(roce, qp, NULL)))
		drop(roce, membership);
}
