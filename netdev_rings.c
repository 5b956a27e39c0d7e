// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/netdev_queues.h>

#include "netdev_rings.h"

#define TX_DESCS_PER_SKB	(MAX_SKB_FRAGS + 1)
#define TX_WAKE_THRESHOLD	(QPRNIC_ETH_ENTRIES / 4)
#define LONGEST_TCP_HEADER	60
/* This many bytes of a frame are copied into the skb. If that is all, the buffer is reused. */
#define RX_HEAD			128U
#define REFILL_RETRY		(HZ / 10)

static_assert(TX_DESCS_PER_SKB <= QPRNIC_MAX_ETH_DESCS);

static u32 ring_room(const struct qprnic_eth_ring *ring)
{
	return QPRNIC_ETH_ENTRIES - (READ_ONCE(ring->ring.index) - READ_ONCE(ring->done));
}

static u32 ring_finished(const struct qprnic_eth_ring *ring)
{
	return min(qprnic_ring_adapter_index(&ring->ring) - ring->done,
		   QPRNIC_ETH_ENTRIES - ring_room(ring));
}

static struct qprnic_eth_slot *slot_at(struct qprnic_eth_ring *ring, u32 index)
{
	return &ring->slots[index % QPRNIC_ETH_ENTRIES];
}

static struct qprnic_eth_desc *ring_fill(struct qprnic_eth_ring *ring, u32 index,
					 struct qprnic_eth_slot slot)
{
	struct qprnic_eth_desc *desc = qprnic_ring_entry(&ring->ring, index);

	*slot_at(ring, index) = slot;
	*desc = (struct qprnic_eth_desc){
		.addr = cpu_to_le64(slot.bus),
		.length = cpu_to_le16(slot.length),
	};
	return desc;
}

static struct qprnic_eth_slot ring_take(struct qprnic_eth_ring *ring)
{
	struct qprnic_eth_slot slot = *slot_at(ring, ring->done);

	/* The slot is read before the transmitter may fill it again. */
	smp_store_release(&ring->done, ring->done + 1);
	return slot;
}

/* Counts a GSO frame as its segments on a wire, each with its own headers. */
static void count_frame(atomic64_t *packets, atomic64_t *bytes, const struct sk_buff *skb,
			u32 header_length)
{
	u32 segments = 1;

	if (skb_is_gso(skb) && skb->len > header_length)
		segments = DIV_ROUND_UP(skb->len - header_length, skb_shinfo(skb)->gso_size);
	atomic64_add(segments, packets);
	atomic64_add(skb->len + (segments - 1) * header_length, bytes);
}

static dma_addr_t map_part(struct device *dma, struct sk_buff *skb, u32 part, u32 *length)
{
	const skb_frag_t *frag;

	if (!part) {
		*length = skb_headlen(skb);
		return dma_map_page(dma, virt_to_page(skb->data), offset_in_page(skb->data),
				    *length, DMA_TO_DEVICE);
	}
	frag = &skb_shinfo(skb)->frags[part - 1];
	*length = skb_frag_size(frag);
	return skb_frag_dma_map(dma, frag, 0, *length, DMA_TO_DEVICE);
}

static void unmap_part(struct device *dma, struct qprnic_eth_slot slot)
{
	dma_unmap_page(dma, slot.bus, slot.length, DMA_TO_DEVICE);
}

static void ask_for_offloads(struct qprnic_eth_desc *desc, const struct sk_buff *skb)
{
	if (skb->ip_summed != CHECKSUM_PARTIAL)
		return;
	desc->flags |= skb->csum_offset == offsetof(struct tcphdr, check) ?
		       QPRNIC_ETH_TCP_CHECKSUM : QPRNIC_ETH_UDP_CHECKSUM;
	desc->transport = skb_checksum_start_offset(skb);
	desc->segment_size = cpu_to_le16(skb_shinfo(skb)->gso_size);
}

static bool post_skb(struct device *dma, struct qprnic_eth_ring *tx, struct sk_buff *skb)
{
	u32 first = tx->ring.index, last = skb_shinfo(skb)->nr_frags;
	u32 part;

	for (part = 0; part <= last; part++) {
		struct qprnic_eth_slot slot = { .owner = part == last ? skb : NULL };

		slot.bus = map_part(dma, skb, part, &slot.length);
		if (dma_mapping_error(dma, slot.bus)) {
			while (part--)
				unmap_part(dma, *slot_at(tx, first + part));
			return false;
		}
		ring_fill(tx, first + part, slot)->flags = part == last ? 0 : QPRNIC_ETH_MORE;
	}
	ask_for_offloads(qprnic_ring_entry(&tx->ring, first), skb);
	WRITE_ONCE(tx->ring.index, first + part);
	return true;
}

/* Leaves to the stack the offloads that a descriptor cannot express. */
netdev_features_t qprnic_features_check(struct sk_buff *skb, struct net_device *netdev,
					netdev_features_t features)
{
	if (skb->ip_summed != CHECKSUM_PARTIAL)
		return features & ~NETIF_F_GSO_MASK;
	if ((skb->csum_offset != offsetof(struct tcphdr, check) &&
	     skb->csum_offset != offsetof(struct udphdr, check)) ||
	    skb_checksum_start_offset(skb) > QPRNIC_MAX_OFFLOAD_HEADERS - LONGEST_TCP_HEADER)
		return features & ~(NETIF_F_CSUM_MASK | NETIF_F_GSO_MASK);
	return vlan_features_check(skb, features);
}

netdev_tx_t qprnic_start_xmit(struct sk_buff *skb, struct net_device *netdev)
{
	u32 longest = skb_is_gso(skb) ? U16_MAX : QPRNIC_MAX_MTU + QPRNIC_FRAME_OVERHEAD;
	struct qprnic_eth *eth = netdev_priv(netdev);
	struct qprnic_dev *dev = eth->dev;

	/* The adapter takes a frame outside these bounds for a corrupt ring. */
	if (skb->len < ETH_HLEN || skb->len > longest || !post_skb(dev->hw.dev, &eth->tx, skb)) {
		atomic64_inc(&dev->counters.driver.eth_tx_dropped);
		dev_kfree_skb_any(skb);
		return NETDEV_TX_OK;
	}
	count_frame(&dev->counters.driver.eth_tx_packets, &dev->counters.driver.eth_tx_bytes, skb,
		    skb_is_gso(skb) ? skb_tcp_all_headers(skb) : 0);
	skb_tx_timestamp(skb);
	netdev_sent_queue(netdev, skb->len);
	if (!netif_subqueue_maybe_stop(netdev, 0, ring_room(&eth->tx), TX_DESCS_PER_SKB,
				       TX_WAKE_THRESHOLD))
		atomic64_inc(&dev->counters.driver.tx0_stopped);
	qplib_ring_kick(&dev->hw, &eth->tx.ring, QPRNIC_DOORBELL_ETH_TX, 0);
	return NETDEV_TX_OK;
}

/* Returns the frame's length if this was its last part, and otherwise zero. */
static u32 release_sent(struct qprnic_eth *eth, int budget)
{
	struct qprnic_eth_slot slot = ring_take(&eth->tx);
	struct sk_buff *skb = slot.owner;
	u32 length = skb ? skb->len : 0;

	unmap_part(eth->dev->hw.dev, slot);
	if (skb)
		napi_consume_skb(skb, budget);
	return length;
}

static void finish_transmits(struct qprnic_eth *eth, int budget)
{
	struct netdev_queue *queue = netdev_get_tx_queue(eth->dev->netdev, 0);
	u32 count = ring_finished(&eth->tx);
	u32 frames = 0, bytes = 0;

	while (count--) {
		u32 length = release_sent(eth, budget);

		frames += !!length;
		bytes += length;
	}
	if (!frames)
		return;
	/* On a slow link, the queue can stay stopped for longer than the transmit timeout. */
	txq_trans_cond_update(queue);
	if (!__netif_txq_completed_wake(queue, frames, bytes, ring_room(&eth->tx),
					TX_WAKE_THRESHOLD, !netif_device_present(eth->dev->netdev)))
		atomic64_inc(&eth->dev->counters.driver.tx0_wake);
}

/*
 * The adapter leaves frames in the ring for as long as the link has no room for them, which is no
 * hang. So the transmit timeout starts again while the link has a rate, may be paused, or is
 * carrying RDMA.
 */
void qprnic_eth_excuse_wait(struct qprnic_eth *eth)
{
	struct qprnic_dev *dev = eth->dev;
	struct netdev_queue *queue = netdev_get_tx_queue(dev->netdev, 0);
	u64 sent;

	if (!netif_carrier_ok(dev->netdev) || !qplib_ring_pending(&eth->tx.ring))
		return;
	sent = qprnic_counter_total(&dev->counters, QPRNIC_SLOT(tx_pkts));
	if (READ_ONCE(dev->link_speed) || (READ_ONCE(dev->link_pause) & QPRNIC_PAUSE_RX) ||
	    sent != eth->rdma_sent)
		txq_trans_cond_update(queue);
	eth->rdma_sent = sent;
}

static void post_buffer(struct qprnic_eth_ring *rx, struct qprnic_eth_slot slot)
{
	ring_fill(rx, rx->ring.index, slot);
	WRITE_ONCE(rx->ring.index, rx->ring.index + 1);
}

static bool post_new_buffer(struct qprnic_eth *eth, gfp_t gfp)
{
	struct qprnic_eth_slot slot = { .length = min(PAGE_SIZE, SZ_32K) };
	struct page *page = __dev_alloc_page(gfp | __GFP_NOWARN);
	struct device *dma = eth->dev->hw.dev;

	if (!page)
		return false;
	slot.owner = page;
	slot.bus = dma_map_page(dma, page, 0, slot.length, DMA_FROM_DEVICE);
	if (dma_mapping_error(dma, slot.bus)) {
		put_page(page);
		return false;
	}
	post_buffer(&eth->rx, slot);
	return true;
}

static void refill(struct qprnic_eth *eth, gfp_t gfp)
{
	while (ring_room(&eth->rx)) {
		if (post_new_buffer(eth, gfp))
			continue;
		atomic64_inc(&eth->dev->counters.driver.eth_rx_alloc_failures);
		/* An empty ring would never bring another interrupt. */
		schedule_delayed_work(&eth->refill_work, REFILL_RETRY);
		break;
	}
	qprnic_ring_publish(&eth->rx.ring);
}

/* For process context, where it is local_bh_enable() that runs the poll at once. */
static void schedule_poll(struct qprnic_eth *eth)
{
	local_bh_disable();
	napi_schedule(&eth->napi);
	local_bh_enable();
}

static void refill_work(struct work_struct *work)
{
	schedule_poll(container_of(work, struct qprnic_eth, refill_work.work));
}

static struct qprnic_eth_desc next_received(const struct qprnic_eth_ring *rx)
{
	return *(const struct qprnic_eth_desc *)qprnic_ring_entry(&rx->ring, rx->done);
}

/* Adds the next buffer to @skb. Returns false, and drops the data, if @skb is NULL or full. */
static bool take_buffer(struct qprnic_eth *eth, struct sk_buff *skb, u32 received)
{
	struct qprnic_eth_slot slot = ring_take(&eth->rx);
	bool kept = skb && skb_shinfo(skb)->nr_frags < MAX_SKB_FRAGS;
	struct device *dma = eth->dev->hw.dev;
	u32 length = min(received, slot.length);
	u32 head = kept && !skb->len ? min(length, RX_HEAD) : 0;

	if (head) {
		dma_sync_single_for_cpu(dma, slot.bus, head, DMA_FROM_DEVICE);
		skb_put_data(skb, page_address(slot.owner), head);
		dma_sync_single_for_device(dma, slot.bus, head, DMA_FROM_DEVICE);
	}
	if (!kept || length == head) {
		post_buffer(&eth->rx, slot);
		return kept;
	}
	dma_unmap_page(dma, slot.bus, slot.length, DMA_FROM_DEVICE);
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, slot.owner, head, length - head,
			PAGE_SIZE);
	return true;
}

static int pull_headers(struct sk_buff *skb, u32 length)
{
	if (skb->len < length)
		return -EINVAL;
	return pskb_may_pull(skb, length) ? 0 : -ENOMEM;
}

/* Uses CHECKSUM_PARTIAL, so that the frame can also be forwarded. */
static int adopt_offloads(struct sk_buff *skb, const struct qprnic_eth_desc *desc,
			  u32 *header_length)
{
	struct skb_shared_info *shared;
	int err;

	if (!(desc->flags & QPRNIC_ETH_TCP_CHECKSUM))
		return 0;
	err = pull_headers(skb, desc->transport + sizeof(struct tcphdr));
	if (err)
		return err;
	if (!skb_partial_csum_set(skb, desc->transport, offsetof(struct tcphdr, check)))
		return -EINVAL;
	*header_length = skb_tcp_all_headers(skb);
	if (!desc->segment_size)
		return 0;
	if (skb->len <= *header_length)
		return -EINVAL;
	skb_reset_mac_header(skb);
	skb->protocol = eth_hdr(skb)->h_proto;
	shared = skb_shinfo(skb);
	if (vlan_get_protocol(skb) == htons(ETH_P_IP))
		shared->gso_type = SKB_GSO_TCPV4;
	else
		shared->gso_type = SKB_GSO_TCPV6;
	shared->gso_size = le16_to_cpu(desc->segment_size);
	shared->gso_segs = DIV_ROUND_UP(skb->len - *header_length, shared->gso_size);
	return 0;
}

static void receive_frame(struct qprnic_eth *eth)
{
	struct sk_buff *skb = napi_alloc_skb(&eth->napi, RX_HEAD);
	struct qprnic_eth_desc first = next_received(&eth->rx), desc;
	struct qprnic_dev *dev = eth->dev;
	u32 header_length = 0;
	bool whole = true;
	int err;

	do {
		desc = next_received(&eth->rx);
		whole &= take_buffer(eth, skb, le16_to_cpu(desc.received));
	} while ((desc.flags & QPRNIC_ETH_MORE) && ring_finished(&eth->rx));

	if (whole)
		err = pull_headers(skb, ETH_HLEN) ?: adopt_offloads(skb, &first, &header_length);
	else
		err = skb ? -EMSGSIZE : -ENOMEM;
	if (err) {
		atomic64_inc(err == -ENOMEM ? &dev->counters.driver.eth_rx_alloc_failures :
					      &dev->counters.driver.eth_rx_errors);
		dev_kfree_skb_any(skb);
		return;
	}
	count_frame(&dev->counters.driver.eth_rx_packets, &dev->counters.driver.eth_rx_bytes, skb,
		    header_length);
	skb->protocol = eth_type_trans(skb, dev->netdev);
	napi_gro_receive(&eth->napi, skb);
}

static int qprnic_poll(struct napi_struct *napi, int budget)
{
	struct qprnic_eth *eth = container_of(napi, struct qprnic_eth, napi);
	int count;

	finish_transmits(eth, budget);
	for (count = 0; count < budget && ring_finished(&eth->rx); count++) {
		receive_frame(eth);
		refill(eth, GFP_ATOMIC);
	}
	if (budget && !count)
		refill(eth, GFP_ATOMIC);
	if (count == budget)
		return count;

	/* Arm before napi_complete_done(). An interrupt from here on makes NAPI poll again. */
	qprnic_ring_arm(&eth->tx.ring, false);
	qprnic_ring_arm(&eth->rx.ring, false);
	if (ring_finished(&eth->tx) || ring_finished(&eth->rx))
		return budget;
	napi_complete_done(napi, count);
	return count;
}

static void empty_rings(struct qprnic_eth *eth)
{
	cancel_delayed_work_sync(&eth->refill_work);
	while (eth->tx.done != eth->tx.ring.index)
		release_sent(eth, 0);
	while (eth->rx.done != eth->rx.ring.index) {
		struct qprnic_eth_slot slot = ring_take(&eth->rx);

		dma_unmap_page(eth->dev->hw.dev, slot.bus, slot.length, DMA_FROM_DEVICE);
		put_page(slot.owner);
	}
	netdev_reset_queue(eth->dev->netdev);
	qplib_ring_reset(&eth->tx.ring);
	qplib_ring_reset(&eth->rx.ring);
	eth->tx.done = 0;
	eth->rx.done = 0;
}

int qprnic_eth_start_rings(struct qprnic_eth *eth)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_START_ETH, 0);
	struct qprnic_dev *dev = eth->dev;
	int err;

	refill(eth, GFP_KERNEL);
	cmd.start_eth.tx = qplib_ring_desc(&eth->tx.mem);
	cmd.start_eth.rx = qplib_ring_desc(&eth->rx.mem);
	err = qplib_cmd(&dev->hw, &cmd);
	if (err) {
		empty_rings(eth);
		return err;
	}
	eth->rings_started = true;
	napi_enable(&eth->napi);
	/* The first poll arms the rings. */
	schedule_poll(eth);
	netif_wake_queue(dev->netdev);
	return 0;
}

void qprnic_eth_stop_rings(struct qprnic_eth *eth)
{
	if (!eth->rings_started)
		return;
	eth->rings_started = false;
	napi_disable(&eth->napi);
	netif_tx_disable(eth->dev->netdev);
	qplib_cmd_destroy(&eth->dev->hw, QPRNIC_CMD_STOP_ETH, 0);
	empty_rings(eth);
}

/* Call qprnic_eth_free_rings() even if it fails. */
int qprnic_eth_alloc_rings(struct qprnic_eth *eth)
{
	struct qprnic_ring_shape shape = qprnic_shape(QPRNIC_ETH_ENTRIES, QPRNIC_ETH_DESC_SHIFT);
	struct device *dma = eth->dev->hw.dev;

	INIT_DELAYED_WORK(&eth->refill_work, refill_work);
	netif_napi_add(eth->dev->netdev, &eth->napi, qprnic_poll);
	return qplib_ring_alloc(dma, &eth->tx.mem, &eth->tx.ring, shape) ?:
	       qplib_ring_alloc(dma, &eth->rx.mem, &eth->rx.ring, shape);
}

void qprnic_eth_free_rings(struct qprnic_eth *eth)
{
	qplib_ring_free(eth->dev->hw.dev, &eth->rx.mem);
	qplib_ring_free(eth->dev->hw.dev, &eth->tx.mem);
}
