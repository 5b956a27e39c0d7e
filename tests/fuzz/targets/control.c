// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Any line on the control socket gets one line of JSON, and what it starts meets traffic. */
#include <json-c/json_tokener.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/client.h"
#include "support/clock.h"
#include "support/process.h"

/* A byte above ASCII stands for one of these, since a fuzzer is slow to spell. */
/* clang-format off */
static const char *const words[] = {
	" 1", " 2", " second", " list", " stats", " clear", " add", " drop", " delay", " reorder",
	" duplicate", " corrupt", " link-down", " link-up", " fail-wr", " rnr", " qp-error",
	" cq-overrun", " refuse-connection", " stall-connection", " fail-command",
	" stall-command", " lose-interrupt", " fatal", " vanish", " tally", " type=rc",
	" state=rtr", " opcode=receive", " opcode=modify-qp", " probability=", " seed=",
	" count=", " nth=", " time=", " status=", " qp=", " opcode=", " direction=", " vector=",
	" snaplen=", " 50%", " 5ms", " nth=2", " qp=2", " opcode=send", " direction=rx", "0.5",
	"1ms", "send", "read", "ack", "create-qp", "retry-exc-err", "18446744073709551615",
	" peer=1", " peer=second", " after=1ms", " rate=", " rate=1mbit", " rate=10gbit", "Gb/s",
	" delay=", " delay=1ms", " jitter=1ms", " buffer=", " buffer=32k", " ecn=on", " pfc=on", "off",
	" after=",
};
/* clang-format on */

static size_t make_line(char *line, struct input *input)
{
	static const char *const starts[] = {
		"",	   "fault",	"fault add 1", "fault add 1", "fault add 2",
		"stats",   "capture 1", "link",	       "link set 1",  "link set 2",
		"metrics", "why",	"qps"
	};
	char *at = stpcpy(line, starts[input_byte(input) % ARRAY_SIZE(starts)]);

	for (int left = input_byte(input) % 8; left; left--) {
		uint8_t byte = input_byte(input);

		if (byte == UINT8_MAX) {
			memset(at, input_byte(input), MAX_REQUEST / 2);
			at += MAX_REQUEST / 2;
		} else if (byte > INT8_MAX) {
			at = stpcpy(at, words[byte % ARRAY_SIZE(words)]);
		} else {
			input_copy(input, at, byte % 8);
			at += byte % 8;
		}
	}
	*at++ = '\n';
	return at - line;
}

/* Returns our end of the socket. A capture goes on until that is closed. */
static int ask(struct client *client, struct ports ports, struct input *input)
{
	static char line[5 * MAX_REQUEST], answer[1 << 18];
	ssize_t length = make_line(line, input);
	json_object *parsed;
	int ends[2];

	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	assert(write(ends[0], line, length) == length);
	client_open(client, ends[1], ports);
	client->watch.ready(&client->watch);
	sim_run(32);
	length = read(ends[0], answer, sizeof(answer));
	assert(length > 0 && memchr(answer, '\n', length));
	*(char *)memchr(answer, '\n', length) = '\0';
	parsed = json_tokener_parse(answer);
	assert(json_object_is_type(parsed, json_type_object));
	json_object_put(parsed);
	return ends[0];
}

/* A fault that has done its work must cost nothing. */
static void check_detached(struct faults *faults)
{
	const struct nic *nic = &faults->function->nic;
	struct fault *fault;

	TAILQ_FOREACH(fault, &faults->all, link)
		if (!fault_is_over(fault) || fault->spec.kind == FAULT_REORDER ||
		    fault->spec.kind == FAULT_STALL_COMMAND || fault_last_stalled(fault)->until)
			return;
	assert(!nic->faults == !faults->injected_errors.used && !nic->port.filter);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	signal(SIGPIPE, SIG_IGN);
	assert(loop_init());
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct faults faults[SIDES];
	static struct client client;
	struct input input = { data, size };
	struct testbed *testbed = testbed_open(small_testbed(input_byte(&input) % 2));
	struct port ports[SIDES] = { { .number = 1 }, { .number = 2, .name = "second" } };

	for (int index = 0; index < SIDES; index++) {
		ports[index].function = &testbed->sides[index].guest.function;
		ports[index].faults = &faults[index];
		faults_init(&faults[index], ports[index].function);
	}
	process_start(testbed);
	while (input.left) {
		int ours = ask(&client, (struct ports){ ports, SIDES }, &input);

		for (int left = input_byte(&input) % 8; left; left--) {
			process_act(testbed, &input);
			sim_run(4);
		}
		close(ours);
		client_close(&client);
	}
	for (int index = 0; index < SIDES; index++) {
		check_detached(&faults[index]);
		faults_clear(&faults[index]);
		check_detached(&faults[index]);
		guest_stop(&testbed->sides[index].guest);
		assert(!faults[index].injected_errors.used);
	}
	/* Frames that were delayed outlast their fault. */
	while (sim_turn() || sim_sleep())
		;
	testbed_close(testbed);
	return 0;
}
