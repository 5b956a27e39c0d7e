/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The state of one adapter that all of its queues share. */
#ifndef QPRNIC_CORE_NIC_H
#define QPRNIC_CORE_NIC_H

#include "base/loop.h"
#include "base/table.h"
#include "base/util.h"
#include "core/activity.h"
#include "core/hooks.h"
#include "core/notify_ring.h"
#include "switch/switch.h"

/* What differs between the protocols. */
struct protocol {
	const char *name;
	uint32_t features; /* the QPRNIC_FEATURE_ flags that come with this protocol */

	/* Says false for want of memory. */
	bool (*start)(struct nic *nic);
	/* Runs after the last QP is gone. */
	void (*stop)(struct nic *nic);
	/* The commands that only this protocol has. For @reason, see refuse_command(). */
	enum qprnic_cmd_status (*command)(struct nic *nic, struct qprnic_cmd *cmd,
					  struct reason *reason);

	/* A frame from the switch. */
	void (*receive)(struct switch_port *port, const struct frame *frame);

	/* These three are optional. The first says false for want of memory. */
	bool (*create_qp)(struct qp *qp);
	void (*destroy_qp)(struct qp *qp);
	void (*query_qp)(const struct qp *qp, struct qprnic_qp_attr *attr);
	/* Its own attributes, and a move to any state but RESET and ERROR. All or nothing. */
	enum qprnic_cmd_status (*modify_qp)(struct qp *qp, const struct qprnic_qp_attr *attr,
					    struct reason *reason);
	/* The QP has failed, was reset or is being destroyed. */
	void (*abandon_qp)(struct qp *qp);
	/* One bounded turn of sending. Says whether there was work. */
	bool (*transmit)(struct qp *qp);
};

/* A receive context: an NQ, and the opcode counts of the QPs whose receive CQ it serves. */
struct context {
	struct notify_ring nq;
	struct qprnic_opcode_block *opcodes;
};

struct ethernet {
	bool started;
	struct ring tx;
	struct ring rx;
	struct task task;
	struct link_waiter waiter;
};

/* Memory on the card. */
struct device_memory {
	uint8_t *data;
	uint64_t size;
};

struct nic {
	const char *name;
	/* These two are the PCI function's. After a fault, the adapter stops once the turn is over. */
	void (*interrupt)(struct nic *nic, unsigned int vector);
	void (*fault)(struct nic *nic, enum qprnic_fault fault);
	const struct protocol *protocol;
	uint32_t features; /* those of the protocol's that this adapter has */
	void *protocol_state;
	const struct fault_hooks *faults;  /* NULL while no fault needs them */
	const struct strict_hooks *strict; /* NULL unless the card is strict */
	struct dma dma;
	struct device_memory memory;

	struct switch_port port;
	uint32_t mtu;
	bool promiscuous;
	bool rx_offload;
	struct event_source link_events;
	struct ethernet ethernet;

	union qprnic_counter_set *counter_sets;
	uint32_t optional_counters;
	struct notify_ring eq;
	struct context contexts[QPRNIC_MAX_NQS + 1]; /* by NQ number, from 1 */
	struct task_group qp_tasks;
	struct table qps;
	struct table cqs;
	struct table srqs;
	struct table mrs;
	uint64_t registrations; /* numbers the contents of MRs, which windows rely on */
	uint32_t page_fault_tokens;

	struct payload_counts payload; /* of all its QPs, ever */
	LIST_HEAD(processes, process) processes;
	uint64_t epochs; /* the last that a QP was given */
};

static inline bool nic_has(const struct nic *nic, uint32_t feature)
{
	return nic->features & feature;
}

static inline bool nic_is_roce(const struct nic *nic)
{
	return nic_has(nic, QPRNIC_FEATURE_ROCE);
}

#define nic_observe(nic, ...) port_observe(&(nic)->port, __VA_ARGS__)

/* For a command's handler that has more to say than the status. @out is its last parameter. */
static inline enum qprnic_cmd_status refuse_command(enum qprnic_cmd_status status,
						    struct reason *out, struct reason reason)
{
	*out = reason;
	return status;
}

/* The set for what belongs to no QP, and for a QP that is bound to no other set. */
static inline union qprnic_counter_set *port_counters(const struct nic *nic)
{
	return &nic->counter_sets[QPRNIC_DEFAULT_COUNTER_SET];
}

/* Memory is about to be the guest's again, so nothing may point at it from one turn to the next. */
static inline void nic_let_go_of_memory(struct nic *nic)
{
	finish_late_write();
	link_return_payloads(&nic->port);
}

/* Publishes our index, with an interrupt if the driver asked for one. */
static inline void nic_publish(struct nic *nic, struct ring *ring, unsigned int vector)
{
	ring_publish(ring);
	if (ring_take_arm(ring))
		nic->interrupt(nic, vector);
}

/* We are the only writer, so it is enough that readers see the store whole. */
static always_inline void count(__le64 *counter, uint64_t amount)
{
	__atomic_store_n(counter, __atomic_load_n(counter, __ATOMIC_RELAXED) + amount,
			 __ATOMIC_RELAXED);
}

/* Whether a new object may take this number. */
static inline enum qprnic_cmd_status check_number_free(const struct table *table, uint32_t number,
						       uint32_t limit)
{
	if (number >= limit)
		return QPRNIC_CMD_BAD_PARAMETER;
	return table_get(table, number) ? QPRNIC_CMD_EXISTS : QPRNIC_CMD_OK;
}

/* Stores a copy of @object on the heap under a free number. NULL for want of memory. */
void *nic_store(struct table *table, uint32_t number, const void *object, size_t size);

enum qprnic_cmd_status nic_create_eq(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status nic_create_nq(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status nic_create_pd(struct nic *nic, struct qprnic_cmd *cmd);
enum qprnic_cmd_status nic_copy_dm(struct nic *nic, struct qprnic_cmd *cmd);
/* NULL unless that NQ was created. */
struct context *nic_context(struct nic *nic, uint32_t nq);

#endif
