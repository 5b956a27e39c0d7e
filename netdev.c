// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The adapter's Ethernet interface. */
#include <linux/etherdevice.h>
#include <linux/rtnetlink.h>
#include <linux/unaligned.h>
#include <net/netdev_queues.h>

#include "compat.h"
#include "netdev.h"

#define TX_WAKE_THRESHOLD	(QPRNIC_ETH_ENTRIES / 4)
#define REFILL_RETRY		(HZ / 10)

struct eth_slot {
	struct sk_buff *skb;
	dma_addr_t bus;
	u32 length;
};

/* NAPI alone moves @done, and posts to the RX ring. The queue's lock covers posting to TX. */
struct eth_ring {
	struct qprnic_ring ring;
	struct qplib_ring_mem mem;
	enum dma_data_direction direction;
	u32 done;
	struct eth_slot slots[QPRNIC_ETH_ENTRIES];
};

struct qprnic_eth {
	struct qprnic_dev *dev;
	struct napi_struct napi;
	struct delayed_work refill_work;
	struct eth_ring tx;
	struct eth_ring rx;
	/* Protects @up and the port control register, and so the carrier, which follows them. */
	spinlock_t port_lock;
	bool up;
	bool rings_started;	/* under RTNL */
};

struct qprnic_dev *qprnic_netdev_owner(const struct net_device *netdev)
{
	return ((struct qprnic_eth *)netdev_priv(netdev))->dev;
}

static u32 ring_room(const struct eth_ring *ring)
{
	return QPRNIC_ETH_ENTRIES - (READ_ONCE(ring->ring.index) - READ_ONCE(ring->done));
}

static u32 ring_finished(const struct eth_ring *ring)
{
	return min(qprnic_ring_adapter_index(&ring->ring) - ring->done,
		   QPRNIC_ETH_ENTRIES - ring_room(ring));
}

static bool ring_add(struct device *dma, struct eth_ring *ring, struct sk_buff *skb, u32 length)
{
	struct qprnic_eth_desc *desc = qprnic_ring_entry(&ring->ring, ring->ring.index);
	dma_addr_t bus = dma_map_single(dma, skb->data, length, ring->direction);

	if (dma_mapping_error(dma, bus))
		return false;
	ring->slots[ring->ring.index % QPRNIC_ETH_ENTRIES] = (struct eth_slot){ skb, bus, length };
	*desc = (struct qprnic_eth_desc){ .addr = cpu_to_le64(bus), .length = cpu_to_le32(length) };
	WRITE_ONCE(ring->ring.index, ring->ring.index + 1);
	return true;
}

static struct sk_buff *ring_take(struct device *dma, struct eth_ring *ring)
{
	struct eth_slot slot = ring->slots[ring->done % QPRNIC_ETH_ENTRIES];

	dma_unmap_single(dma, slot.bus, slot.length, ring->direction);
	/* The slot is read before the transmitter may fill it again. */
	smp_store_release(&ring->done, ring->done + 1);
	return slot.skb;
}

static void ring_empty(struct device *dma, struct eth_ring *ring)
{
	while (ring->done != ring->ring.index)
		dev_kfree_skb_any(ring_take(dma, ring));
	qplib_ring_reset(&ring->ring);
	ring->done = 0;
}

static netdev_tx_t qprnic_start_xmit(struct sk_buff *skb, struct net_device *netdev)
{
	struct qprnic_eth *eth = netdev_priv(netdev);
	struct qprnic_dev *dev = eth->dev;
	u32 length = skb->len;

	/* The adapter takes a descriptor outside these bounds for a corrupt ring. */
	if (length < ETH_HLEN || length > QPRNIC_MAX_MTU + QPRNIC_FRAME_OVERHEAD ||
	    !ring_add(dev->hw.dev, &eth->tx, skb, length)) {
		atomic64_inc(&dev->counters.driver.eth_tx_dropped);
		dev_kfree_skb_any(skb);
		return NETDEV_TX_OK;
	}
	atomic64_inc(&dev->counters.driver.eth_tx_packets);
	atomic64_add(length, &dev->counters.driver.eth_tx_bytes);
	skb_tx_timestamp(skb);
	netif_subqueue_maybe_stop(netdev, 0, ring_room(&eth->tx), 1, TX_WAKE_THRESHOLD);
	qplib_ring_kick(&dev->hw, &eth->tx.ring, QPRNIC_DOORBELL_ETH_TX, 0);
	return NETDEV_TX_OK;
}

static void finish_transmits(struct qprnic_eth *eth, int budget)
{
	struct netdev_queue *queue = netdev_get_tx_queue(eth->dev->netdev, 0);
	u32 count = ring_finished(&eth->tx);
	u32 i;

	for (i = 0; i < count; i++)
		napi_consume_skb(ring_take(eth->dev->hw.dev, &eth->tx), budget);
	/* Pairs with netif_subqueue_maybe_stop(): it sees the room, or we see the stop. */
	smp_mb();
	if (count && netif_tx_queue_stopped(queue) && ring_room(&eth->tx) >= TX_WAKE_THRESHOLD &&
	    netif_device_present(eth->dev->netdev))
		netif_tx_wake_queue(queue);
}

static void refill(struct qprnic_eth *eth, gfp_t gfp)
{
	struct qprnic_dev *dev = eth->dev;
	u32 length = READ_ONCE(dev->netdev->mtu) + QPRNIC_FRAME_OVERHEAD;

	while (ring_room(&eth->rx)) {
		struct sk_buff *skb = __netdev_alloc_skb_ip_align(dev->netdev, length,
								  gfp | __GFP_NOWARN);

		if (!skb || !ring_add(dev->hw.dev, &eth->rx, skb, length)) {
			dev_kfree_skb_any(skb);
			atomic64_inc(&dev->counters.driver.eth_rx_alloc_failures);
			/* An empty ring would never bring another interrupt. */
			schedule_delayed_work(&eth->refill_work, REFILL_RETRY);
			break;
		}
	}
	qprnic_ring_publish(&eth->rx.ring);
}

/* From process context, where only enabling softirqs again makes the poll run at once. */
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

static void receive_frame(struct qprnic_eth *eth)
{
	const struct qprnic_eth_desc *desc = qprnic_ring_entry(&eth->rx.ring, eth->rx.done);
	u32 length = le32_to_cpu(READ_ONCE(desc->received));
	struct qprnic_dev *dev = eth->dev;
	struct sk_buff *skb = ring_take(dev->hw.dev, &eth->rx);

	skb_put(skb, clamp_t(u32, length, ETH_HLEN, skb_tailroom(skb)));
	atomic64_inc(&dev->counters.driver.eth_rx_packets);
	atomic64_add(skb->len, &dev->counters.driver.eth_rx_bytes);
	skb->protocol = eth_type_trans(skb, dev->netdev);
	napi_gro_receive(&eth->napi, skb);
}

static int qprnic_poll(struct napi_struct *napi, int budget)
{
	struct qprnic_eth *eth = container_of(napi, struct qprnic_eth, napi);
	int count = min_t(u32, ring_finished(&eth->rx), budget);
	int i;

	finish_transmits(eth, budget);
	for (i = 0; i < count; i++)
		receive_frame(eth);
	if (budget)
		refill(eth, GFP_ATOMIC);
	if (count == budget)
		return count;

	/* While we still own the rings. An interrupt from here on makes NAPI poll again. */
	qprnic_ring_arm(&eth->tx.ring, false);
	qprnic_ring_arm(&eth->rx.ring, false);
	if (ring_finished(&eth->tx) || ring_finished(&eth->rx))
		return budget;
	napi_complete_done(napi, count);
	return count;
}

void qprnic_netdev_interrupt(struct qprnic_dev *dev)
{
	struct qprnic_eth *eth = netdev_priv(dev->netdev);

	napi_schedule(&eth->napi);
}

void qprnic_netdev_update_link(struct qprnic_dev *dev)
{
	struct qprnic_eth *eth = netdev_priv(dev->netdev);
	struct net_device *netdev = dev->netdev;
	bool link;

	spin_lock_bh(&eth->port_lock);
	if (!qplib_stopped(&dev->hw)) {
		WRITE_ONCE(dev->link_speed, qplib_read(&dev->hw, QPRNIC_REG_LINK_SPEED));
		WRITE_ONCE(dev->link_pause, qplib_read(&dev->hw, QPRNIC_REG_LINK_PAUSE));
	}
	link = eth->up && !qplib_stopped(&dev->hw) &&
	       (qplib_read(&dev->hw, QPRNIC_REG_STATUS) & QPRNIC_STATUS_LINK_UP);
	if (link != netif_carrier_ok(netdev)) {
		if (link)
			netif_carrier_on(netdev);
		else
			netif_carrier_off(netdev);
		if (QPRNIC_REPORTS_CARRIER)
			qprnic_dispatch_event(dev, link ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
					      QPRNIC_PORT);
	}
	spin_unlock_bh(&eth->port_lock);
}

static void qprnic_set_rx_mode(struct net_device *netdev)
{
	struct qprnic_eth *eth = netdev_priv(netdev);

	spin_lock_bh(&eth->port_lock);
	qplib_write(&eth->dev->hw, QPRNIC_REG_PORT_CONTROL,
		    (eth->up ? QPRNIC_PORT_UP : 0) |
		    (netdev->flags & IFF_PROMISC ? QPRNIC_PORT_PROMISCUOUS : 0));
	spin_unlock_bh(&eth->port_lock);
}

static void set_port(struct qprnic_eth *eth, bool up)
{
	scoped_guard(spinlock_bh, &eth->port_lock)
		eth->up = up;
	qprnic_set_rx_mode(eth->dev->netdev);
	qprnic_netdev_update_link(eth->dev);
}

static void write_address_and_mtu(struct qprnic_dev *dev)
{
	const u8 *address = dev->netdev->dev_addr;

	qplib_write(&dev->hw, QPRNIC_REG_PORT_MAC_LO, get_unaligned_le32(address));
	qplib_write(&dev->hw, QPRNIC_REG_PORT_MAC_HI, get_unaligned_le16(address + 4));
	qplib_write(&dev->hw, QPRNIC_REG_PORT_MTU, dev->netdev->mtu);
	/* Writes are posted, and a command could overtake them. */
	qplib_read(&dev->hw, QPRNIC_REG_PORT_MTU);
}

static void empty_rings(struct qprnic_eth *eth)
{
	cancel_delayed_work_sync(&eth->refill_work);
	ring_empty(eth->dev->hw.dev, &eth->tx);
	ring_empty(eth->dev->hw.dev, &eth->rx);
}

static int start_rings(struct qprnic_eth *eth)
{
	struct qprnic_cmd cmd = qplib_cmd_init(QPRNIC_CMD_START_ETH, 0);
	struct qprnic_dev *dev = eth->dev;
	int err;

	write_address_and_mtu(dev);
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

static void stop_rings(struct qprnic_eth *eth)
{
	if (!eth->rings_started)
		return;
	eth->rings_started = false;
	napi_disable(&eth->napi);
	netif_tx_disable(eth->dev->netdev);
	qplib_cmd_destroy(&eth->dev->hw, QPRNIC_CMD_STOP_ETH, 0);
	empty_rings(eth);
}

static int qprnic_open(struct net_device *netdev)
{
	struct qprnic_eth *eth = netdev_priv(netdev);
	int err = start_rings(eth);

	if (!err)
		set_port(eth, true);
	return err;
}

static int qprnic_stop(struct net_device *netdev)
{
	struct qprnic_eth *eth = netdev_priv(netdev);

	set_port(eth, false);
	stop_rings(eth);
	return 0;
}

/* The link stays up, so RDMA connections go on. */
static int qprnic_change_mtu(struct net_device *netdev, int mtu)
{
	struct qprnic_eth *eth = netdev_priv(netdev);
	unsigned int old_mtu = netdev->mtu;
	int err;

	stop_rings(eth);
	WRITE_ONCE(netdev->mtu, mtu);
	err = netif_running(netdev) ? start_rings(eth) : 0;
	if (!err)
		return 0;

	/* The core takes a failure to mean that nothing has changed. */
	WRITE_ONCE(netdev->mtu, old_mtu);
	/* An interface that is up has its rings, or else the adapter starts afresh. */
	if (start_rings(eth))
		qplib_reset(&eth->dev->hw);
	return err;
}

static void qprnic_get_stats64(struct net_device *netdev, struct rtnl_link_stats64 *stats)
{
	const struct qprnic_counters *counters = &qprnic_netdev_owner(netdev)->counters;

	stats->rx_packets = atomic64_read(&counters->driver.eth_rx_packets);
	stats->rx_bytes = atomic64_read(&counters->driver.eth_rx_bytes);
	stats->rx_missed_errors = qprnic_port_counter(counters, QPRNIC_SLOT(eth_rx_dropped));
	stats->tx_packets = atomic64_read(&counters->driver.eth_tx_packets);
	stats->tx_bytes = atomic64_read(&counters->driver.eth_tx_bytes);
	stats->tx_dropped = atomic64_read(&counters->driver.eth_tx_dropped);
}

static const struct net_device_ops qprnic_netdev_ops = {
	.ndo_open = qprnic_open,
	.ndo_stop = qprnic_stop,
	.ndo_start_xmit = qprnic_start_xmit,
	.ndo_set_rx_mode = qprnic_set_rx_mode,
	.ndo_set_mac_address = eth_mac_addr,
	.ndo_validate_addr = eth_validate_addr,
	.ndo_change_mtu = qprnic_change_mtu,
	.ndo_get_stats64 = qprnic_get_stats64,
};

int qprnic_netdev_attach(struct qprnic_dev *dev)
{
	int err = 0;

	rtnl_lock();
	if (netif_running(dev->netdev))
		err = qprnic_open(dev->netdev);
	if (!err)
		netif_device_attach(dev->netdev);
	rtnl_unlock();
	return err;
}

void qprnic_netdev_detach(struct qprnic_dev *dev)
{
	rtnl_lock();
	netif_device_detach(dev->netdev);
	qprnic_stop(dev->netdev);
	rtnl_unlock();
}

static void describe_netdev(struct qprnic_dev *dev)
{
	struct net_device *netdev = dev->netdev;
	u8 address[ETH_ALEN];

	put_unaligned_le32(qplib_read(&dev->hw, QPRNIC_REG_FACTORY_MAC_LO), address);
	put_unaligned_le16(qplib_read(&dev->hw, QPRNIC_REG_FACTORY_MAC_HI), address + 4);
	eth_hw_addr_set(netdev, address);
	SET_NETDEV_DEV(netdev, dev->hw.dev);
	netdev->netdev_ops = &qprnic_netdev_ops;
	netdev->ethtool_ops = &qprnic_ethtool_ops;
	netdev->features |= NETIF_F_HIGHDMA;
	netdev->min_mtu = QPRNIC_MIN_MTU;
	netdev->max_mtu = QPRNIC_MAX_MTU;
}

static void free_eth(struct qprnic_dev *dev)
{
	struct qprnic_eth *eth = netdev_priv(dev->netdev);

	qplib_ring_free(dev->hw.dev, &eth->rx.mem);
	qplib_ring_free(dev->hw.dev, &eth->tx.mem);
	free_netdev(dev->netdev);
}

/* It cannot be opened until qprnic_netdev_attach(). */
int qprnic_netdev_register(struct qprnic_dev *dev)
{
	struct qprnic_ring_shape shape = qprnic_shape(QPRNIC_ETH_ENTRIES, QPRNIC_ETH_DESC_SHIFT);
	struct qprnic_eth *eth;
	int err;

	dev->netdev = alloc_etherdev(sizeof(*eth));
	if (!dev->netdev)
		return -ENOMEM;
	eth = netdev_priv(dev->netdev);
	eth->dev = dev;
	eth->tx.direction = DMA_TO_DEVICE;
	eth->rx.direction = DMA_FROM_DEVICE;
	spin_lock_init(&eth->port_lock);
	INIT_DELAYED_WORK(&eth->refill_work, refill_work);
	netif_napi_add(dev->netdev, &eth->napi, qprnic_poll);
	describe_netdev(dev);
	netif_carrier_off(dev->netdev);

	rtnl_lock();
	err = qplib_ring_alloc(dev->hw.dev, &eth->tx.mem, &eth->tx.ring, shape) ?:
	      qplib_ring_alloc(dev->hw.dev, &eth->rx.mem, &eth->rx.ring, shape) ?:
	      register_netdevice(dev->netdev);
	if (!err)
		netif_device_detach(dev->netdev);
	rtnl_unlock();
	if (err)
		free_eth(dev);
	return err;
}

void qprnic_netdev_unregister(struct qprnic_dev *dev)
{
	unregister_netdev(dev->netdev);
	free_eth(dev);
}
