// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Address handles and multicast groups, which only RoCE has. */
#include <stdlib.h>

#include "provider.h"

static int require_roce(const struct ibv_context *context, const char *verb)
{
	if (is_roce(context))
		return 0;
	return qprnic_refuse(EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, verb,
			     "iWARP has no datagrams, so no address handles and no multicast");
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct {
		struct ib_uverbs_create_ah_resp verbs;
		struct qprnic_create_ah_resp driver;
	} resp = {};
	struct address_use use = { pd->context, attr, "create_ah", "", true };
	int error = require_roce(pd->context, "create_ah");
	struct qprnic_ah *ah;

	if (error)
		return fail_with(error);
	ah = calloc(1, sizeof(*ah));
	if (!ah)
		return NULL;
	error = ibv_cmd_create_ah(pd, &ah->verbs, attr, &resp.verbs, sizeof(resp));
	memcpy(&ah->address, resp.driver.address, sizeof(ah->address));
	if (!error)
		return &ah->verbs;
	free(ah);
	if (error == EIO || error == EAGAIN || !qprnic_explain_address(error, &use))
		qprnic_explain_create(error, "create_ah");
	return fail_with(error);
}

static int destroy_ah(struct ibv_ah *ah)
{
	int error = qprnic_explain_error(ibv_cmd_destroy_ah(ah), "destroy_ah");

	if (!error)
		free(to_ah(ah));
	return error;
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	const char *verb = "attach_mcast";
	int error;

	if (require_roce(qp->context, verb))
		return set_errno(EOPNOTSUPP);
	error = ibv_cmd_attach_mcast(qp, gid, lid);
	if (error == EINVAL && qp->qp_type != IBV_QPT_UD)
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "QP %u cannot join a group; only one of the type UD can",
				     qp->qp_num);
	if (error == EINVAL && !qprnic_is_multicast(gid))
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "gid %s is no multicast address", qprnic_gid_text(gid).text);
	return qprnic_explain_error(error, verb);
}

static int detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	const char *verb = "detach_mcast";
	int error;

	if (require_roce(qp->context, verb))
		return set_errno(EOPNOTSUPP);
	error = ibv_cmd_detach_mcast(qp, gid, lid);
	if (error == EINVAL)
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "QP %u is not attached to the gid %s with the lid %u",
				     qp->qp_num, qprnic_gid_text(gid).text, lid);
	return qprnic_explain_error(error, verb);
}

const struct verbs_context_ops qprnic_ah_ops = {
	.create_ah = create_ah,
	.destroy_ah = destroy_ah,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
};
