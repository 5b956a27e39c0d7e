// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Protection domains, and the parent domains through which a program places our rings. */
#include <stdlib.h>

#include "provider.h"

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	struct qprnic_pd *pd = calloc(1, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp resp;
	struct ibv_alloc_pd cmd;
	int error;

	if (!pd)
		return NULL;
	error = ibv_cmd_alloc_pd(context, &pd->verbs, &cmd, sizeof(cmd), &resp, sizeof(resp));
	if (!error)
		return &pd->verbs;
	free(pd);
	return fail_with(qprnic_kernel_said(error, "alloc_pd"));
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	uint32_t known =
		IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
	bool has_allocators = attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
	struct qprnic_pd *parent;

	if (!check_comp_mask(attr->comp_mask, known))
		return fail_with(EOPNOTSUPP);
	/* There are no thread domains, so that one is not ours. */
	if (!attr->pd || attr->td || (has_allocators && (!attr->alloc || !attr->free)))
		return fail_with(EINVAL);
	parent = calloc(1, sizeof(*parent));
	if (!parent)
		return NULL;
	ibv_initialize_parent_domain(&parent->verbs, attr->pd);
	parent->protection_domain = to_pd(attr->pd);
	parent->protection_domain->users++;
	if (has_allocators) {
		parent->alloc = attr->alloc;
		parent->free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		parent->allocator_context = attr->pd_context;
	return &parent->verbs;
}

static int dealloc_pd(struct ibv_pd *verbs)
{
	struct qprnic_pd *pd = to_pd(verbs);
	int error = 0;

	if (pd->users)
		return set_errno(qprnic_explain_destroy(EBUSY, "dealloc_pd",
							"it still has a queue or a parent domain"));
	if (pd->protection_domain)
		pd->protection_domain->users--;
	else
		error = qprnic_explain_destroy(ibv_cmd_dealloc_pd(verbs), "dealloc_pd",
					       "it still has an MR, a window or an AH");
	if (!error)
		free(pd);
	return error;
}

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	struct qprnic_pd *pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->verbs = (struct ibv_pd){ .context = context, .handle = handle };
	return &pd->verbs;
}

static void unimport_pd(struct ibv_pd *pd)
{
	free(to_pd(pd));
}

const struct verbs_context_ops qprnic_pd_ops = {
	.alloc_pd = alloc_pd,
	.alloc_parent_domain = alloc_parent_domain,
	.dealloc_pd = dealloc_pd,
	.import_pd = import_pd,
	.unimport_pd = unimport_pd,
};
