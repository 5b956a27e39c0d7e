// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The RDMA device, user contexts, PDs and XRC domains. */
#include <net/addrconf.h>

#include "cm.h"
#include "ib_explain.h"
#include "ib_odp.h"
#include "netdev.h"

#define UVERBS_MODULE_NAME qprnic
#include <rdma/uverbs_named_ioctl.h>

#define HOST_DOORBELL_PAGES	(QPRNIC_DOORBELL_PAGES * QPRNIC_DOORBELL_PAGE_SIZE / PAGE_SIZE)
/* 4.096 us << 14 is 67 ms: the adapter may have to wait for a host CPU. */
#define ACK_DELAY		14

static void add_roce_limits(struct ib_device_attr *attr)
{
	attr->device_cap_flags |= IB_DEVICE_RC_RNR_NAK_GEN | IB_DEVICE_FLUSH_GLOBAL |
				  IB_DEVICE_ATOMIC_WRITE;
	attr->atomic_cap = IB_ATOMIC_HCA;
	attr->max_ah = INT_MAX;
	attr->max_pkeys = 1;
	attr->max_mcast_grp = QPRNIC_MAX_MEMBERSHIPS;
	attr->max_mcast_qp_attach = QPRNIC_MAX_MEMBERSHIPS;
	attr->max_total_mcast_qp_attach = QPRNIC_MAX_MEMBERSHIPS;
	attr->local_ca_ack_delay = ACK_DELAY;
}

static void add_paging(struct ib_device_attr *attr)
{
	u32 initiates = IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ |
			IB_ODP_SUPPORT_ATOMIC;

	attr->kernel_cap_flags |= IBK_ON_DEMAND_PAGING;
	attr->odp_caps.general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT;
	attr->odp_caps.per_transport_caps.rc_odp_caps =
		initiates | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_SRQ_RECV |
		QPRNIC_ODP_SUPPORT_FLUSH | QPRNIC_ODP_SUPPORT_ATOMIC_WRITE;
	if (attr->device_cap_flags & IB_DEVICE_XRC)
		attr->odp_caps.per_transport_caps.xrc_odp_caps =
			initiates | IB_ODP_SUPPORT_SRQ_RECV;
	/* UC and UD cannot retransmit, so they cannot wait for a page when they receive. */
	attr->odp_caps.per_transport_caps.uc_odp_caps = IB_ODP_SUPPORT_SEND;
	attr->odp_caps.per_transport_caps.ud_odp_caps = IB_ODP_SUPPORT_SEND;
}

static int qprnic_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			       struct ib_udata *udata)
{
	const struct qplib *hw = &to_qprnic(ibdev)->hw;
	int err = ib_no_udata_io(udata);

	if (err)
		return err;
	*attr = (struct ib_device_attr){
		.fw_ver = (u64)QPRNIC_INTERFACE_VERSION << 16,
		.sys_image_guid = ibdev->node_guid,
		.vendor_id = hw->pdev->vendor,
		.vendor_part_id = hw->pdev->device,
		.hw_ver = hw->pdev->revision,
		.device_cap_flags = IB_DEVICE_MEM_MGT_EXTENSIONS | IB_DEVICE_SYS_IMAGE_GUID |
				    IB_DEVICE_PORT_ACTIVE_EVENT | IB_DEVICE_MEM_WINDOW |
				    IB_DEVICE_MEM_WINDOW_TYPE_2B | IB_DEVICE_SRQ_RESIZE,
		.max_pd = QPRNIC_MAX_PDS,
		.max_mr = qplib_numbers_count(&hw->keys),
		.max_mw = qplib_numbers_count(&hw->keys),
		.max_mr_size = QPRNIC_MAX_MR_SIZE,
		.page_size_cap = QPRNIC_PAGE_SIZES,
		.max_fast_reg_page_list_len = QPRNIC_MAX_FAST_REG_PAGES,
		.max_cq = qplib_numbers_count(&hw->cqs),
		.max_cqe = QPRNIC_MAX_CQES,
		.max_qp = qplib_numbers_count(&hw->qps),
		.max_qp_wr = QPRNIC_MAX_WRS,
		.max_send_sge = QPRNIC_MAX_SGES,
		.max_recv_sge = QPRNIC_MAX_SGES,
		.max_sge_rd = QPRNIC_MAX_SGES,
		.max_qp_rd_atom = QPRNIC_MAX_READS,
		.max_qp_init_rd_atom = QPRNIC_MAX_READS,
		.max_res_rd_atom = QPRNIC_MAX_READS * qplib_numbers_count(&hw->qps),
		.max_srq = qplib_numbers_count(&hw->srqs),
		.max_srq_wr = QPRNIC_MAX_WRS,
		.max_srq_sge = QPRNIC_MAX_SGES,
		.max_dm_size = qprnic_max_dm_size(hw),
		.cq_caps = { U16_MAX, U16_MAX },
		.timestamp_mask = U64_MAX,
		.hca_core_clock = QPRNIC_CLOCK_KHZ,
	};
	if (qplib_is_roce(hw))
		add_roce_limits(attr);
	if (hw->features & QPRNIC_FEATURE_XRC)
		attr->device_cap_flags |= IB_DEVICE_XRC;
	if (hw->features & QPRNIC_FEATURE_ON_DEMAND)
		add_paging(attr);
	return 0;
}

static void qprnic_get_dev_fw_str(struct ib_device *ibdev, char *text)
{
	strscpy(text, QPLIB_FW_VERSION, IB_FW_VERSION_NAME_MAX);
}

static const struct qplib *hw_of(struct device *device)
{
	return &rdma_device_to_drv_device(device, struct qprnic_ibdev, ibdev)->dev->hw;
}

static ssize_t board_id_show(struct device *device, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%s\n", qplib_board_id(hw_of(device)));
}
static DEVICE_ATTR_RO(board_id);

static ssize_t hca_type_show(struct device *device, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "QPRNIC%d\n", hw_of(device)->pdev->device);
}
static DEVICE_ATTR_RO(hca_type);

static ssize_t hw_rev_show(struct device *device, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%x\n", hw_of(device)->pdev->revision);
}
static DEVICE_ATTR_RO(hw_rev);

static struct attribute *qprnic_attributes[] = {
	&dev_attr_board_id.attr,
	&dev_attr_hca_type.attr,
	&dev_attr_hw_rev.attr,
	NULL
};

static const struct attribute_group qprnic_attribute_group = { .attrs = qprnic_attributes };

static int alloc_id(struct qprnic_ids *ids, u32 first, u32 last)
{
	int id = ida_alloc_range(&ids->ida, first, last, GFP_KERNEL);
	int err;

	if (id < 0)
		return id;
	err = qplib_share_take(&ids->shares, id);
	if (err)
		ida_free(&ids->ida, id);
	return err ?: id;
}

static void free_id(struct qprnic_ids *ids, u32 id)
{
	qplib_share_return(&ids->shares, id);
	ida_free(&ids->ida, id);
}

static void qprnic_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct qprnic_mapping *mapping = container_of(entry, struct qprnic_mapping, entry);
	struct qprnic_dev *dev = to_qprnic(entry->ucontext->device);

	if (mapping->bar == QPRNIC_BAR_MEMORY)
		qprnic_dm_free_pages(dev, mapping->host_page, entry->npages);
	else
		free_id(&dev->doorbell_pages, mapping->host_page);
	kfree(mapping);
}

static int alloc_doorbell(struct qprnic_ucontext *context)
{
	struct qprnic_ids *pages = &to_qprnic(context->ibcontext.device)->doorbell_pages;
	struct qprnic_mapping *doorbell = kzalloc_obj(*doorbell);
	int page, err;

	if (!doorbell)
		return -ENOMEM;
	page = alloc_id(pages, QPRNIC_DRIVER_DOORBELL_PAGE + 1, HOST_DOORBELL_PAGES - 1);
	if (page < 0) {
		err = qprnic_explain_exhaustion(page, "open_device", HOST_DOORBELL_PAGES - 1,
						"contexts");
		goto free_mapping;
	}
	doorbell->bar = QPRNIC_BAR_DOORBELLS;
	doorbell->host_page = page;
	err = rdma_user_mmap_entry_insert_exact(&context->ibcontext, &doorbell->entry, PAGE_SIZE,
						QPRNIC_DOORBELL_MMAP_OFFSET);
	if (err)
		goto free_page;
	context->doorbell = doorbell;
	mutex_init(&context->slot_client.lock);
	return 0;

free_page:
	free_id(pages, page);
free_mapping:
	kfree(doorbell);
	return err;
}

static void qprnic_dealloc_ucontext(struct ib_ucontext *ibcontext)
{
	qprnic_note_closed(to_qprnic_ucontext(ibcontext));
	rdma_user_mmap_entry_remove(&to_qprnic_ucontext(ibcontext)->doorbell->entry);
}

static struct qprnic_context_resp describe_context(struct ib_ucontext *ibcontext)
{
	const struct qplib *hw = &to_qprnic(ibcontext->device)->hw;

	return (struct qprnic_context_resp){
		.features = (qplib_is_strict(hw) ? QPRNIC_CONTEXT_STRICT : 0) |
			    (hw->features & QPRNIC_FEATURE_XRC ? QPRNIC_CONTEXT_XRC : 0) |
			    (hw->features & QPRNIC_FEATURE_ON_DEMAND ?
			     QPRNIC_CONTEXT_ON_DEMAND : 0) |
			    (qplib_dead(hw) ? QPRNIC_CONTEXT_CARD_FAILED : 0) |
			    (hw->slot ? QPRNIC_CONTEXT_SLOT : 0),
	};
}

static int qprnic_alloc_ucontext(struct ib_ucontext *ibcontext, struct ib_udata *udata)
{
	struct qprnic_context_resp resp = describe_context(ibcontext);

	return ib_is_udata_in_empty(udata) ?: ib_respond_udata(udata, resp) ?:
	       alloc_doorbell(to_qprnic_ucontext(ibcontext));
}

static int qprnic_query_ucontext(struct ib_ucontext *ibcontext, struct uverbs_attr_bundle *attrs)
{
	struct qprnic_context_resp resp = describe_context(ibcontext);

	if (!uverbs_attr_is_valid(attrs, QPRNIC_ATTR_QUERY_CONTEXT_RESP))
		return 0;
	return uverbs_copy_to_struct_or_zero(attrs, QPRNIC_ATTR_QUERY_CONTEXT_RESP, &resp,
					     sizeof(resp));
}

ADD_UVERBS_ATTRIBUTES_SIMPLE(qprnic_query_context_attrs, UVERBS_OBJECT_DEVICE,
			     UVERBS_METHOD_QUERY_CONTEXT,
			     UVERBS_ATTR_PTR_OUT(QPRNIC_ATTR_QUERY_CONTEXT_RESP,
						 UVERBS_ATTR_STRUCT(struct qprnic_context_resp,
								    features),
						 UA_OPTIONAL));

static const struct uapi_definition qprnic_uapi[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &qprnic_query_context_attrs),
	UAPI_DEF_CHAIN(qprnic_dm_uapi),
	UAPI_DEF_CHAIN(qprnic_doorbell_uapi),
	UAPI_DEF_CHAIN(qprnic_note_uapi),
	{}
};

static int map_pages(struct ib_ucontext *ibcontext, struct vm_area_struct *vma,
		     struct qprnic_mapping *mapping)
{
	const struct qplib *hw = &to_qprnic(ibcontext->device)->hw;
	unsigned long pfn = PHYS_PFN(pci_resource_start(hw->pdev, mapping->bar));
	/* In the slot, device memory is RAM, and the doorbells have no address. */
	pgprot_t protection = hw->slot ? vma->vm_page_prot : pgprot_noncached(vma->vm_page_prot);

	if (hw->slot && mapping->bar != QPRNIC_BAR_MEMORY)
		return -EINVAL;
	return rdma_user_mmap_io(ibcontext, vma, pfn + mapping->host_page,
				 mapping->entry.npages * PAGE_SIZE, protection, &mapping->entry);
}

static int qprnic_mmap(struct ib_ucontext *ibcontext, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(ibcontext, vma);
	int err;

	if (!entry)
		return -EINVAL;
	err = map_pages(ibcontext, vma, container_of(entry, struct qprnic_mapping, entry));
	rdma_user_mmap_entry_put(entry);
	return err;
}

static void qprnic_disassociate_ucontext(struct ib_ucontext *ibcontext)
{
	/* The core revokes the mappings. With this op, it does not wait for processes to close. */
}

static int alloc_number(struct qprnic_ids *ids, u32 count, const char *verb, const char *objects,
			u32 *number)
{
	int id = alloc_id(ids, 0, count - 1);

	if (id < 0)
		return qprnic_explain_exhaustion(id, verb, count, objects);
	*number = id;
	return 0;
}

static int qprnic_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct qprnic_dev *dev = to_qprnic(ibpd->device);
	struct qprnic_pd *pd = to_qprnic_pd(ibpd);
	int err;

	err = ib_no_udata_io(udata) ?:
	      alloc_number(&dev->pds, QPRNIC_MAX_PDS, "alloc_pd", "PDs", &pd->number);
	if (err)
		return err;
	err = qplib_pd_create(&dev->hw, pd->number);
	if (err)
		free_id(&dev->pds, pd->number);
	return err;
}

static int qprnic_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	int err = ib_no_udata_io(udata);

	if (err)
		return err;
	free_id(&to_qprnic(ibpd->device)->pds, to_qprnic_pd(ibpd)->number);
	return 0;
}

static int qprnic_alloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	return qprnic_require(ibxrcd->device, QPRNIC_FEATURE_XRC, "open_xrcd", "XRC") ?:
	       ib_no_udata_io(udata) ?:
	       alloc_number(&to_qprnic(ibxrcd->device)->xrcds, QPRNIC_MAX_XRCDS, "open_xrcd",
			    "XRC domains", &to_qprnic_xrcd(ibxrcd)->number);
}

static int qprnic_dealloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	int err = ib_no_udata_io(udata);

	if (err)
		return err;
	free_id(&to_qprnic(ibxrcd->device)->xrcds, to_qprnic_xrcd(ibxrcd)->number);
	return 0;
}

static const struct ib_device_ops qprnic_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.uverbs_abi_ver = QPRNIC_ABI_VERSION,
	QPRNIC_ROBUST_UDATA

	.advise_mr = qprnic_advise_mr,
	.alloc_dm = qprnic_alloc_dm,
	.alloc_hw_port_stats = qprnic_alloc_hw_port_stats,
	.alloc_mr = qprnic_alloc_mr,
	.alloc_mw = qprnic_alloc_mw,
	.alloc_pd = qprnic_alloc_pd,
	.alloc_ucontext = qprnic_alloc_ucontext,
	.alloc_xrcd = qprnic_alloc_xrcd,
	.counter_alloc_stats = qprnic_counter_alloc_stats,
	.counter_bind_qp = qprnic_counter_bind_qp,
	.counter_dealloc = qprnic_counter_dealloc,
	.counter_unbind_qp = qprnic_counter_unbind_qp,
	.counter_update_stats = qprnic_counter_update_stats,
	.create_cq = qprnic_create_cq,
	.create_qp = qprnic_create_qp,
	.create_srq = qprnic_create_srq,
	.dealloc_dm = qprnic_dealloc_dm,
	.dealloc_mw = qprnic_dealloc_mw,
	.dealloc_pd = qprnic_dealloc_pd,
	.dealloc_ucontext = qprnic_dealloc_ucontext,
	.dealloc_xrcd = qprnic_dealloc_xrcd,
	.dereg_mr = qprnic_dereg_mr,
	.destroy_cq = qprnic_destroy_cq,
	.destroy_qp = qprnic_destroy_qp,
	.destroy_srq = qprnic_destroy_srq,
	.device_group = &qprnic_attribute_group,
	.disassociate_ucontext = qprnic_disassociate_ucontext,
	.fill_res_cq_entry = qprnic_fill_res_cq_entry,
	.fill_res_mr_entry = qprnic_fill_res_mr_entry,
	.fill_res_qp_entry = qprnic_fill_res_qp_entry,
	.fill_stat_mr_entry = qprnic_fill_stat_mr_entry,
	.get_dev_fw_str = qprnic_get_dev_fw_str,
	.get_dma_mr = qprnic_get_dma_mr,
	.get_hw_stats = qprnic_get_hw_stats,
	.map_mr_sg = qprnic_map_mr_sg,
	.mmap = qprnic_mmap,
	.mmap_free = qprnic_mmap_free,
	.modify_cq = qprnic_modify_cq,
	.modify_hw_stat = qprnic_modify_hw_stat,
	.modify_qp = qprnic_modify_qp,
	.modify_srq = qprnic_modify_srq,
	.poll_cq = qprnic_poll_cq,
	.post_recv = qprnic_post_recv,
	.post_send = qprnic_post_send,
	.post_srq_recv = qprnic_post_srq_recv,
	.process_mad = qprnic_process_mad,
	.query_device = qprnic_query_device,
	.query_port = qprnic_query_port,
	.query_qp = qprnic_query_qp,
	.query_srq = qprnic_query_srq,
	.query_ucontext = qprnic_query_ucontext,
	.reg_dm_mr = qprnic_reg_dm_mr,
	.reg_user_mr = qprnic_reg_user_mr,
	.reg_user_mr_dmabuf = qprnic_reg_user_mr_dmabuf,
	.req_notify_cq = qprnic_req_notify_cq,
	.rereg_user_mr = qprnic_rereg_user_mr,
	.resize_user_cq = qprnic_resize_user_cq,

	INIT_RDMA_OBJ_SIZE(ib_ah, qprnic_ah, ibah),
	INIT_RDMA_OBJ_SIZE(ib_cq, qprnic_cq, ibcq),
	INIT_RDMA_OBJ_SIZE(ib_pd, qprnic_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_qp, qprnic_qp, ibqp),
	INIT_RDMA_OBJ_SIZE(ib_srq, qprnic_srq, ibsrq),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, qprnic_ucontext, ibcontext),
	INIT_RDMA_OBJ_SIZE(ib_xrcd, qprnic_xrcd, ibxrcd),
	.size_ib_mw = sizeof(struct ib_mw),
	QPRNIC_COUNTER_INIT_OPS
	QPRNIC_PRE_DESTROY_CQ_OP(qprnic_pre_destroy_cq)
};

static const struct ib_device_ops qprnic_roce_ops = {
	.add_gid = qprnic_roce_add_gid,
	.attach_mcast = qprnic_attach_mcast,
	.create_ah = qprnic_create_ah,
	.create_user_ah = qprnic_create_ah,
	.del_gid = qprnic_roce_del_gid,
	.destroy_ah = qprnic_destroy_ah,
	.detach_mcast = qprnic_detach_mcast,
	.get_link_layer = qprnic_roce_get_link_layer,
	.get_port_immutable = qprnic_roce_get_port_immutable,
	.query_ah = qprnic_query_ah,
	.query_pkey = qprnic_roce_query_pkey,
};

static const struct ib_device_ops qprnic_iwarp_ops = {
	.get_port_immutable = qprnic_iwarp_get_port_immutable,
	.iw_accept = qprnic_iw_accept,
	.iw_add_ref = qprnic_iw_add_ref,
	.iw_connect = qprnic_iw_connect,
	.iw_create_listen = qprnic_iw_create_listen,
	.iw_destroy_listen = qprnic_iw_destroy_listen,
	.iw_get_qp = qprnic_iw_get_qp,
	.iw_reject = qprnic_iw_reject,
	.iw_rem_ref = qprnic_iw_rem_ref,
	.query_gid = qprnic_iwarp_query_gid,
};

static void init_roce(struct ib_device *ibdev)
{
	ibdev->node_type = RDMA_NODE_IB_CA;
	strscpy(ibdev->node_desc, "qprnic RoCEv2 adapter");
	ib_set_device_ops(ibdev, &qprnic_roce_ops);
}

static void init_iwarp(struct ib_device *ibdev, const struct qprnic_dev *dev)
{
	ibdev->node_type = RDMA_NODE_RNIC;
	strscpy(ibdev->node_desc, "qprnic iWARP adapter");
	strscpy(ibdev->iw_ifname, dev->netdev->name);
	ib_set_device_ops(ibdev, &qprnic_iwarp_ops);
}

static void init_device(struct ib_device *ibdev, const struct qprnic_dev *dev)
{
	ibdev->phys_port_cnt = 1;
	/* Vector 0 means any NQ, and vector k means NQ k. */
	ibdev->num_comp_vectors = dev->hw.nq_count + 1;
	ibdev->dev.parent = dev->hw.dev;
	ibdev->driver_def = qprnic_uapi;
	ibdev->use_cq_dim = dev->ib_use_cq_dim;
	addrconf_addr_eui48((u8 *)&ibdev->node_guid, dev->netdev->perm_addr);

	ib_set_device_ops(ibdev, &qprnic_device_ops);
	if (qplib_is_roce(&dev->hw))
		init_roce(ibdev);
	else
		init_iwarp(ibdev, dev);
}

static int register_with_old_name(struct qprnic_dev *dev, struct ib_device *ibdev)
{
	int err = -ENFILE;

	/* ib_register_device() would take a name with a '%' for a format. */
	if (dev->ib_name[0] && !strchr(dev->ib_name, '%'))
		err = ib_register_device(ibdev, dev->ib_name, dev->hw.dev);
	if (err != -ENFILE)
		return err;
	if (dev->ib_name[0])
		dev_warn(dev->hw.dev, "the RDMA device cannot have its name %s back\n",
			 dev->ib_name);
	return ib_register_device(ibdev, "qprnic%d", dev->hw.dev);
}

int qprnic_ib_register(struct qprnic_dev *dev)
{
	struct qprnic_ibdev *rdma =
		ib_alloc_device_with_net(qprnic_ibdev, ibdev, dev->ib_net ?: &init_net);
	int err;

	if (!rdma)
		return -ENOMEM;
	err = qprnic_cm_follow_netdev(&dev->cm, dev->netdev);
	if (err) {
		ib_dealloc_device(&rdma->ibdev);
		return err;
	}
	rdma->dev = dev;
	init_device(&rdma->ibdev, dev);
	rcu_assign_pointer(dev->ibdev, &rdma->ibdev);
	WRITE_ONCE(dev->cm.registrar, current);
	err = ib_device_set_netdev(&rdma->ibdev, dev->netdev, QPRNIC_PORT) ?:
	      register_with_old_name(dev, &rdma->ibdev);
	WRITE_ONCE(dev->cm.registrar, NULL);
	if (err) {
		qprnic_cm_unfollow_netdev(&dev->cm);
		RCU_INIT_POINTER(dev->ibdev, NULL);
		ib_dealloc_device(&rdma->ibdev);
		return dev_err_probe(dev->hw.dev, err, "cannot register the RDMA device\n");
	}
	qprnic_neigh_replay_start(&rdma->neigh_replay, dev->netdev);
	qprnic_ib_put_net(dev);
	return 0;
}

void qprnic_ib_unregister(struct qprnic_dev *dev)
{
	struct ib_device *ibdev =
		rcu_dereference_protected(dev->ibdev, lockdep_is_held(&dev->rdma_lock));

	/* RCU keeps the namespace, since the core moves the device out before that is freed. */
	rcu_read_lock();
	dev->ib_net = maybe_get_net(read_pnet(&ibdev->coredev.rdma_net));
	rcu_read_unlock();
	qprnic_neigh_replay_stop(&container_of(ibdev, struct qprnic_ibdev, ibdev)->neigh_replay);
	ib_unregister_device(ibdev);
	qprnic_cm_unfollow_netdev(&dev->cm);
	strscpy(dev->ib_name, ibdev->name);
	dev->ib_use_cq_dim = ibdev->use_cq_dim;
	dev->ib_counter_mode = ibdev->port_data[QPRNIC_PORT].port_counter.mode;
	/* Readers are safe, since the core frees the device only after an RCU grace period. */
	RCU_INIT_POINTER(dev->ibdev, NULL);
	ib_dealloc_device(ibdev);
}

void qprnic_ib_put_net(struct qprnic_dev *dev)
{
	if (dev->ib_net)
		put_net(dev->ib_net);
	dev->ib_net = NULL;
}
