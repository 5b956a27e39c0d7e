// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The port: its state, and on RoCE its GID and partition tables. */
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "ib_verbs.h"

enum ib_mtu qprnic_active_mtu(const struct qprnic_dev *dev)
{
	unsigned int mtu = READ_ONCE(dev->netdev->mtu);

	return qplib_is_roce(&dev->hw) ? iboe_get_mtu(mtu) : ib_mtu_int_to_enum(mtu);
}

/*
 * ib_get_eth_speed() would take RTNL, and round up to one of a few rates. Where two pairs of speed
 * and width give the same rate, the tables' order prefers the one that Ethernet NICs show.
 */
static void set_nearest_rate(struct ib_port_attr *attr, u32 mbps)
{
	static const u8 widths[] = { IB_WIDTH_1X, IB_WIDTH_2X, IB_WIDTH_4X, IB_WIDTH_8X };
	static const struct {
		u16 speed;
		u32 mbps;
	} lanes[] = {
		{ IB_SPEED_EDR, 25000 }, { IB_SPEED_QDR, 10000 }, { IB_SPEED_HDR, 50000 },
		{ IB_SPEED_FDR, 14000 }, { IB_SPEED_DDR, 5000 }, { IB_SPEED_SDR, 2500 },
	};
	u32 least = U32_MAX;
	size_t lane, width;

	for (lane = 0; lane < ARRAY_SIZE(lanes); lane++) {
		for (width = 0; width < ARRAY_SIZE(widths); width++) {
			u32 rate = lanes[lane].mbps * ib_width_enum_to_int(widths[width]);

			if (abs_diff(rate, mbps) >= least)
				continue;
			least = abs_diff(rate, mbps);
			attr->active_speed = lanes[lane].speed;
			attr->active_width = widths[width];
		}
	}
}

int qprnic_query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr)
{
	const struct qprnic_dev *dev = to_qprnic(ibdev);
	bool link = netif_carrier_ok(dev->netdev);
	bool roce = qplib_is_roce(&dev->hw);

	attr->state = link ? IB_PORT_ACTIVE : IB_PORT_DOWN;
	attr->phys_state = link ? IB_PORT_PHYS_STATE_LINK_UP : IB_PORT_PHYS_STATE_DISABLED;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = qprnic_active_mtu(dev);
	attr->max_msg_sz = QPRNIC_MAX_MESSAGE;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->gid_tbl_len = roce ? QPRNIC_MAX_GIDS : 1;
	attr->pkey_tbl_len = roce;
	attr->ip_gids = roce;
	attr->max_vl_num = 1;
	set_nearest_rate(attr, qprnic_link_mbps(dev));
	return 0;
}

int qprnic_iwarp_get_port_immutable(struct ib_device *ibdev, u32 port,
				    struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IWARP;
	immutable->gid_tbl_len = 1;
	return 0;
}

int qprnic_iwarp_query_gid(struct ib_device *ibdev, u32 port, int index, union ib_gid *gid)
{
	memset(gid, 0, sizeof(*gid));
	memcpy(gid->raw, to_qprnic(ibdev)->netdev->dev_addr, ETH_ALEN);
	return 0;
}

int qprnic_roce_get_port_immutable(struct ib_device *ibdev, u32 port,
				   struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->gid_tbl_len = QPRNIC_MAX_GIDS;
	immutable->pkey_tbl_len = 1;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

enum rdma_link_layer qprnic_roce_get_link_layer(struct ib_device *ibdev, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

int qprnic_roce_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	if (index)
		return -EINVAL;
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

int qprnic_roce_add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct qprnic_cmd_gid entry = {};
	u16 vlan;
	int err;

	err = rdma_read_gid_l2_fields(attr, &vlan, entry.mac);
	if (err)
		return err;
	memcpy(entry.gid, attr->gid.raw, sizeof(entry.gid));
	entry.vlan = cpu_to_le16(vlan < VLAN_N_VID ? vlan : QPRNIC_NO_VLAN);
	return qplib_gid_add(&to_qprnic(attr->device)->hw, attr->index, &entry);
}

int qprnic_roce_del_gid(const struct ib_gid_attr *attr, void **context)
{
	qplib_gid_delete(&to_qprnic(attr->device)->hw, attr->index);
	return 0;
}
