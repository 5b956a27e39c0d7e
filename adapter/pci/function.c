// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pci/function.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "core/ethernet.h"
#include "core/qp.h"

enum {
	MAC_LOW_BYTES = 4,
	MAC_HIGH_BYTES = 2
};

static const char unshared_text[] =
	"cannot reach the guest's RAM. It must be shared, with no IOMMU in the guest: give "
	"QEMU -object memory-backend-memfd,id=ram,size=SIZE,share=on -machine memory-backend=ram";

static const char *const fault_texts[] = {
	[QPRNIC_FAULT_VERSION] = "the driver is of another release",
	[QPRNIC_FAULT_BUS_MASTER] = "bus mastering is off",
	[QPRNIC_FAULT_MEMORY] = unshared_text,
	[QPRNIC_FAULT_RING] = "the driver corrupted one of its rings",
	[QPRNIC_FAULT_INTERNAL] = "out of memory",
};

static void update_link(struct function *function)
{
	struct nic *nic = &function->nic;
	bool up = function->running && (function->port_control & QPRNIC_PORT_UP) &&
		  !function->link_cut;

	nic->promiscuous = function->port_control & QPRNIC_PORT_PROMISCUOUS;
	nic->rx_offload = function->port_control & QPRNIC_PORT_RX_OFFLOAD;
	if (up == nic->port.up)
		return;
	switch_set_link(&nic->port, up);
	if (!function->running)
		return;
	tell_trace(port_event, &nic->port, TRACE_LINK, up);
	count(&port_counters(nic)->link_down_events_phy, !up);
	event_raise(&nic->link_events, QPRNIC_EVENT_LINK);
}

static void link_event(struct switch_port *port, enum link_event event, uint64_t amount)
{
	static const size_t slots[] = {
		[LINK_DISCARDED] = QPRNIC_SLOT(tx_discards_phy),
		[LINK_PAUSED] = QPRNIC_SLOT(rx_pause_ctrl_phy),
		[LINK_RESUMED] = QPRNIC_SLOT(rx_global_pause_duration),
		[LINK_PAUSED_OTHER] = QPRNIC_SLOT(tx_pause_ctrl_phy),
	};
	struct function *function = container_of(port, struct function, nic.port);
	struct nic *nic = &function->nic;

	if (!function->running)
		return;
	if (event != LINK_CHANGED)
		count(&port_counters(nic)->slot[slots[event]], amount);
	else
		event_raise(&nic->link_events, QPRNIC_EVENT_LINK);
}

/* @reason is what the peers of the card's connections are told. */
static void free_objects(struct nic *nic, struct reason reason)
{
	struct srq *srq;
	struct qp *qp;
	struct cq *cq;
	struct mr *mr;

	/* Reset every QP first: freeing one would otherwise fail its peer on the same card. */
	table_for_each(&nic->qps, qp) {
		qp->state = QPRNIC_QP_RESET;
		qp->failure = reason;
	}
	table_for_each(&nic->qps, qp)
		qp_free(qp);
	nic->protocol->stop(nic);
	table_for_each(&nic->srqs, srq)
		srq_free(nic, srq);
	table_for_each(&nic->cqs, cq)
		cq_free(nic, cq);
	table_for_each(&nic->mrs, mr)
		mr_free(nic, mr);
}

static void stop(struct function *function)
{
	struct nic *nic = &function->nic;

	function->lease = 0;
	if (function->running) {
		function->running = false;
		update_link(function);
		commands_close(&function->commands);
		ethernet_stop(nic, NULL);
		/* Freeing the objects must not raise events. */
		nic->eq.nic = NULL;
		free_objects(nic, nic_observe(nic, WHY_CARD_STOPPING,
					      { function_has_failed(function) }));
		nic_observe(nic, NOTE_CARD_STOPPED);
		memset(&nic->eq, 0, sizeof(nic->eq));
		memset(nic->contexts, 0, sizeof(nic->contexts));
	}
	timer_cancel(&function->fault_timer);
	dma_unpin_all(&nic->dma);
}

static void record_fault_as(struct function *function, enum qprnic_fault fault, const char *text)
{
	if (function->fault || !fault)
		return;
	function->fault = fault;
	log_error("%s: %s", function->nic.name, text);
	nic_observe(&function->nic, NOTE_CARD_FAILED, { fault }, .text = text);
}

static void record_fault(struct function *function, enum qprnic_fault fault)
{
	record_fault_as(function, fault, fault_texts[fault]);
}

static void fault_timer_expired(struct timer *timer)
{
	stop(container_of(timer, struct function, fault_timer));
}

static void fault_after_turn(struct nic *nic, enum qprnic_fault fault)
{
	struct function *function = container_of(nic, struct function, nic);

	/* Zeros in place of lost RAM look like a corrupt ring, but the driver did no wrong. */
	if (nic->port.reads_zeros)
		return;
	record_fault(function, fault);
	timer_start(&function->fault_timer, 0);
}

static void interrupt(struct nic *nic, unsigned int vector)
{
	struct function *function = container_of(nic, struct function, nic);

	if (function->vanished || injected(nic, lose_interrupt, nic, vector))
		return;
	tell_trace(port_event, &nic->port, TRACE_INTERRUPT, vector);
	function->interrupt(function, vector);
}

static enum qprnic_fault refuse_driver(const struct function *function)
{
	uint32_t version = function->driver_version;

	log_error("%s: the driver has hardware interface %u.%u, and qprnicd has %d.%d: upgrade %s",
		  function->nic.name, version >> 16, version & UINT16_MAX, QPRNIC_VERSION_MAJOR,
		  QPRNIC_VERSION_MINOR,
		  version < QPRNIC_INTERFACE_VERSION ? "the driver" : "qprnicd");
	return QPRNIC_FAULT_VERSION;
}

static enum qprnic_fault try_start(struct function *function, bool again)
{
	struct nic *nic = &function->nic;
	uint32_t lease;

	if (function->driver_version != QPRNIC_INTERFACE_VERSION)
		return refuse_driver(function);
	if (!function->bus_master)
		return QPRNIC_FAULT_BUS_MASTER;
	nic->counter_sets = dma_pin(&nic->dma, function->counters,
				    QPRNIC_COUNTER_SETS * sizeof(*nic->counter_sets));
	if (!nic->counter_sets || !commands_open(&function->commands, nic, function->command_ring))
		return QPRNIC_FAULT_MEMORY;
	lease = qprnic_load_acquire(&function->commands.ring.control->lease);
	/* If the memory has just been lost, its front end reports that instead. */
	if (!lease)
		return nic->port.reads_zeros ? QPRNIC_FAULT_NONE : QPRNIC_FAULT_RING;
	if (!nic->protocol->start(nic))
		return QPRNIC_FAULT_INTERNAL;
	event_source_init(&nic->link_events, &nic->eq, 0);
	nic_observe(nic, NOTE_CARD_STARTED);
	/* After the note, since the totals leave out what the counters held at the start. */
	count(&port_counters(nic)->card_resets, again);
	function->running = true;
	function->lease = lease;
	update_link(function);
	return QPRNIC_FAULT_NONE;
}

void function_reset(struct function *function)
{
	stop(function);
	function->fault = QPRNIC_FAULT_NONE;
	function->was_refused = false;
	function->driver_version = 0;
	function->port_control = 0;
	function->command_ring = 0;
	function->counters = 0;
	function->nic.mtu = ETHERMTU;
	function->nic.optional_counters = 0;
	memcpy(function->nic.port.address, function->factory_mac, ETH_ALEN);
}

void function_init(struct function *function, const struct function_config *config,
		   struct ethernet_switch *ethernet)
{
	function->nic.name = config->name;
	function->nic.interrupt = interrupt;
	function->nic.fault = fault_after_turn;
	function->nic.protocol = config->protocol;
	/* Under memory pressure, qprnicd would wait in reclaim for its own invalidation. */
	function->nic.features =
		config->protocol->features & ~(config->slot ? QPRNIC_FEATURE_ON_DEMAND : 0);
	function->nic.port.receive = config->protocol->receive;
	function->nic.port.link_event = link_event;
	function->fault_timer.expired = fault_timer_expired;
	memcpy(function->factory_mac, config->mac, ETH_ALEN);
	function_reset(function);
	switch_plug(ethernet, &function->nic.port);
	link_configure(&function->nic.port, config->link);
}

void function_set_bus_master(struct function *function, bool enabled)
{
	function->bus_master = enabled;
	if (enabled || !function->running)
		return;
	/* A guest turns bus mastering off whenever it reboots, so nothing is logged. */
	function->fault = QPRNIC_FAULT_BUS_MASTER;
	stop(function);
}

void function_remove_memory(struct function *function, uint64_t start, bool lost)
{
	nic_let_go_of_memory(&function->nic);
	/* Every client unmaps its RAM as it disconnects, so nothing is logged. */
	if ((dma_remove_region(&function->nic.dma, start) || lost) && function->running) {
		function->fault = QPRNIC_FAULT_MEMORY;
		stop(function);
	}
	if (lost)
		function->nic.port.reads_zeros = false;
}

void function_refuse_access(struct function *function, uint64_t addr)
{
	function->was_refused = true;
	record_fault_as(function, QPRNIC_FAULT_MEMORY,
			text_of("the page at %#" PRIx64 " is not mapped for its DMA", addr).text);
}

void function_cut_link(struct function *function, bool cut)
{
	function->link_cut = cut;
	update_link(function);
}

void function_fail(struct function *function)
{
	if (!function->fault)
		function->fault = QPRNIC_FAULT_INTERNAL;
	timer_start(&function->fault_timer, 0);
}

void function_set_vanished(struct function *function, bool vanished)
{
	if (vanished)
		function_fail(function);
	else if (function->vanished)
		function_reset(function);
	function->vanished = vanished;
}

static uint32_t bytes_to_word(const uint8_t *bytes, size_t length)
{
	uint32_t word = 0;

	memcpy(&word, bytes, length);
	return word;
}

uint32_t function_read(struct function *function, uint32_t offset)
{
	const struct nic *nic = &function->nic;
	const struct link_settings *link = &nic->port.link.settings;

	if (function->vanished)
		return UINT32_MAX;
	switch (offset) {
	case QPRNIC_REG_MAGIC:
		return QPRNIC_MAGIC;
	case QPRNIC_REG_VERSION:
		return QPRNIC_INTERFACE_VERSION;
	case QPRNIC_REG_FEATURES:
		return nic->features | (nic->strict ? QPRNIC_FEATURE_STRICT : 0);
	case QPRNIC_REG_DRIVER_VERSION:
		return function->driver_version;
	case QPRNIC_REG_STATUS:
		return (function->running ? QPRNIC_STATUS_RUNNING : 0) |
		       (nic->port.up ? QPRNIC_STATUS_LINK_UP : 0);
	case QPRNIC_REG_FAULT:
		return function->fault;
	case QPRNIC_REG_HEARTBEAT:
		/* The data thread serves this read itself, so an answer proves that it is alive. */
		return function->running ? ++function->heartbeat : function->heartbeat;
	case QPRNIC_REG_FACTORY_MAC_LO:
		return bytes_to_word(function->factory_mac, MAC_LOW_BYTES);
	case QPRNIC_REG_FACTORY_MAC_HI:
		return bytes_to_word(function->factory_mac + MAC_LOW_BYTES, MAC_HIGH_BYTES);
	case QPRNIC_REG_PORT_MTU:
		return nic->mtu;
	case QPRNIC_REG_PORT_CONTROL:
		return function->port_control;
	case QPRNIC_REG_OPTIONAL_COUNTERS:
		return nic->optional_counters;
	case QPRNIC_REG_LINK_SPEED:
		return link->rate ? MAX((link->rate + MBIT / 2) / MBIT, 1) : 0;
	case QPRNIC_REG_LINK_PAUSE:
		return (link_may_be_paused(&nic->port) ? QPRNIC_PAUSE_RX : 0) |
		       (link->pfc ? QPRNIC_PAUSE_TX : 0);
	case QPRNIC_REG_INVALIDATE:
		/* This runs between turns, so no packet is half placed. */
		nic_let_go_of_memory(&function->nic);
		return 0;
	default:
		return 0;
	}
}

static void write_half(uint64_t *address, uint32_t offset, uint32_t value)
{
	memcpy((uint8_t *)address + offset % sizeof(*address), &value, sizeof(value));
}

void function_write(struct function *function, uint32_t offset, uint32_t value)
{
	struct nic *nic = &function->nic;

	if (function->vanished)
		return;
	switch (offset) {
	case QPRNIC_REG_CONTROL:
		if (!(value & QPRNIC_CONTROL_ENABLE))
			function_reset(function);
		else if (!function->running && !function->fault)
			record_fault(function, try_start(function, value & QPRNIC_CONTROL_RESTART));
		break;
	case QPRNIC_REG_DRIVER_VERSION:
		function->driver_version = value;
		break;
	case QPRNIC_REG_CMD_RING_LO:
	case QPRNIC_REG_CMD_RING_HI:
		write_half(&function->command_ring, offset, value);
		break;
	case QPRNIC_REG_COUNTERS_LO:
	case QPRNIC_REG_COUNTERS_HI:
		write_half(&function->counters, offset, value);
		break;
	case QPRNIC_REG_PORT_MAC_LO:
		memcpy(nic->port.address, &value, MAC_LOW_BYTES);
		break;
	case QPRNIC_REG_PORT_MAC_HI:
		memcpy(nic->port.address + MAC_LOW_BYTES, &value, MAC_HIGH_BYTES);
		break;
	case QPRNIC_REG_PORT_MTU:
		if (value >= QPRNIC_MIN_MTU && value <= QPRNIC_MAX_MTU)
			nic->mtu = value;
		break;
	case QPRNIC_REG_OPTIONAL_COUNTERS:
		nic->optional_counters = value & QPRNIC_COUNT_DOORBELLS;
		break;
	case QPRNIC_REG_PORT_CONTROL:
		function->port_control =
			value & (QPRNIC_PORT_UP | QPRNIC_PORT_PROMISCUOUS | QPRNIC_PORT_RX_OFFLOAD);
		update_link(function);
		break;
	default:
		break;
	}
}

static void driver_doorbell(struct function *function, uint32_t kind, uint32_t number)
{
	struct nic *nic = &function->nic;

	if (kind == QPRNIC_DOORBELL_CMD)
		commands_doorbell(&function->commands);
	else if (kind == QPRNIC_DOORBELL_EQ)
		notify_ring_drain(&nic->eq);
	else if (kind == QPRNIC_DOORBELL_NQ && nic_context(nic, number))
		notify_ring_drain(&nic_context(nic, number)->nq);
	else if (kind == QPRNIC_DOORBELL_ETH_TX)
		ethernet_doorbell(nic);
	else
		nic_observe(nic, NOTE_UNKNOWN_DOORBELL,
			    { QPRNIC_DRIVER_DOORBELL_PAGE, number, kind });
}

void function_doorbell(struct function *function, unsigned int page, uint32_t value)
{
	uint32_t kind = value >> QPRNIC_DOORBELL_KIND_SHIFT;
	uint32_t number = value & ((1U << QPRNIC_DOORBELL_KIND_SHIFT) - 1);

	if (!function->running)
		return;
	if (kind == QPRNIC_DOORBELL_QP)
		qp_doorbell(&function->nic, number, page);
	else if (kind == QPRNIC_DOORBELL_POLL && function->nic.strict)
		function->nic.strict->poll(&function->nic, page);
	else if (page == QPRNIC_DRIVER_DOORBELL_PAGE)
		driver_doorbell(function, kind, number);
	else
		nic_observe(&function->nic, NOTE_UNKNOWN_DOORBELL, { page, number, kind });
}
