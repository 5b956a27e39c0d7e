/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The points at which a fault can be injected. An adapter has none of this while there is none. */
#ifndef QPRNIC_CORE_HOOKS_H
#define QPRNIC_CORE_HOOKS_H

#include "qprnic_cmd.h"

struct nic;
struct qp;

/* Zero or false lets things take their course. Any other answer sets nic->injection. */
struct nic_hooks {
	/* After an error it is asked again about the same WQE, until one of the next two is called. */
	enum qprnic_wc_status (*fail_work_request)(struct qp *qp, uint8_t opcode);
	/* A send request is about to complete with an error. */
	void (*request_failed)(struct qp *qp);
	/* The QP is being reset or destroyed. */
	void (*qp_reset)(struct qp *qp);

	/* Each of these is asked once for each event. */
	bool (*withhold_receive)(struct qp *qp);
	bool (*refuse_connection)(struct nic *nic, const uint8_t *peer_mac);
	/* For how many nanoseconds, or NEVER. */
	uint64_t (*stall_connection)(struct nic *nic, const uint8_t *peer_mac);
	enum qprnic_cmd_status (*fail_command)(struct nic *nic, const struct qprnic_cmd *cmd);
	bool (*stall_command)(struct nic *nic, const struct qprnic_cmd *cmd);
	bool (*fail_page_fault)(struct qp *qp);
	/* For how many nanoseconds. */
	uint64_t (*delay_page_fault)(struct qp *qp);
	bool (*lose_interrupt)(struct nic *nic, unsigned int vector);
};

#define injected(nic, hook, ...) ((nic)->hooks ? (nic)->hooks->hook(__VA_ARGS__) : 0)
#define tell_hooks(nic, hook, ...) ((nic)->hooks ? (nic)->hooks->hook(__VA_ARGS__) : (void)0)

#endif
