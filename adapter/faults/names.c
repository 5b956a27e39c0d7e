// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The words for opcodes and statuses in a fault's settings. */
#include "base/text.h"
#include "faults/spec.h"

#include <ctype.h>
#include <strings.h>

#include "pci/commands.h"

static const char receive[] = "receive";

const struct named qp_types[] = {
	{ "rc", QPRNIC_QP_RC },
	{ "uc", QPRNIC_QP_UC },
	{ "ud", QPRNIC_QP_UD },
	{ "xrc-send", QPRNIC_QP_XRC_SEND },
	{ "xrc-recv", QPRNIC_QP_XRC_RECV },
	{},
};

const struct named qp_states[] = {
	{ "reset", QPRNIC_QP_RESET }, { "init", QPRNIC_QP_INIT },
	{ "rtr", QPRNIC_QP_RTR },     { "rts", QPRNIC_QP_RTS },
	{ "sqd", QPRNIC_QP_SQD },     { "err", QPRNIC_QP_ERROR },
	{ "same", SAME_STATE },	      {},
};

static const struct named packets[] = {
	{ "send", PACKETS_SEND },
	{ "write", PACKETS_WRITE },
	{ "read", PACKETS_READ },
	{ "read-response", PACKETS_READ_RESPONSE },
	{ "atomic", PACKETS_ATOMIC },
	{ "ack", PACKETS_ACK },
	{},
};

static const struct named work_requests[] = {
	{ "send", 1 << QPRNIC_WQE_SEND | 1 << QPRNIC_WQE_SEND_IMM | 1 << QPRNIC_WQE_SEND_INV },
	{ "write", 1 << QPRNIC_WQE_WRITE | 1 << QPRNIC_WQE_WRITE_IMM },
	{ "read", QPRNIC_WQES_READ },
	{ "atomic", QPRNIC_WQES_ATOMIC | 1 << QPRNIC_WQE_ATOMIC_WRITE },
	{ "flush", 1 << QPRNIC_WQE_FLUSH },
	{ "reg-mr", 1 << QPRNIC_WQE_FAST_REG },
	{ "local-inv", 1 << QPRNIC_WQE_LOCAL_INV },
	{ "bind-mw", 1 << QPRNIC_WQE_BIND },
	{},
};

/* libibverbs' names, and its numbers too. */
static const struct named completion_statuses[] = {
	{ "loc-len-err", QPRNIC_WC_LOCAL_LENGTH },
	{ "loc-qp-op-err", QPRNIC_WC_LOCAL_OPERATION },
	{ "loc-prot-err", QPRNIC_WC_LOCAL_PROTECTION },
	{ "wr-flush-err", QPRNIC_WC_FLUSHED },
	{ "mw-bind-err", QPRNIC_WC_MEMORY_MANAGEMENT },
	{ "bad-resp-err", QPRNIC_WC_BAD_RESPONSE },
	{ "loc-access-err", QPRNIC_WC_LOCAL_ACCESS },
	{ "rem-inv-req-err", QPRNIC_WC_REMOTE_INVALID },
	{ "rem-access-err", QPRNIC_WC_REMOTE_ACCESS },
	{ "rem-op-err", QPRNIC_WC_REMOTE_OPERATION },
	{ "retry-exc-err", QPRNIC_WC_RETRY_EXCEEDED },
	{ "rnr-retry-exc-err", QPRNIC_WC_RNR_EXCEEDED },
	{ "fatal-err", QPRNIC_WC_FATAL },
	{ "resp-timeout-err", QPRNIC_WC_RESPONSE_TIMEOUT },
	{ "general-err", QPRNIC_WC_GENERAL },
	{},
};

static const struct named command_statuses[] = {
	{ "no-resources", QPRNIC_CMD_NO_RESOURCES },
	{ "unsupported", QPRNIC_CMD_UNSUPPORTED },
	{ "bad-parameter", QPRNIC_CMD_BAD_PARAMETER },
	{ "bad-memory", QPRNIC_CMD_BAD_MEMORY },
	{ "bad-state", QPRNIC_CMD_BAD_STATE },
	{ "not-found", QPRNIC_CMD_NOT_FOUND },
	{ "exists", QPRNIC_CMD_EXISTS },
	{ "in-use", QPRNIC_CMD_IN_USE },
	{ "address-in-use", QPRNIC_CMD_ADDRESS_IN_USE },
	{ "peer-gone", QPRNIC_CMD_PEER_GONE },
	{},
};

const char *setting_for(const struct named *table, uint32_t value)
{
	while (table->name && table->value != value)
		table++;
	return table->name;
}

const char *opcode_setting(enum trigger trigger, uint32_t opcode)
{
	const struct named *entry = work_requests;

	if (trigger == ON_COMMAND)
		return setting_for(command_names, opcode);
	if (trigger == ON_RECEIVED)
		return receive;
	while (entry->name && !qprnic_opcode_in(opcode, entry->value))
		entry++;
	return entry->name;
}

static bool read_work_opcode(struct errmsg *errmsg, struct fault_spec *spec, const char *text)
{
	bool at_receives = spec->kind == FAULT_FAIL_WR || spec->kind == FAULT_FATAL;
	bool at_commands = spec->kind == FAULT_LINK_DOWN || spec->kind == FAULT_FATAL ||
			   spec->kind == FAULT_VANISH;
	struct errmsg others;

	if (at_receives && same_name(text, receive))
		spec->trigger = ON_RECEIVED;
	else if (at_commands && read_name(&others, "opcode", text, command_names, &spec->opcode))
		spec->trigger = ON_COMMAND;
	else if (!read_name(&others, "opcode", text, work_requests, &spec->opcode))
		return errmsg_set(errmsg, "%s%s%s", others.text, at_receives ? ", receive" : "",
				  at_commands ? ", or a command such as create-qp" : "");
	return true;
}

static bool read_packet_opcode(struct errmsg *errmsg, const char *text, uint32_t *opcode)
{
	uint64_t number;

	if (!isdigit((unsigned char)*text))
		return read_name(errmsg, "opcode", text, packets, opcode);
	/* opcode_stats prints them in hexadecimal with no 0x, and Wireshark in decimal. */
	if (strncasecmp(text, "0x", 2) != 0)
		return errmsg_set(errmsg, "opcode '%s' is ambiguous; write it like 0x0a", text);
	if (!read_number(errmsg, "opcode", text, 0, UINT8_MAX, &number))
		return false;
	*opcode = number;
	return true;
}

bool read_opcode(struct errmsg *errmsg, struct fault_spec *spec, const char *text)
{
	if (spec->trigger == ON_PACKET)
		return read_packet_opcode(errmsg, text, &spec->opcode);
	if (spec->trigger == ON_COMMAND)
		return read_name(errmsg, "opcode", text, command_names, &spec->opcode);
	return read_work_opcode(errmsg, spec, text);
}

static const char *without_prefix(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

bool read_status(struct errmsg *errmsg, enum trigger trigger, const char *text, uint32_t *status)
{
	if (trigger == ON_COMMAND)
		return read_name(errmsg, "status", text, command_statuses, status);
	for (const struct named *entry = completion_statuses; entry->name; entry++)
		if (strcmp(text, text_of("%u", entry->value).text) == 0)
			text = entry->name;
	text = without_prefix(without_prefix(text, "IBV_WC_"), "IB_WC_");
	return read_name(errmsg, "status", text, completion_statuses, status);
}
