// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Memory regions and windows. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "provider.h"

#define DMABUF_ACCESS                                                                \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_RELAXED_ORDERING)
#define KNOWN_ACCESS ((2 * IBV_ACCESS_FLUSH_PERSISTENT - 1) | IBV_ACCESS_OPTIONAL_RANGE)

/* The RDMA core checks the flags before the driver sees them. */
int qprnic_explain_access(int error, const char *verb, struct ibv_context *context,
			  unsigned int access)
{
	if (error == EINVAL && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return qprnic_refuse(error, QPRNIC_REASON_MR_ACCESS, verb,
				     "REMOTE_WRITE and REMOTE_ATOMIC each need LOCAL_WRITE");
	if (error == EINVAL && (access & ~KNOWN_ACCESS))
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "access has %#x, which is no flag", access & ~KNOWN_ACCESS);
	if (error != EINVAL && error != EOPNOTSUPP)
		return 0;
	if ((access & IBV_ACCESS_ON_DEMAND) && !has_feature(context, QPRNIC_CONTEXT_ON_DEMAND))
		return qprnic_refuse(
			error, QPRNIC_REASON_NOT_SUPPORTED, verb,
			"on-demand paging needs RoCE, and a kernel with INFINIBAND_ON_DEMAND_PAGING");
	if (access & IBV_ACCESS_FLUSH_PERSISTENT)
		return qprnic_refuse(error, QPRNIC_REASON_NOT_SUPPORTED, verb,
				     "access has FLUSH_PERSISTENT, and the card has no such flush");
	if ((access & IBV_ACCESS_FLUSH_GLOBAL) && !is_roce(context))
		return qprnic_refuse(error, QPRNIC_REASON_NOT_SUPPORTED, verb,
				     "access has FLUSH_GLOBAL, and iWARP has no flush");
	return 0;
}

/* Returns @error if it has explained it, and otherwise zero. @name is that of @start. */
static int explain_iova(int error, const char *verb, uint64_t iova, const char *name,
			uint64_t start)
{
	if (error != EINVAL || (iova ^ start) % getpagesize() == 0)
		return 0;
	return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
			     "iova %#" PRIx64 " and %s %#" PRIx64 " must be as far into a page",
			     iova, name, start);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			     int access)
{
	struct ib_uverbs_reg_mr_resp resp = {};
	struct ibv_reg_mr cmd;
	struct verbs_mr *mr;
	int error;

	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;
	error = ibv_cmd_reg_mr(pd, addr, length, iova, access, mr, &cmd, sizeof(cmd), &resp,
			       sizeof(resp));
	if (!error)
		return &mr->ibv_mr;
	free(mr);
	if (qprnic_explain_access(error, "reg_mr", pd->context, access) ||
	    explain_iova(error, "reg_mr", iova, "addr", (uintptr_t)addr))
		return fail_with(error);
	if (error == EINVAL && (access & IBV_ACCESS_ON_DEMAND) && length == SIZE_MAX && addr)
		return fail_with(qprnic_refuse(
			error, QPRNIC_REASON_BAD_ATTRIBUTE, "reg_mr",
			"the length SIZE_MAX asks for all memory, so addr must be NULL"));
	return fail_with(qprnic_explain_create(error, "reg_mr"));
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
	if (error == EINVAL && (access & ~DMABUF_ACCESS))
		return fail_with(qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, "reg_dmabuf_mr",
					       "access has %#x, which the MR of a dma-buf cannot",
					       access & ~DMABUF_ACCESS));
	if (qprnic_explain_access(error, "reg_dmabuf_mr", pd->context, access) ||
	    explain_iova(error, "reg_dmabuf_mr", iova, "offset", offset))
		return fail_with(error);
	return fail_with(qprnic_explain_create(error, "reg_dmabuf_mr"));
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *sges, uint32_t count)
{
	int error = ibv_cmd_advise_mr(pd, advice, flags, sges, count);

	if (error == EINVAL && (flags & ~IBV_ADVISE_MR_FLAG_FLUSH))
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, "advise_mr",
				     "flags is %#x, and the only flag is FLUSH", flags);
	if (error == EINVAL &&
	    qprnic_check_limit("advise_mr", "num_sge", count, 1, UINT16_MAX / sizeof(*sges)))
		return error;
	return qprnic_explain_error(error, "advise_mr");
}

static int rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		    int access)
{
	struct ib_uverbs_rereg_mr_resp resp = {};
	struct ibv_context *context = mr->ibv_mr.context;
	struct ibv_rereg_mr cmd;
	int error;

	if (!flags)
		return set_errno(qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, "rereg_mr",
					       "flags is 0, and must name a change"));
	if ((flags & IBV_REREG_MR_CHANGE_PD) &&
	    qprnic_check_context("rereg_mr", "pd", pd->context, context))
		return set_errno(EINVAL);
	error = ibv_cmd_rereg_mr(mr, flags, addr, length, (uintptr_t)addr, access, pd, &cmd,
				 sizeof(cmd), &resp, sizeof(resp));
	return qprnic_explain_access(error, "rereg_mr", context, access) ?:
		       qprnic_explain_create(error, "rereg_mr");
}

static int dereg_mr(struct verbs_mr *mr)
{
	int error = qprnic_explain_destroy(ibv_cmd_dereg_mr(mr), "dereg_mr",
					   "a window is still bound to it");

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
	return fail_with(qprnic_explain_import(error, "import_mr", "mr_handle", handle));
}

static void unimport_mr(struct ibv_mr *mr)
{
	free(verbs_get_mr(mr));
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = calloc(1, sizeof(*mw));
	struct ib_uverbs_alloc_mw_resp resp = {};
	struct ibv_alloc_mw cmd;
	int error;

	if (!mw)
		return NULL;
	error = ibv_cmd_alloc_mw(pd, type, mw, &cmd, sizeof(cmd), &resp, sizeof(resp));
	if (!error)
		return mw;
	free(mw);
	if (error == EINVAL && type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return fail_with(qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, "alloc_mw",
					       "type is %d, and must be 1 or 2", type));
	return fail_with(qprnic_explain_create(error, "alloc_mw"));
}

static int dealloc_mw(struct ibv_mw *mw)
{
	int error = qprnic_explain_error(ibv_cmd_dealloc_mw(mw), "dealloc_mw");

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
