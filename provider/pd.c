// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Protection, thread and XRC domains, and parent domains, whose allocators provide the rings. */
#include <fcntl.h>
#include <stdlib.h>

#include "provider.h"

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	struct qprnic_pd *pd = calloc(1, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp resp = {};
	struct ibv_alloc_pd cmd;
	int error;

	if (!pd)
		return NULL;
	error = ibv_cmd_alloc_pd(context, &pd->verbs, &cmd, sizeof(cmd), &resp, sizeof(resp));
	if (!error)
		return &pd->verbs;
	free(pd);
	return fail_with(qprnic_explain_create(error, "alloc_pd"));
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	uint32_t known =
		IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
	bool has_allocators = attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
	struct qprnic_pd *parent;

	if (!check_comp_mask(attr->comp_mask, known))
		return fail_with(qprnic_refuse(
			EOPNOTSUPP, QPRNIC_REASON_NOT_SUPPORTED, "alloc_parent_domain",
			"comp_mask is %#x, and the card takes allocators and a pd_context",
			attr->comp_mask));
	if (!attr->pd || (has_allocators && (!attr->alloc || !attr->free)))
		return fail_with(
			qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "alloc_parent_domain",
				      "it needs a pd, and with ALLOCATORS both alloc and free"));
	parent = calloc(1, sizeof(*parent));
	if (!parent)
		return NULL;
	ibv_initialize_parent_domain(&parent->verbs, attr->pd);
	parent->protection_domain = to_pd(attr->pd);
	parent->protection_domain->users++;
	if (attr->td) {
		parent->thread_domain = container_of(attr->td, struct qprnic_td, verbs);
		parent->thread_domain->users++;
	}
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
	if (pd->thread_domain)
		pd->thread_domain->users--;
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

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct qprnic_td *td;

	if (attr->comp_mask)
		return fail_with(qprnic_refuse_comp_mask("alloc_td", attr->comp_mask));
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->verbs.context = context;
	return &td->verbs;
}

static int dealloc_td(struct ibv_td *verbs)
{
	struct qprnic_td *td = container_of(verbs, struct qprnic_td, verbs);

	if (td->users)
		return set_errno(qprnic_explain_destroy(EBUSY, "dealloc_td",
							"a parent domain still has it"));
	free(td);
	return 0;
}

static int explain_xrcd(int error, const struct ibv_xrcd_init_attr *attr)
{
	const char *verb = "open_xrcd";

	if (attr->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS))
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "comp_mask is %#x, and must be FD and OFLAGS",
				     attr->comp_mask);
	if (error == EBADF)
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb, "fd %d is not open",
				     attr->fd);
	if (error == EAGAIN && attr->fd != -1 && !(attr->oflags & O_CREAT))
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "the file of fd %d has no domain, and oflags lacks O_CREAT",
				     attr->fd);
	if (error == EINVAL && (attr->oflags & O_EXCL))
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "the file of fd %d has a domain, and oflags has O_EXCL",
				     attr->fd);
	return qprnic_explain_create(error, verb);
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct verbs_xrcd *xrcd = calloc(1, sizeof(*xrcd));
	struct ib_uverbs_open_xrcd_resp resp = {};
	struct ibv_open_xrcd cmd = {};
	int error;

	if (!xrcd)
		return NULL;
	error = ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, &cmd, sizeof(cmd), &resp,
				  sizeof(resp));
	if (!error)
		return &xrcd->xrcd;
	free(xrcd);
	return fail_with(explain_xrcd(error, attr));
}

static int close_xrcd(struct ibv_xrcd *verbs)
{
	struct verbs_xrcd *xrcd = container_of(verbs, struct verbs_xrcd, xrcd);
	int error = qprnic_explain_destroy(ibv_cmd_close_xrcd(xrcd), "close_xrcd",
					   "it still has a QP or an SRQ");

	if (!error)
		free(xrcd);
	return error;
}

const struct verbs_context_ops qprnic_pd_ops = {
	.alloc_pd = alloc_pd,
	.alloc_parent_domain = alloc_parent_domain,
	.dealloc_pd = dealloc_pd,
	.import_pd = import_pd,
	.unimport_pd = unimport_pd,
	.alloc_td = alloc_td,
	.dealloc_td = dealloc_td,
	.open_xrcd = open_xrcd,
	.close_xrcd = close_xrcd,
};
