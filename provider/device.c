// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Matching the device, and opening it. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <infiniband/cmd_ioctl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sanitizer.h"

#define BUILT_FOR "qprnic: this provider was built for rdma-core " PACKAGE_VERSION

static int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			struct ibv_device_attr_ex *attr, size_t attr_size)
{
	struct ib_uverbs_ex_query_device_resp resp = {};
	size_t resp_size = sizeof(resp);
	int error = ibv_cmd_query_device_any(context, input, attr, attr_size, &resp, &resp_size);

	if (!error)
		snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver), "%u.%u",
			 (uint16_t)(resp.base.fw_ver >> 32), (uint16_t)(resp.base.fw_ver >> 16));
	if (error == EINVAL && input && input->comp_mask)
		return set_errno(qprnic_refuse_comp_mask("query_device", input->comp_mask));
	return set_errno(qprnic_explain_error(error, "query_device"));
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	struct ibv_query_port cmd;
	int error = ibv_cmd_query_port(context, port, attr, &cmd, sizeof(cmd));

	if (error == EINVAL && port != 1)
		return qprnic_refuse_port(error, "query_port", "", port);
	return qprnic_explain_error(error, "query_port");
}

static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	values->comp_mask &= IBV_VALUES_MASK_RAW_CLOCK;
	/* Programs expect the whole count of ticks in tv_nsec, as other providers return it. */
	if (values->comp_mask)
		values->raw_clock = (struct timespec){
			.tv_nsec = (long)read_clock(to_context(context)),
		};
	return 0;
}

static void free_context(struct ibv_context *verbs)
{
	struct qprnic_context *context = to_context(verbs);

	qprnic_stop_tracking(verbs);
	if (context->doorbell)
		munmap(context->doorbell, getpagesize());
	free(context->qps);
	verbs_uninit_context(&context->verbs);
	free(context);
}

static const struct verbs_context_ops device_ops = {
	.query_device_ex = query_device,
	.query_port = query_port,
	.query_rt_values = query_rt_values,
	.free_context = free_context,
};

static int get_context(struct qprnic_context *context, struct qprnic_context_resp *answer)
{
	struct {
		struct ib_uverbs_get_context_resp verbs;
		struct qprnic_context_resp driver;
	} resp = {};
	struct ibv_get_context cmd = {};
	int error = cmd_get_context(&context->verbs, &cmd, sizeof(cmd), &resp.verbs, sizeof(resp));

	*answer = resp.driver;
	return error;
}

static int query_context(struct ibv_context *context, struct qprnic_context_resp *resp)
{
	DECLARE_COMMAND_BUFFER_LINK(attrs, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, 1,
				    NULL);

	fill_attr_out_ptr(attrs, QPRNIC_ATTR_QUERY_CONTEXT_RESP, resp);
	return ibv_cmd_query_context(context, attrs);
}

bool qprnic_card_has_failed(struct ibv_context *context)
{
	struct qprnic_context_resp now = {};

	return query_context(context, &now) == EIO || (now.features & QPRNIC_CONTEXT_CARD_FAILED);
}

static int open_in_kernel(struct qprnic_context *context, bool imported)
{
	struct qprnic_context_resp resp = {};
	int error = imported ? query_context(&context->verbs.context, &resp) :
			       get_context(context, &resp);

	context->features = resp.features;
	if (error == EAGAIN)
		return qprnic_refuse(error, QPRNIC_REASON_OVER_LIMIT, "open_device",
				     "the process's cgroup has reached hca_handle in rdma.max");
	return qprnic_explain_error(error, "open_device");
}

static int map_context(struct qprnic_context *context, int fd)
{
	void *doorbell = NULL;

	if (!(context->features & QPRNIC_CONTEXT_SLOT))
		doorbell = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
				QPRNIC_DOORBELL_MMAP_OFFSET);
	if (doorbell == MAP_FAILED)
		return errno;
	context->doorbell = doorbell;
	context->qps = calloc(QPRNIC_MAX_QPS, sizeof(struct qprnic_qp *));
	return context->qps ? 0 : ENOMEM;
}

static struct verbs_context *open_context(struct ibv_device *device, int fd, bool imported)
{
	struct qprnic_context *context =
		verbs_init_and_alloc_context(device, fd, context, verbs, RDMA_DRIVER_UNKNOWN);
	int error;

	if (!context)
		return NULL;
	pthread_mutex_init(&context->qps_lock, NULL);
	error = open_in_kernel(context, imported) ?: map_context(context, fd);
	if (error) {
		free_context(&context->verbs.context);
		return fail_with(error);
	}
	verbs_set_ops(&context->verbs, &device_ops);
	verbs_set_ops(&context->verbs, &qprnic_pd_ops);
	verbs_set_ops(&context->verbs, &qprnic_memory_ops);
	verbs_set_ops(&context->verbs, &qprnic_dm_ops);
	verbs_set_ops(&context->verbs, &qprnic_cq_ops);
	verbs_set_ops(&context->verbs, &qprnic_srq_ops);
	verbs_set_ops(&context->verbs, &qprnic_qp_ops);
	verbs_set_ops(&context->verbs, &qprnic_post_ops);
	verbs_set_ops(&context->verbs, &qprnic_poll_ops);
	verbs_set_ops(&context->verbs, &qprnic_ah_ops);
	qprnic_start_tracking(&context->verbs.context);
	return &context->verbs;
}

static struct verbs_context *alloc_context(struct ibv_device *device, int fd, void *private_data)
{
	return open_context(device, fd, false);
}

static struct verbs_context *import_context(struct ibv_device *device, int fd)
{
	return open_context(device, fd, true);
}

static struct verbs_device *alloc_device(struct verbs_sysfs_dev *sysfs)
{
	return calloc(1, sizeof(struct verbs_device));
}

static void uninit_device(struct verbs_device *device)
{
	free(device);
}

/* By PCI ID: the driver has no registered id, and udev may rename the device. */
static const struct verbs_match_ent matches[] = {
	VERBS_PCI_MATCH(QPRNIC_PCI_VENDOR, QPRNIC_PCI_DEVICE, NULL),
	{},
};

/* libibverbs compares the versions too, but its warning does not say what to do. */
static bool match_device(struct verbs_sysfs_dev *sysfs)
{
	if (!sysfs->match)
		return false;
	if (sysfs->abi_ver == QPRNIC_ABI_VERSION)
		return true;
	fprintf(stderr,
		"qprnic: the driver of %s has user ABI %u, and this provider has %d: upgrade %s\n",
		sysfs->ibdev_name, sysfs->abi_ver, QPRNIC_ABI_VERSION,
		sysfs->abi_ver < QPRNIC_ABI_VERSION ? "the driver" : "the provider");
	return false;
}

static const struct verbs_device_ops driver = {
	.name = "qprnic",
	.match_min_abi_version = QPRNIC_ABI_VERSION,
	.match_max_abi_version = QPRNIC_ABI_VERSION,
	.match_table = matches,
	.match_device = match_device,
	.alloc_device = alloc_device,
	.uninit_device = uninit_device,
	.alloc_context = alloc_context,
	.import_context = import_context,
};

/*
 * The private structures differ between some releases that share an ABI number, such as 44 and 45.
 * Only the library's file name tells its release: libibverbs.so.1.14.56.1 is rdma-core 56.1.
 */
static bool fits_libibverbs(void)
{
	const char *name;
	char *path = NULL;
	Dl_info library;
	bool fits = true;

	if (dladdr(verbs_register_driver, &library))
		path = realpath(library.dli_fname, NULL);
	name = path ? basename(path) : "libibverbs";
	if (fnmatch("*.so.1.*.*", name, 0)) {
		fprintf(stderr, BUILT_FOR ", and cannot tell whether %s is of that release\n",
			name);
	} else if (fnmatch("*.so.1.*." stringify(RDMA_CORE_RELEASE) ".*", name, 0)) {
		fprintf(stderr, BUILT_FOR ", so it does not load into %s; rebuild it\n", path);
		fits = false;
	}
	free(path);
	return fits;
}

/* Tells the lab's loader that it need not look for another provider. */
__attribute__((visibility("default"))) int qprnic_registered_abi;

static __attribute__((constructor)) void register_driver(void)
{
	if (!fits_libibverbs())
		return;
	verbs_register_driver(&driver);
	qprnic_registered_abi = QPRNIC_ABI_VERSION;
}
