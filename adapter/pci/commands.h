/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The command ring. */
#ifndef QPRNIC_PCI_COMMANDS_H
#define QPRNIC_PCI_COMMANDS_H

#include "core/nic.h"

/* Whether an injected fault is holding up the oldest command. */
enum command_stall {
	COMMAND_FLOWING,
	COMMAND_STALLED,
	COMMAND_RESUMED,
};

struct commands {
	enum command_stall stall;
	unsigned int yielded; /* turns for which the oldest command has let QPs go first */
	struct nic *nic;
	struct ring ring;
	struct task task;
};

extern const struct named command_names[];

/* The number of the QP that the command acts on, or zero. */
uint32_t command_qpn(const struct qprnic_cmd *cmd);

/* False if the ring is not in the guest's memory. */
bool commands_open(struct commands *commands, struct nic *nic, uint64_t addr);
void commands_close(struct commands *commands);
void commands_resume(struct commands *commands);
void commands_doorbell(struct commands *commands);

#endif
