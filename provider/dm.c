// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Device memory, and copying to and from it. */
#include <infiniband/cmd_ioctl.h>
#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "provider.h"
#include "valgrind.h"

struct qprnic_dm {
	struct verbs_dm verbs;
	volatile uint32_t *words;
	size_t length;
};

static struct qprnic_dm *to_dm(struct ibv_dm *dm)
{
	return container_of(dm, struct qprnic_dm, verbs.dm);
}

static int check_bounds(const struct qprnic_dm *dm, const char *verb, uint64_t offset,
			size_t length)
{
	if (offset > dm->length || length > dm->length - offset)
		return set_errno(qprnic_refuse(EFAULT, QPRNIC_REASON_OUT_OF_BOUNDS, verb,
					       "the memory has %zu bytes, and not %zu at %" PRIu64,
					       dm->length, length, offset));
	return 0;
}

/* Real cards copy only whole words, so a program that passes here must do so too. */
static int check_copy(const struct qprnic_dm *dm, const char *verb, uint64_t offset, size_t length)
{
	if (check_bounds(dm, verb, offset, length))
		return EFAULT;
	if ((offset | length) % sizeof(uint32_t))
		return set_errno(qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
					       "the offset %" PRIu64
					       " and the length %zu must be multiples of 4",
					       offset, length));
	return 0;
}

/* In a guest, each word of the BAR costs about as much as a whole DMA. In the slot, it is RAM. */
static bool copies_by_dma(const struct ibv_dm *dm, size_t length)
{
	return length > sizeof(uint32_t) && to_context(dm->context)->doorbell;
}

static int copy_by_dma(struct qprnic_dm *dm, uint64_t offset, const void *buffer, size_t length,
		       bool to_host)
{
	DECLARE_COMMAND_BUFFER(attrs, UVERBS_OBJECT_DM, QPRNIC_METHOD_COPY_DM, 2);
	struct qprnic_copy_dm_req req = { (uintptr_t)buffer, offset, length, to_host, 0 };
	int error;

	fill_attr_in_obj(attrs, QPRNIC_ATTR_COPY_DM_HANDLE, dm->verbs.handle);
	fill_attr_in_ptr(attrs, QPRNIC_ATTR_COPY_DM_REQ, &req);
	error = execute_ioctl(dm->verbs.dm.context, attrs);
	if (!error && to_host)
		valgrind_define(buffer, length);
	return error;
}

static int memcpy_to_dm(struct ibv_dm *verbs, uint64_t offset, const void *from, size_t length)
{
	struct qprnic_dm *dm = to_dm(verbs);
	int error = check_copy(dm, "memcpy_to_dm", offset, length);
	uint32_t word;

	if (error)
		return error;
	if (copies_by_dma(verbs, length))
		return copy_by_dma(dm, offset, from, length, false);
	for (size_t done = 0; done < length; done += sizeof(word)) {
		memcpy(&word, (const uint8_t *)from + done, sizeof(word));
		dm->words[(offset + done) / sizeof(word)] = word;
	}
	/* The writes are posted, and a WQE that needs no doorbell would overtake them. */
	(void)dm->words[0];
	return 0;
}

static int memcpy_from_dm(void *to, struct ibv_dm *verbs, uint64_t offset, size_t length)
{
	struct qprnic_dm *dm = to_dm(verbs);
	int error = check_copy(dm, "memcpy_from_dm", offset, length);
	uint32_t word;

	if (error)
		return error;
	if (copies_by_dma(verbs, length))
		return copy_by_dma(dm, offset, to, length, true);
	for (size_t done = 0; done < length; done += sizeof(word)) {
		word = dm->words[(offset + done) / sizeof(word)];
		memcpy((uint8_t *)to + done, &word, sizeof(word));
	}
	return 0;
}

static int map_dm(struct qprnic_dm *dm)
{
	DECLARE_COMMAND_BUFFER(attrs, UVERBS_OBJECT_DM, QPRNIC_METHOD_QUERY_DM, 2);
	struct ibv_context *context = dm->verbs.dm.context;
	struct qprnic_query_dm_resp resp = {};
	void *words;
	int error;

	fill_attr_in_obj(attrs, QPRNIC_ATTR_QUERY_DM_HANDLE, dm->verbs.handle);
	fill_attr_out_ptr(attrs, QPRNIC_ATTR_QUERY_DM_RESP, &resp);
	error = execute_ioctl(context, attrs);
	if (error)
		return error;
	words = mmap(NULL, resp.length, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd,
		     (off_t)resp.mmap_offset);
	if (words == MAP_FAILED)
		return errno;
	dm->words = words;
	dm->length = resp.length;
	dm->verbs.dm.memcpy_to_dm = memcpy_to_dm;
	dm->verbs.dm.memcpy_from_dm = memcpy_from_dm;
	return 0;
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct qprnic_dm *dm;
	int error;

	if (attr->comp_mask)
		return fail_with(qprnic_refuse_comp_mask("alloc_dm", attr->comp_mask));
	dm = calloc(1, sizeof(*dm));
	if (!dm)
		return NULL;
	error = ibv_cmd_alloc_dm(context, attr, &dm->verbs, NULL);
	if (!error) {
		error = map_dm(dm);
		if (!error)
			return &dm->verbs.dm;
		ibv_cmd_free_dm(&dm->verbs);
	}
	free(dm);
	return fail_with(qprnic_explain_create(error, "alloc_dm"));
}

static struct ibv_dm *import_dm(struct ibv_context *context, uint32_t handle)
{
	struct qprnic_dm *dm = calloc(1, sizeof(*dm));
	int error;

	if (!dm)
		return NULL;
	dm->verbs.handle = handle;
	dm->verbs.dm = (struct ibv_dm){ .context = context,
					.comp_mask = IBV_DM_MASK_HANDLE,
					.handle = handle };
	error = map_dm(dm);
	if (!error)
		return &dm->verbs.dm;
	free(dm);
	return fail_with(qprnic_explain_import(error, "import_dm", "dm_handle", handle));
}

static void unimport_dm(struct ibv_dm *verbs)
{
	struct qprnic_dm *dm = to_dm(verbs);

	munmap((void *)dm->words, dm->length);
	free(dm);
}

static int free_dm(struct ibv_dm *verbs)
{
	int error = qprnic_explain_destroy(ibv_cmd_free_dm(&to_dm(verbs)->verbs), "free_dm",
					   "it still has an MR");

	if (!error)
		unimport_dm(verbs);
	return error;
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				size_t length, unsigned int access)
{
	struct verbs_mr *mr;
	int error;

	if (!(access & IBV_ACCESS_ZERO_BASED))
		return fail_with(qprnic_refuse(EINVAL, QPRNIC_REASON_MR_ACCESS, "reg_dm_mr",
					       "an MR of device memory needs ZERO_BASED"));
	if (qprnic_check_context("reg_dm_mr", "dm", dm->context, pd->context) ||
	    check_bounds(to_dm(dm), "reg_dm_mr", offset, length))
		return fail_with(EINVAL);
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;
	error = ibv_cmd_reg_dm_mr(pd, &to_dm(dm)->verbs, offset, length, access, mr, NULL);
	if (!error)
		return &mr->ibv_mr;
	free(mr);
	return fail_with(qprnic_explain_access(error, "reg_dm_mr", pd->context, access) ?:
				 qprnic_explain_create(error, "reg_dm_mr"));
}

const struct verbs_context_ops qprnic_dm_ops = {
	.alloc_dm = alloc_dm,
	.import_dm = import_dm,
	.unimport_dm = unimport_dm,
	.free_dm = free_dm,
	.reg_dm_mr = reg_dm_mr,
};
