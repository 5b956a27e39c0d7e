// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Memory regions and windows. */
#include <stdlib.h>

#include "provider.h"

/* A driver without the feature may take the flag, and ignore it. */
static bool supports_access(struct ibv_context *context, int access)
{
	return !(access & IBV_ACCESS_ZERO_BASED) ||
	       has_feature(context, QPRNIC_CONTEXT_ZERO_BASED_MR);
}

/* The RDMA core checks the flags before the driver sees them. */
static int explain_registration(int error, const char *what, struct ibv_context *context,
				int access)
{
	if (error == EINVAL && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return qprnic_refuse(error, QPRNIC_REASON_MR_ACCESS, what,
				     "REMOTE_WRITE and REMOTE_ATOMIC each need LOCAL_WRITE");
	if (error && (access & IBV_ACCESS_ON_DEMAND) &&
	    !has_feature(context, QPRNIC_CONTEXT_ON_DEMAND))
		return qprnic_refuse(
			error, QPRNIC_REASON_NOT_SUPPORTED, what,
			"on-demand paging needs RoCE, and a kernel with INFINIBAND_ON_DEMAND_PAGING");
	return qprnic_kernel_said(error, what);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     int access)
{
	struct ib_uverbs_reg_mr_resp resp;
	struct ibv_reg_mr cmd;
	struct verbs_mr *mr;
	int error;

	if (!supports_access(pd->context, access))
		return fail_with(EOPNOTSUPP);
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;
	error = ibv_cmd_reg_mr(pd, addr, length, iova, access, mr, &cmd, sizeof(cmd), &resp,
			       sizeof(resp));
	if (!error)
		return &mr->ibv_mr;
	free(mr);
	return fail_with(explain_registration(error, "reg_mr", pd->context, access));
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int error;

	if (!mr)
		return NULL;
	error = cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr);
	if (!error)
		return &mr->ibv_mr;
	free(mr);
	return fail_with(explain_registration(error, "reg_dmabuf_mr", pd->context, access));
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *sges, uint32_t count)
{
	return qprnic_kernel_said(ibv_cmd_advise_mr(pd, advice, flags, sges, count), "advise_mr");
}

static int rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		    int access)
{
	struct ib_uverbs_rereg_mr_resp resp;
	struct ibv_rereg_mr cmd;

	if ((flags & IBV_REREG_MR_CHANGE_ACCESS) && !supports_access(mr->ibv_mr.context, access))
		return set_errno(EOPNOTSUPP);
	return explain_registration(
		ibv_cmd_rereg_mr(mr, flags, addr, length, (uintptr_t)addr, access, pd, &cmd,
				 sizeof(cmd), &resp, sizeof(resp)),
		"rereg_mr", mr->ibv_mr.context, flags & IBV_REREG_MR_CHANGE_ACCESS ? access : 0);
}

static int dereg_mr(struct verbs_mr *mr)
{
	int error = qprnic_kernel_said(ibv_cmd_dereg_mr(mr), "dereg_mr");

	if (!error)
		free(mr);
	return error;
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int error;

	if (!mr)
		return NULL;
	error = ibv_cmd_query_mr(pd, mr, handle);
	if (!error)
		return &mr->ibv_mr;
	free(mr);
	return fail_with(error);
}

static void unimport_mr(struct ibv_mr *mr)
{
	free(verbs_get_mr(mr));
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = calloc(1, sizeof(*mw));
	struct ib_uverbs_alloc_mw_resp resp;
	struct ibv_alloc_mw cmd;
	int error;

	if (!mw)
		return NULL;
	error = ibv_cmd_alloc_mw(pd, type, mw, &cmd, sizeof(cmd), &resp, sizeof(resp));
	if (!error)
		return mw;
	free(mw);
	return fail_with(qprnic_kernel_said(error, "alloc_mw"));
}

static int dealloc_mw(struct ibv_mw *mw)
{
	int error = ibv_cmd_dealloc_mw(mw);

	if (!error)
		free(mw);
	return error;
}

const struct verbs_context_ops qprnic_memory_ops = {
	.reg_mr = reg_mr,
	.reg_dmabuf_mr = reg_dmabuf_mr,
	.advise_mr = advise_mr,
	.rereg_mr = rereg_mr,
	.dereg_mr = dereg_mr,
	.import_mr = import_mr,
	.unimport_mr = unimport_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
};
