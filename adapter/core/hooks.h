/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Where faults and the strict card attach. An adapter that has neither tests a pointer, no more. */
#ifndef QPRNIC_CORE_HOOKS_H
#define QPRNIC_CORE_HOOKS_H

#include "base/facts.h"
#include "base/pieces.h"
#include "qprnic_cmd.h"

struct nic;
struct send_request;

/* Zero or false lets things take their course. Any other answer sets @reason. */
struct fault_hooks {
	/* After an error it is asked about the same WQE until one of the next two is called. */
	enum qprnic_wc_status (*fail_work_request)(struct qp *qp, uint8_t opcode,
						   struct reason *reason);
	/* A send request is about to complete with an error. */
	void (*request_failed)(struct qp *qp);
	/* The QP is being reset or destroyed. */
	void (*qp_reset)(struct qp *qp);

	/* Each of these is asked once for each event. */
	bool (*withhold_receive)(struct qp *qp, struct reason *reason);
	/* A message has filled a receive, which is about to complete. */
	enum qprnic_wc_status (*fail_receive)(struct qp *qp, struct reason *reason);
	bool (*refuse_connection)(struct nic *nic, const uint8_t *peer_mac, struct reason *reason);
	/* Returns for how many nanoseconds, or NEVER. */
	uint64_t (*stall_connection)(struct nic *nic, const uint8_t *peer_mac,
				     struct reason *reason);
	enum qprnic_cmd_status (*fail_command)(struct nic *nic, const struct qprnic_cmd *cmd,
					       struct reason *reason);
	bool (*stall_command)(struct nic *nic, const struct qprnic_cmd *cmd);
	bool (*fail_page_fault)(struct qp *qp, struct reason *reason);
	/* Returns for how many nanoseconds. */
	uint64_t (*delay_page_fault)(struct qp *qp);
	bool (*lose_interrupt)(struct nic *nic, unsigned int vector);
};

#define injected(nic, hook, ...) ((nic)->faults ? (nic)->faults->hook(__VA_ARGS__) : 0)
#define tell_faults(nic, hook, ...) ((nic)->faults ? (nic)->faults->hook(__VA_ARGS__) : (void)0)

struct strict_hooks {
	/* May set qp->strict. Says false for want of memory. */
	bool (*create_qp)(struct qp *qp);
	/* The process with that doorbell page polls a CQ, or arms one. */
	void (*poll)(struct nic *nic, unsigned int page);
	/* For an MR that has a bitmap of unmapped pages. @offset counts from its first byte. */
	void (*use_memory)(const struct qp *qp, const struct mr *mr, uint64_t offset,
			   uint64_t length);

	/* The rest are called only for a QP that has qp->strict. */
	void (*reset_qp)(struct qp *qp);
	void (*destroy_qp)(struct qp *qp);
	/* Takes the place of watching the send queue, so that every post rings. */
	void (*doorbell)(struct qp *qp);
	/* Reads some of the new WQEs before a turn of sending. Says whether there are more. */
	bool (*read_ahead)(struct qp *qp);
	bool (*holds_request)(const struct qp *qp, uint32_t index);
	void (*start_request)(struct qp *qp, const struct send_request *request);
	/* The last of the request's buffer is about to be sent, perhaps not for the first time. */
	void (*finish_buffer)(struct qp *qp, const struct send_request *request);
	/* A request has succeeded. The hook is to call sq_push_completions() for it later. */
	void (*delay_completion)(struct qp *qp);
	/* Both push the delayed completions: the oldest WQE fails, or the state changes. */
	void (*fail_request)(struct qp *qp);
	void (*change_state)(struct qp *qp);
	/* Says whether it has placed this fragment of the peer's write itself. */
	bool (*places_write)(const struct qp *qp, uint32_t key, const struct pieces *to,
			     const struct fragment *fragment);
};

#define ask_strict(qp, hook, ...) ((qp)->strict && (qp)->nic->strict->hook(qp, ##__VA_ARGS__))
#define tell_strict(qp, hook, ...) \
	((qp)->strict ? (qp)->nic->strict->hook(qp, ##__VA_ARGS__) : (void)0)

/*
 * Set while a strict card holds back some bytes of a write. They must land before a completion,
 * another access, or the memory's going away. A completion of any adapter counts, since one program
 * can own both ends, so the whole process has one such hook.
 */
extern void (*late_write_hook)(void);

static inline void finish_late_write(void)
{
	if (late_write_hook)
		late_write_hook();
}

#endif
