/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* An adapter in this process, with the least of a driver. */
#ifndef QPRNIC_FUZZ_GUEST_H
#define QPRNIC_FUZZ_GUEST_H

#include "observers/records.h"
#include "pci/function.h"

enum {
	PAGE = 4096,
	GUEST_NQ = 1
};

struct guest_ring {
	struct qprnic_ring host;
	struct qprnic_ring_desc desc;
	void *memory;
};

struct guest {
	struct function function;
	struct records records;
	/* The guest's RAM starts at bus address zero, where a fuzzer finds it most easily. */
	uint8_t *memory;
	uint32_t size;
	uint32_t used;
	uint8_t *card_memory; /* a page */

	struct guest_ring commands;
	struct guest_ring eq;
	struct guest_ring nq;
	const union qprnic_counter_set *counters;
	const struct qprnic_opcode_block *opcodes;
};

/* Starts the adapter with its EQ and one NQ, and brings the link up. */
void guest_start(struct guest *guest, const struct function_config *config,
		 struct ethernet_switch *ethernet, uint32_t memory_size);
void guest_stop(struct guest *guest);

/* Returns the bus address of whole zeroed pages. */
uint32_t guest_allocate(struct guest *guest, uint32_t length);
struct qprnic_ring_desc guest_ring_open(struct guest *guest, struct guest_ring *ring,
					struct qprnic_ring_shape shape);
/* Publishes what was added, and rings only if the adapter asks for that. */
void guest_submit(struct guest *guest, struct guest_ring *ring, unsigned int page,
		  uint32_t doorbell);

/* Returns the entry that the adapter has answered in, unless it has stopped. */
const struct qprnic_cmd *guest_try(struct guest *guest, const struct qprnic_cmd *cmd);
void guest_command(struct guest *guest, struct qprnic_cmd cmd);
/* Takes the next event of this type, which must exist, and skips those of other types. */
const struct qprnic_event *guest_event(struct guest *guest, enum qprnic_event_type type);

/* Asserts that the opcode counts add up to the port's. */
void guest_check_sums(const struct guest *guest);

#endif
