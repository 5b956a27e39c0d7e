// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/tracing.h"

#include <sys/socket.h>

#include "control/answers.h"
#include "control/json.h"
#include "observers/qps.h"

enum {
	BYTES_PER_SEND = 256 << 10
};

static void put_name(json_object *names, size_t number, const char *name)
{
	if (name)
		json_object_array_put_idx(names, number, json_object_new_string(name));
}

static json_object *describe(struct ports ports)
{
	json_object *answer = json_object_new_object();
	json_object *names = put(answer, "ports", json_object_new_array());
	json_object *kinds = put(answer, "kinds", json_object_new_array());
	const struct port *port;

	ports_for_each(ports, port) {
		put_name(names, port_on_switch(port)->index, port_label(port_on_switch(port)));
		put_name(kinds, port_on_switch(port)->index, port_kind(port));
	}
	names = put(answer, "opcodes", json_object_new_array());
	for (size_t i = 0; i < ARRAY_SIZE(wqe_opcode_names); i++)
		put_name(names, i, wqe_opcode_names[i]);
	names = put(answer, "statuses", json_object_new_array());
	for (size_t i = 0; i < ARRAY_SIZE(wc_status_names); i++)
		put_name(names, i, wc_status_names[i]);
	names = put(answer, "counters", json_object_new_array());
	for (size_t i = 0; i < ARRAY_SIZE(counters_by_slot); i++)
		put_name(names, i, counters_by_slot[i].name);
	names = put(answer, "commands", json_object_new_array());
	for (const struct named *command = command_names; command->name; command++)
		put_name(names, command->value, command->name);
	put_number(answer, "header_bytes", sizeof(struct trace_header));
	return answer;
}

json_object *tracing_start(struct tracing *tracing, struct ports ports, uint64_t events)
{
	struct errmsg errmsg = {
		"a trace is already being recorded, and there is only one at a time"
	};

	if (recording)
		return answer_refusal(&errmsg, false);
	tracing->trace = trace_start(port_on_switch(ports.first)->owner, events);
	errmsg_set(&errmsg, "qprnicd has no memory for the trace; ask for fewer events");
	return tracing->trace ? describe(ports) : answer_refusal(&errmsg, false);
}

ssize_t tracing_send(struct tracing *tracing, int fd)
{
	for (struct iovec *part = tracing->parts; part < tracing->parts + TRACE_PARTS; part++) {
		ssize_t sent;

		if (!part->iov_len)
			continue;
		sent = send(fd, part->iov_base, MIN(part->iov_len, (size_t)BYTES_PER_SEND),
			    MSG_DONTWAIT | MSG_NOSIGNAL);
		if (sent > 0)
			*part = (struct iovec){ (char *)part->iov_base + sent,
						part->iov_len - sent };
		return sent;
	}
	return 0;
}
