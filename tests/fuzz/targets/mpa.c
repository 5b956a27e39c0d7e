// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Any stream of bytes, cut anywhere, reaches either end of an iWARP connection over TCP. */
#include <errno.h>

#include "iwarp/stream.h"
#include "support/clock.h"
#include "support/process.h"
#include "support/tcp.h"

enum {
	LONGEST_PAYLOAD = 600,
	LONGEST_RECORD = 1024
};

static uint8_t filler[LONGEST_PAYLOAD];

static struct connection *open_connection(struct testbed *testbed, bool initiator)
{
	struct guest *guest = &testbed->sides[0].guest;
	struct iwarp *iwarp = nic_iwarp(&guest->function.nic);
	struct qprnic_cmd cmd = { .opcode = QPRNIC_CMD_CONNECT };
	struct flow *flow;

	cmd.connect.qpn = testbed->sides[0].qps[TESTBED_RC].number;
	cmd.connect.conn_param.ord = cmd.connect.conn_param.ird = testbed->options.attr.ord;
	guest_command(guest, (struct qprnic_cmd){ .opcode = QPRNIC_CMD_MODIFY_QP,
						  .id = cmd.connect.qpn,
						  .qp_attr = { .mask = QPRNIC_QP_ATTR_STATE,
							       .state = QPRNIC_QP_RESET } });
	testbed->ethernet.has_uplink = true;
	if (initiator) {
		guest_command(guest, cmd);
	} else {
		flow = flow_new(&iwarp->tcp, &(struct tcp_route){ .local.port = LISTENER_PORT });
		tcp_attach(flow, -1);
		iwarp->tcp.accepted(&iwarp->tcp, flow);
	}
	return connection_find(&guest->function.nic, iwarp->last_number);
}

static size_t make_startup(uint8_t *bytes, const struct connection *connection, struct input *input)
{
	uint8_t flags = input_byte(input);
	struct mpa_startup startup = {
		.revision = 1 + (flags & 1),
		.enhanced = flags & 1,
		.peer_to_peer = flags & 2,
		.rtr_opcodes = flags >> 2,
		.ird = input_byte(input) % 40,
		.ord = input_byte(input) % 40,
		.private_data = filler,
		.length = input_length(input, LONGEST_PAYLOAD),
	};

	return mpa_build_startup(bytes, connection->initiator ? MPA_REPLY : MPA_REQUEST, &startup);
}

static size_t make_fpdu(uint8_t *bytes, const struct rdmap *rdmap, struct input *input)
{
	uint8_t choice = input_byte(input);
	enum rdmap_opcode opcode = choice % (RDMAP_TERMINATE + 1);
	struct segment segment;

	segment_init(&segment, opcode, rdmap->receive_msn[opcode_queue(opcode)],
		     rdmap->untagged.received);
	if (opcode_is_tagged(opcode))
		segment.header.tagged =
			(struct ddp_tagged){ htobe32(DATA_KEY), htobe64(rdmap->tagged.received) };
	else if (opcode == RDMAP_READ_REQUEST)
		segment.header.untagged.read = (struct rdmap_read_request){
			.size = htobe32(input_length(input, UINT16_MAX)),
			.source_stag = htobe32(DATA_KEY)
		};
	else
		segment.header.untagged.invalidate_stag = htobe32(WINDOW_2_KEY);
	if (choice & 0x80)
		segment.header.ddp_control &= ~DDP_LAST;
	if (choice & 0x40)
		pieces_add(&segment.payload, filler, input_length(input, LONGEST_PAYLOAD));
	/* These changes get a good CRC, and the caller's do not. */
	input_patch_rarely(input, &segment.header, sizeof(segment.header));
	return mpa_build_fpdu(bytes, &segment);
}

static void say(const struct connection *connection, struct input *input)
{
	uint8_t *bytes = far_end.unread + far_end.length;
	uint8_t choice = input_byte(input);
	size_t length;

	if (sizeof(far_end.unread) - far_end.length < LONGEST_RECORD)
		return;
	length = connection->state == CONNECTION_ESTABLISHED ?
			 make_fpdu(bytes, &connection->rdmap, input) :
			 make_startup(bytes, connection, input);
	if (choice % 16 == 15)
		input_patch(input, bytes, length);
	far_end.length += choice % 32 == 7 ? input_number(input, 2) % length : length;
}

static void answer(struct side *side, const struct connection *connection, bool accept)
{
	struct qprnic_cmd cmd = { .opcode = accept ? QPRNIC_CMD_ACCEPT : QPRNIC_CMD_REJECT,
				  .id = connection->number };

	cmd.connect.qpn = side->qps[TESTBED_RC].number;
	cmd.connect.conn_param.ord = cmd.connect.conn_param.ird = 2;
	assert(guest_try(&side->guest, &cmd));
}

static void change_the_socket(struct input *input)
{
	static const int errors[] = { 0, ECONNRESET, ECONNREFUSED, ETIMEDOUT };
	uint8_t choice = input_byte(input);

	far_end.full = choice & 1;
	far_end.longest_read = choice & 2 ? input_byte(input) + 1U : SIZE_MAX;
	if (choice >= 0xf0 && !far_end.ended) {
		far_end.ended = true;
		far_end.error = errors[choice / 4 % ARRAY_SIZE(errors)];
	}
}

static void act(struct testbed *testbed, struct connection *connection, struct input *input)
{
	uint8_t choice = input_byte(input) % 8;

	if (connection->state == CONNECTION_REQUESTED && choice < 3)
		answer(&testbed->sides[0], connection, choice < 2);
	else if (choice < 4)
		say(connection, input);
	else if (choice == 4)
		change_the_socket(input);
	else
		process_act(testbed, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct testbed *testbed = testbed_open(small_testbed(false));
	struct nic *nic = &testbed->sides[0].guest.function.nic;
	struct connection *connection;
	uint32_t number;

	far_end = (struct far_end){ .longest_read = SIZE_MAX };
	number = open_connection(testbed, input_byte(&input) % 2)->number;
	/* One that closes before the driver knows of it frees itself. */
	process_start(testbed);
	while (input.left && (connection = connection_find(nic, number))) {
		act(testbed, connection, &input);
		connection = connection_find(nic, number);
		if (connection && connection->state != CONNECTION_CLOSED)
			connection->stream->user.ready(&connection->stream->user);
		sim_run(4);
	}
	sim_run(64);
	testbed_check_neighbours(testbed);
	testbed_close(testbed);
	return 0;
}
