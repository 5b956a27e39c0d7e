// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Address handles and multicast groups, which only RoCE has. */
#include <stdlib.h>

#include "provider.h"

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct {
		struct ib_uverbs_create_ah_resp verbs;
		struct qprnic_create_ah_resp driver;
	} resp = {};
	struct qprnic_ah *ah = calloc(1, sizeof(*ah));
	int error;

	if (!ah)
		return NULL;
	error = ibv_cmd_create_ah(pd, &ah->verbs, attr, &resp.verbs, sizeof(resp));
	memcpy(&ah->address, resp.driver.address, sizeof(ah->address));
	if (!error)
		return &ah->verbs;
	free(ah);
	return fail_with(qprnic_explain_address(error, "create_ah", pd->context, attr));
}

static int destroy_ah(struct ibv_ah *ah)
{
	int error = ibv_cmd_destroy_ah(ah);

	if (!error)
		free(to_ah(ah));
	return error;
}

const struct verbs_context_ops qprnic_ah_ops = {
	.create_ah = create_ah,
	.destroy_ah = destroy_ah,
	.attach_mcast = ibv_cmd_attach_mcast,
	.detach_mcast = ibv_cmd_detach_mcast,
};
