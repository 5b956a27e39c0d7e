// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The performance management agent (PMA), from which sysfs reads the port's counters/ folder. */
#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>

#include "ib_verbs.h"

/* The PMA counts data in words of four bytes. */
#define PMA_WORD	4

static __be32 saturated(u64 value)
{
	return cpu_to_be32(min_t(u64, value, U32_MAX));
}

static __be16 saturated16(u64 value)
{
	return cpu_to_be16(min_t(u64, value, U16_MAX));
}

/* Under load, the multicast count may have been read later than the total. */
static __be64 unicast(u64 all, u64 multicast)
{
	return cpu_to_be64(all - min(all, multicast));
}

static void get_class_port_info(void *data)
{
	struct ib_class_port_info info = {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = 1,
		.capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH | IB_PMA_CLASS_CAP_XMIT_WAIT,
	};

	memcpy(data, &info, sizeof(info));
}

static void get_port_counters(const u64 *total, struct ib_pma_portcounters *pma)
{
	pma->port_xmit_data = saturated(total[QPRNIC_SLOT(tx_bytes)] / PMA_WORD);
	pma->port_rcv_data = saturated(total[QPRNIC_SLOT(rx_bytes)] / PMA_WORD);
	pma->port_xmit_packets = saturated(total[QPRNIC_SLOT(tx_pkts)]);
	pma->port_rcv_packets = saturated(total[QPRNIC_SLOT(rx_pkts)]);
	pma->link_downed_counter = min_t(u64, total[QPRNIC_SLOT(link_down_events_phy)], U8_MAX);
	pma->port_rcv_errors = saturated16(total[QPRNIC_SLOT(rx_icrc_encapsulated)] +
					   total[QPRNIC_SLOT(mpa_crc_errors)]);
	pma->port_xmit_discards = saturated16(total[QPRNIC_SLOT(tx_discards_phy)]);
	pma->port_xmit_wait = saturated(total[QPRNIC_SLOT(rx_global_pause_duration)]);
}

static void get_port_counters_ext(const u64 *total, struct ib_pma_portcounters_ext *pma)
{
	pma->port_xmit_data = cpu_to_be64(total[QPRNIC_SLOT(tx_bytes)] / PMA_WORD);
	pma->port_rcv_data = cpu_to_be64(total[QPRNIC_SLOT(rx_bytes)] / PMA_WORD);
	pma->port_xmit_packets = cpu_to_be64(total[QPRNIC_SLOT(tx_pkts)]);
	pma->port_rcv_packets = cpu_to_be64(total[QPRNIC_SLOT(rx_pkts)]);
	pma->port_multicast_xmit_packets = cpu_to_be64(total[QPRNIC_SLOT(tx_multicast_pkts)]);
	pma->port_multicast_rcv_packets = cpu_to_be64(total[QPRNIC_SLOT(rx_multicast_pkts)]);
	pma->port_unicast_xmit_packets =
		unicast(total[QPRNIC_SLOT(tx_pkts)], total[QPRNIC_SLOT(tx_multicast_pkts)]);
	pma->port_unicast_rcv_packets =
		unicast(total[QPRNIC_SLOT(rx_pkts)], total[QPRNIC_SLOT(rx_multicast_pkts)]);
}

int qprnic_process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	void *data = ((struct ib_pma_mad *)out)->data;
	u64 total[QPRNIC_COUNTER_SLOTS];

	if (in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    in->mad_hdr.method != IB_MGMT_METHOD_GET)
		return IB_MAD_RESULT_SUCCESS;

	*out = (struct ib_mad){ .mad_hdr = in->mad_hdr };
	out->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	qprnic_counters_total(&to_qprnic(ibdev)->counters, total);
	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO)
		get_class_port_info(data);
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS)
		get_port_counters(total, data);
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT)
		get_port_counters_ext(total, data);
	else
		out->mad_hdr.status = cpu_to_be16(IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB);
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}
