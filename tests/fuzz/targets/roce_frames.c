// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Any frame reaches an adapter whose QPs are at work. It gets no further than its keys allow. */
#include <stdlib.h>

#include "support/clock.h"
#include "support/process.h"
#include "roce/transport.h"

enum {
	LONGEST_PAYLOAD = 600,
	TAGGED_GID = 1,
};

static const struct qprnic_address group = { .gid = { 0xff, 0x0e }, .mac = { 0x33, 0x33 } };

static void add_addresses(struct side *side)
{
	struct qprnic_cmd cmd = { .opcode = QPRNIC_CMD_ADD_GID, .id = TAGGED_GID, .gid.vlan = 1 };

	memcpy(cmd.gid.gid, side->address.gid, sizeof(cmd.gid.gid));
	guest_command(&side->guest, cmd);
	cmd = (struct qprnic_cmd){ .opcode = QPRNIC_CMD_JOIN_GROUP,
				   .id = side->qps[TESTBED_UD].number };
	memcpy(cmd.gid.gid, group.gid, sizeof(group.gid));
	guest_command(&side->guest, cmd);
}

static void aim(const struct testbed *testbed, struct path *path, struct packet *packet,
		struct input *input)
{
	const struct gid_table *gids = &nic_roce(&testbed->sides[1].guest.function.nic)->gids;
	struct qprnic_address address = testbed->sides[0].address;

	if (input_rarely(input) && testbed->options.ipv6) {
		address = group;
		packet->qpn = MULTICAST_QPN;
	}
	address.source_gid_index = input_rarely(input) ? TAGGED_GID : 0;
	path_build(path, gids, &address, 0, 0);
}

static struct packet sound_packet(const struct qp *qp, struct input *input)
{
	const struct roce_qp *roce = qp->transport;
	struct packet packet = {
		.opcode = service_of(qp->type) | input_byte(input) % OPERATIONS,
		.qpn = qp->number,
		.srq = SRQ_NUMBER,
		.ack_request = true,
		.flush_type = FLUSH_GLOBAL,
	};
	unsigned int traits = packet_traits(&packet);

	packet.key = traits & HAS_IETH ? WINDOW_2_KEY : DATA_KEY;
	packet.psn =
		traits & IS_RESPONSE ? roce->requester.unacked_psn : roce->responder.expected_psn;
	if (input_rarely(input))
		packet.psn = psn_add(packet.psn, input_byte(input) % 8 - 4);
	if (traits & HAS_AETH)
		packet.syndrome = input_byte(input) & (NAK_OPERATION | SYNDROME_RNR);
	if (traits & HAS_RETH)
		packet.dma_length = input_length(input, UINT16_MAX);
	return packet;
}

/* The frame has a block of its own length, so that a read past its end is caught. */
static void deliver(struct nic *nic, const uint8_t *bytes, size_t length)
{
	uint8_t *copy = malloc(length);
	struct frame frame;

	assert(copy);
	frame = frame_of(memcpy(copy, bytes, length), length);
	nic->port.receive(&nic->port, &frame);
	free(copy);
}

static void inject(struct testbed *testbed, struct input *input)
{
	static uint8_t filler[LONGEST_PAYLOAD], bytes[MAX_FRAME];
	uint32_t number = testbed->sides[0].qps[process_pick(testbed, input)].number;
	struct nic *nic = &testbed->sides[0].guest.function.nic;
	struct packet packet = sound_packet(table_get(&nic->qps, number), input);
	struct pieces payload;
	struct frame frame;
	struct path path;
	size_t length;

	aim(testbed, &path, &packet, input);
	pieces_clear(&payload);
	if (packet_traits(&packet) & HAS_PAYLOAD)
		pieces_add(&payload, filler, input_length(input, LONGEST_PAYLOAD));
	packet.payload = &payload;
	path_frame(&path, &packet, &frame);
	/* These changes get a good ICRC, and the later ones do not. */
	input_patch_rarely(input, path.head + path.length, frame.head_length - path.length);
	length = frame_assemble(&frame, bytes);
	if (input_rarely(input)) {
		input_patch(input, bytes, length);
		if (input_rarely(input))
			length = ETH_HLEN + input_number(input, 2) % (length + 8);
	}
	deliver(nic, bytes, length);
}

/* Such a frame is the peer's own, as far as any RoCE adapter can tell. */
static bool neighbour_was_addressed(const struct testbed *testbed)
{
	const struct qp *qp = table_get(&testbed->sides[0].guest.function.nic.qps,
					testbed->sides[0].qps[TESTBED_NEIGHBOUR].number);

	return ((const struct roce_qp *)qp->transport)->responder.heard;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct testbed_options options = process_testbed(input_byte(&input) | 1);
	struct testbed *testbed;

	options.ipv6 = input_byte(&input) % 2;
	options.attr.send_psn = options.attr.recv_psn = PSN_MASK - 2;
	testbed = testbed_open(options);
	for (int index = 0; index < SIDES; index++)
		add_addresses(&testbed->sides[index]);
	/* The input answers in its place. */
	function_write(&testbed->sides[1].guest.function, QPRNIC_REG_PORT_CONTROL, 0);
	process_start(testbed);
	while (input.left) {
		if (input_byte(&input) % 2)
			inject(testbed, &input);
		else
			process_act(testbed, &input);
		sim_turn();
	}
	sim_run(64);
	function_write(&testbed->sides[1].guest.function, QPRNIC_REG_PORT_CONTROL, QPRNIC_PORT_UP);
	if (!neighbour_was_addressed(testbed))
		testbed_check_neighbours(testbed);
	testbed_close(testbed);
	return 0;
}
