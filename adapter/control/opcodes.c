// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What each opcode of the opcode counters means. */
#include "control/answers.h"

#include "iwarp/wire.h"

static const char *const services[SERVICE_MASK + 1] = {
	[SERVICE_RC] = "RC ",
	[SERVICE_UC] = "UC ",
	[SERVICE_UD] = "UD ",
	[SERVICE_XRC] = "XRC ",
};

static const char *const operations[OPERATIONS] = {
	[OP_SEND_FIRST] = "send first",
	[OP_SEND_MIDDLE] = "send middle",
	[OP_SEND_LAST] = "send last",
	[OP_SEND_LAST_IMM] = "send last with immediate",
	[OP_SEND_ONLY] = "send only",
	[OP_SEND_ONLY_IMM] = "send only with immediate",
	[OP_WRITE_FIRST] = "write first",
	[OP_WRITE_MIDDLE] = "write middle",
	[OP_WRITE_LAST] = "write last",
	[OP_WRITE_LAST_IMM] = "write last with immediate",
	[OP_WRITE_ONLY] = "write only",
	[OP_WRITE_ONLY_IMM] = "write only with immediate",
	[OP_READ_REQUEST] = "read request",
	[OP_READ_RESPONSE_FIRST] = "read response first",
	[OP_READ_RESPONSE_MIDDLE] = "read response middle",
	[OP_READ_RESPONSE_LAST] = "read response last",
	[OP_READ_RESPONSE_ONLY] = "read response only",
	[OP_ACKNOWLEDGE] = "acknowledge",
	[OP_ATOMIC_ACKNOWLEDGE] = "atomic acknowledge",
	[OP_COMPARE_SWAP] = "compare and swap",
	[OP_FETCH_ADD] = "fetch and add",
	[OP_SEND_LAST_INV] = "send last with invalidate",
	[OP_SEND_ONLY_INV] = "send only with invalidate",
	[OP_FLUSH] = "flush",
	[OP_ATOMIC_WRITE] = "atomic write",
};

static const char *const rdmap_messages[] = {
	[RDMAP_WRITE] = "write",
	[RDMAP_READ_REQUEST] = "read request",
	[RDMAP_READ_RESPONSE] = "read response",
	[RDMAP_SEND] = "send",
	[RDMAP_SEND_INV] = "send with invalidate",
	[RDMAP_SEND_SE] = "solicited send",
	[RDMAP_SEND_SE_INV] = "solicited send with invalidate",
	[RDMAP_TERMINATE] = "terminate",
};

struct short_text opcode_name(bool roce, uint8_t opcode)
{
	const char *service = roce ? services[opcode & SERVICE_MASK] : "";
	const char *operation = NULL;

	if (roce && opcode == OPCODE_CNP)
		return text_of("CNP");
	if (roce)
		operation = operations[opcode % OPERATIONS];
	else if (opcode < ARRAY_SIZE(rdmap_messages))
		operation = rdmap_messages[opcode];
	return service && operation ? text_of("%s%s", service, operation) : text_of("unknown");
}
