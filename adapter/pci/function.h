/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The PCI function: its registers and doorbells, and how it starts and stops. */
#ifndef QPRNIC_PCI_FUNCTION_H
#define QPRNIC_PCI_FUNCTION_H

#include "pci/commands.h"

struct function {
	/* Set by whatever connects the function to a guest. */
	void (*interrupt)(struct function *function, unsigned int vector);
	bool bus_master;

	struct nic nic;
	struct commands commands;
	uint8_t factory_mac[ETH_ALEN];
	bool running;
	enum qprnic_fault fault;
	struct timer fault_timer;
	bool was_refused; /* the memory fault is a refused access, and not a guest that left */
	bool link_cut;
	bool vanished;
	/* The driver's lease while the function runs, else zero. A signal handler reads this. */
	volatile uint32_t lease;

	uint32_t driver_version;
	uint32_t port_control;
	uint32_t heartbeat;
	uint64_t command_ring;
	uint64_t counters;
};

enum slot_use {
	SLOT_OFF, /* a guest's card */
	SLOT_ON,
	SLOT_KEEP, /* the card stays on the bus if qprnicd dies */
};

struct function_config {
	const char *name;
	enum slot_use slot;
	const struct protocol *protocol;
	uint8_t mac[ETH_ALEN];
	bool strict;   /* this and @seed are for strict_attach() */
	uint64_t seed; /* of a strict card's random delays; the low 32 bits are used */
	struct link_settings link;
};

/* Losing bus mastering or memory is how a guest reboots or leaves, so that is no failure. */
static inline bool function_has_failed(const struct function *function)
{
	return function->fault && function->fault != QPRNIC_FAULT_BUS_MASTER &&
	       (function->fault != QPRNIC_FAULT_MEMORY || function->was_refused);
}

/* The driver has taken its memory back, since its reset got no answer. Safe in a signal handler. */
static inline bool function_lease_revoked(const struct function *function)
{
	return function->lease &&
	       qprnic_load_acquire(&function->commands.ring.control->lease) != function->lease;
}

void function_init(struct function *function, const struct function_config *config,
		   struct ethernet_switch *ethernet);
/* Stops all work and frees every object. Nothing touches guest memory afterwards. */
void function_reset(struct function *function);
void function_set_bus_master(struct function *function, bool enabled);
/* Stops the function if a ring or its counters were there, or if the RAM is @lost without notice. */
void function_remove_memory(struct function *function, uint64_t start, bool lost);
/* The host has refused an access. This is the fault with which the function then stops. */
void function_refuse_access(struct function *function, uint64_t addr);

/* Injected faults. Those that stop the function do so once this turn is over. */
void function_cut_link(struct function *function, bool cut);
void function_fail(struct function *function);
/* A vanished function reads as all ones and ignores writes. It returns in the reset state. */
void function_set_vanished(struct function *function, bool vanished);

uint32_t function_read(struct function *function, uint32_t offset);
void function_write(struct function *function, uint32_t offset, uint32_t value);
void function_doorbell(struct function *function, unsigned int page, uint32_t value);

#endif
