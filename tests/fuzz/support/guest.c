// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "support/guest.h"

#include <stdlib.h>

#include "support/clock.h"

enum {
	/* Left unused, for the rings that a fuzzer makes. */
	SPARE_MEMORY = 4 * PAGE,
	NOTIFY_RING_DEPTH = 8,
	ONE_CHUNK_SHIFT = 31,
	TURNS_PER_COMMAND = 16,
};

uint32_t guest_allocate(struct guest *guest, uint32_t length)
{
	uint32_t addr = guest->used;

	guest->used += (length + PAGE - 1) / PAGE * PAGE;
	assert(guest->used <= guest->size);
	return addr;
}

struct qprnic_ring_desc guest_ring_open(struct guest *guest, struct guest_ring *ring,
					struct qprnic_ring_shape shape)
{
	uint32_t addr = guest_allocate(guest, qprnic_ring_size(shape));

	ring->memory = guest->memory + addr;
	ring->desc = (struct qprnic_ring_desc){
		.pages = { .addr = addr, .page_shift = QPRNIC_MIN_PAGE_SHIFT },
		.depth_shift = shape.depth_shift,
		.stride_shift = shape.stride_shift,
	};
	qprnic_ring_init(&ring->host, shape, &ring->memory, ONE_CHUNK_SHIFT);
	return ring->desc;
}

void guest_submit(struct guest *guest, struct guest_ring *ring, unsigned int page,
		  uint32_t doorbell)
{
	qprnic_ring_publish(&ring->host);
	if (qprnic_ring_needs_doorbell(&ring->host))
		function_doorbell(&guest->function, page, doorbell);
}

const struct qprnic_cmd *guest_try(struct guest *guest, const struct qprnic_cmd *cmd)
{
	struct qprnic_ring *ring = &guest->commands.host;
	struct qprnic_cmd *entry = qprnic_ring_entry(ring, ring->index++);

	*entry = *cmd;
	guest_submit(guest, &guest->commands, QPRNIC_DRIVER_DOORBELL_PAGE,
		     qprnic_doorbell(QPRNIC_DOORBELL_CMD, 0));
	for (int turn = 0; turn < TURNS_PER_COMMAND; turn++) {
		sim_turn();
		if (qprnic_ring_adapter_index(ring) == ring->index)
			return entry;
	}
	return NULL;
}

void guest_command(struct guest *guest, struct qprnic_cmd cmd)
{
	const struct qprnic_cmd *answer = guest_try(guest, &cmd);

	assert(answer && answer->status == QPRNIC_CMD_OK);
}

const struct qprnic_event *guest_event(struct guest *guest, enum qprnic_event_type type)
{
	struct qprnic_ring *eq = &guest->eq.host;
	const struct qprnic_event *event;

	do {
		assert(qprnic_ring_ready(eq));
		event = qprnic_ring_entry(eq, eq->index++);
		qprnic_ring_publish(eq);
	} while (event->type != type);
	return event;
}

static void ignore_interrupt(struct function *function, unsigned int vector)
{
	assert(vector <= QPRNIC_MAX_NQS);
}

static void enable(struct guest *guest)
{
	struct qprnic_ring_shape shape = { QPRNIC_CMD_DEPTH_SHIFT, QPRNIC_CMD_SHIFT };
	uint32_t counters = guest_allocate(guest, QPRNIC_COUNTER_SETS * sizeof(*guest->counters));
	struct function *function = &guest->function;

	guest->counters = (void *)(guest->memory + counters);
	function_set_bus_master(function, true);
	function_write(function, QPRNIC_REG_DRIVER_VERSION, QPRNIC_INTERFACE_VERSION);
	function_write(function, QPRNIC_REG_CMD_RING_LO,
		       guest_ring_open(guest, &guest->commands, shape).pages.addr);
	guest->commands.host.control->lease = 1;
	function_write(function, QPRNIC_REG_COUNTERS_LO, counters);
	function_write(function, QPRNIC_REG_CONTROL, QPRNIC_CONTROL_ENABLE);
}

static void create_notify_rings(struct guest *guest)
{
	struct qprnic_cmd eq = { .opcode = QPRNIC_CMD_CREATE_EQ };
	struct qprnic_cmd nq = { .opcode = QPRNIC_CMD_CREATE_NQ, .id = GUEST_NQ };

	eq.create_eq.ring = guest_ring_open(guest, &guest->eq,
					    qprnic_shape(NOTIFY_RING_DEPTH, QPRNIC_EVENT_SHIFT));
	nq.create_nq.ring = guest_ring_open(guest, &guest->nq,
					    qprnic_shape(NOTIFY_RING_DEPTH, QPRNIC_NQE_SHIFT));
	nq.create_nq.opcode_block = guest_allocate(guest, sizeof(*guest->opcodes));
	guest->opcodes = (void *)(guest->memory + nq.create_nq.opcode_block);
	guest_command(guest, eq);
	guest_command(guest, nq);
}

void guest_start(struct guest *guest, const struct function_config *config,
		 struct ethernet_switch *ethernet, uint32_t memory_size)
{
	/* The memory is kept between runs, since a new block would cost more than a run. */
	uint8_t *memory = guest->memory ? guest->memory : aligned_alloc(PAGE, memory_size);
	uint8_t *card_memory = guest->card_memory ?: aligned_alloc(PAGE, PAGE);

	assert(memory && card_memory && (!guest->memory || guest->size == memory_size));
	memset(memory, 0, memory_size);
	*guest = (struct guest){ .memory = memory, .size = memory_size, .used = SPARE_MEMORY };
	guest->card_memory = memset(card_memory, 0, PAGE);
	guest->function.nic.memory = (struct device_memory){ card_memory, PAGE };
	guest->function.interrupt = ignore_interrupt;
	function_init(&guest->function, config, ethernet);
	records_attach(&guest->records, &guest->function.nic.port, "guest");
	if (config->strict)
		strict_attach(&guest->function.nic, config->seed);
	dma_add_region(&guest->function.nic.dma, 0, memory_size, memory);
	enable(guest);
	create_notify_rings(guest);
	function_write(&guest->function, QPRNIC_REG_PORT_MTU, QPRNIC_MAX_MTU);
	function_write(&guest->function, QPRNIC_REG_PORT_CONTROL, QPRNIC_PORT_UP);
}

/* Every failure must have been given a reason. */
static void check_journal(struct journal *journal)
{
	assert(!journal->counts[QPRNIC_NO_REASON]);
	for (uint64_t index = journal_lost(journal); index < journal->added; index++) {
		const struct journal_entry *entry = journal_at(journal, index);

		assert(qprnic_reason_name(entry->reason) && *entry->facts);
		assert(!strstr(entry->facts, "(null)") && !strstr(entry->what.text, "(null)"));
	}
}

void guest_stop(struct guest *guest)
{
	function_reset(&guest->function);
	check_journal(&guest->records.journal);
}

void guest_check_sums(const struct guest *guest)
{
	struct qprnic_opcode_count sum[QPRNIC_DIRECTIONS] = {};

	for (int direction = 0; direction < QPRNIC_DIRECTIONS; direction++) {
		for (int opcode = 0; opcode < QPRNIC_OPCODES; opcode++) {
			sum[direction].packets += guest->opcodes->count[direction][opcode].packets;
			sum[direction].bytes += guest->opcodes->count[direction][opcode].bytes;
		}
	}
	assert(sum[QPRNIC_RX].packets == guest->counters->rx_pkts);
	assert(sum[QPRNIC_RX].bytes == guest->counters->rx_bytes);
	assert(sum[QPRNIC_TX].packets == guest->counters->tx_pkts);
	assert(sum[QPRNIC_TX].bytes == guest->counters->tx_bytes);
}
