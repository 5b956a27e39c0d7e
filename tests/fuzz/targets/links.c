// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Frames and trains between bare ports, while their links change. Each packet arrives once, whole
 * and in order, or is counted as lost, and every mark and pause that is made is seen.
 */
#include <assert.h>
#include <stdlib.h>

#include "observers/records.h"
#include "support/clock.h"
#include "support/input.h"
#include "switch/switch.h"

enum {
	PORTS = 4,
	HEAD_LENGTH = ETH_HLEN + sizeof(struct iphdr) + sizeof(struct udphdr) + BTH_LENGTH,
	LONGEST_PACKET = 4096,
	LONGEST_TRAIN = 16,
};

struct end {
	struct switch_port port;
	struct port_observer observer;
	struct task task;
	struct link_waiter waiter;
	/* What it has yet to send, as soon as its link admits it. */
	struct end *peer;
	uint32_t left, length, packets;
	uint8_t *lent;
	uint32_t next_sent[PORTS];
	uint32_t next_received[PORTS];
};

static struct ethernet_switch ethernet;
static struct end ends[PORTS];
static struct records records[PORTS];
static struct sums {
	uint64_t sent, received, marked;
	uint64_t events[LINK_PAUSED_OTHER + 1];
	bool may_reorder;
	bool may_lose;
} sums;

static void receive(struct switch_port *port, const struct frame *frame)
{
	uint8_t sender = frame->head[2 * ETH_ALEN - 1];
	uint32_t *next = &container_of(port, struct end, port)->next_received[sender];
	const uint8_t *number = frame->head + HEAD_LENGTH - sizeof(uint32_t);
	uint32_t psn = get16(number) << 16 | get16(number + 2);
	struct headers headers;

	/* A frame is flooded while its port is down. */
	if (!switch_port_owns(port, frame->head))
		return;
	assert(psn >= *next || sums.may_reorder);
	*next = psn + frame_packets(frame);
	sums.received += frame_packets(frame);
	assert(headers_parse(&headers, frame->head, frame->head_length));
	assert(headers_are_intact(&headers));
	if (ip_ecn(frame->head + headers.ip, true) == IPTOS_ECN_CE)
		sums.marked += frame_packets(frame);
	for (unsigned int i = 0; i < frame->payload->count; i++)
		assert(frame->payload->piece[i].data[frame->payload->piece[i].length - 1] ==
		       sender);
}

static void observe(struct port_observer *observer, const struct frame *frame)
{
	assert(!frame->extra_packets);
}

static void link_event(struct switch_port *port, enum link_event event, uint64_t amount)
{
	sums.events[event] += amount;
}

static void make_head(uint8_t *head, struct end *end, uint32_t psn)
{
	struct iphdr ip = { .version = IPVERSION, .ihl = sizeof(ip) / 4, .tos = IPTOS_ECN_ECT0 };
	uint8_t *at = mempcpy(mempcpy(head, end->peer->port.address, ETH_ALEN), end->port.address,
			      ETH_ALEN);

	ip.check = checksum_fold(checksum_add(0, &ip, sizeof(ip)));
	memcpy(put16(at, ETHERTYPE_IP), &ip, sizeof(ip));
	put16(put16(head + HEAD_LENGTH - sizeof(psn), psn >> 16), psn);
}

static void send_one(struct end *end)
{
	struct switch_port *to = switch_route_train(&end->port, end->peer->port.address);
	uint32_t packets = to ? end->packets : 1, *psn = &end->next_sent[end->peer - ends];
	uint8_t head[HEAD_LENGTH] = {};
	struct pieces payload;
	struct frame frame = { head,	    sizeof(head), &payload,
			       ICRC_LENGTH, packets - 1,  .lends_payload = end->length % 2 };

	make_head(head, end, *psn);
	pieces_clear(&payload);
	pieces_add(&payload, end->lent, (size_t)packets * end->length);
	*psn += packets;
	sums.sent += packets;
	if (packets > 1)
		switch_send_train(&end->port, to, &frame);
	else
		switch_forward(&end->port, &frame);
}

static bool run(struct task *task)
{
	struct end *end = container_of(task, struct end, task);
	int steps = 0;

	for (; steps < 8 && end->left &&
	       link_admits(&end->port, end->peer->port.address, &end->waiter);
	     steps++, end->left--)
		send_one(end);
	return steps;
}

/* The sanitizer sees any use of the old memory. */
static void take_memory_back(struct end *end)
{
	link_return_payloads(&end->port);
	free(end->lent);
	end->lent = memset(malloc(LONGEST_TRAIN * LONGEST_PACKET), end - ends,
			   LONGEST_TRAIN * LONGEST_PACKET);
}

static void configure(struct end *end, struct input *input)
{
	static const uint64_t rates[] = { 0, MBIT, 400 * MBIT, 25000 * MBIT };
	static const uint64_t delays[] = { 0, 0, MICROSECONDS, 3 * MILLISECONDS };
	uint8_t choice = input_byte(input);
	struct link_settings settings = {
		.rate = rates[choice % 4],
		.delay = delays[choice / 4 % 4],
		.jitter = choice & 16 ? delays[choice / 4 % 4] : 0,
		.buffer = choice & 32 ? 32 << 10 : 0,
		.ecn = choice & 64,
		.pfc = choice & 128,
	};

	/* Frames that a sender's own rate holds can be overtaken once they would take a lane. */
	sums.may_reorder |= transmitter_depth(&end->port.link.transmitter);
	for (int i = 0; i < PORTS; i++)
		sums.may_reorder |=
			!end->port.link.is_set && transmitter_depth(&ends[i].port.link.transmitter);
	sums.may_lose |= link_settings_any(&settings) && !settings.pfc;
	link_configure(&end->port, settings);
}

static void act(struct input *input)
{
	uint8_t choice = input_byte(input);
	struct end *end = &ends[choice % PORTS];

	switch (choice / PORTS % 16) {
	case 0 ... 2:
		configure(end, input);
		break;
	case 3:
		sums.may_lose = true;
		switch_set_link(&end->port, !end->port.up);
		break;
	case 4:
		take_memory_back(end);
		break;
	case 5:
		end->port.observers.lh_first =
			LIST_EMPTY(&end->port.observers) ? &end->observer : NULL;
		break;
	case 6:
		sim_advance(input_byte(input) * MILLISECONDS);
		break;
	case 7 ... 10:
		for (int left = input_byte(input); left && (sim_turn() || sim_sleep()); left--)
			;
		break;
	default:
		end->peer = &ends[(end - ends + 1 + input_byte(input) % (PORTS - 1)) % PORTS];
		end->left = input_byte(input) % 64;
		end->length = input_length(input, LONGEST_PACKET);
		end->packets = input_byte(input) % LONGEST_TRAIN + 1;
		task_wake(&end->task);
	}
}

static void check_at_rest(void)
{
	struct link_counters sum = {};
	bool went_down = false;

	for (struct end *end = ends; end < ends + PORTS; end++) {
		const struct link *link = &end->port.link;

		assert(!end->left && !link->sent.memory && !link->paused_by && !link->pausing);
		went_down |= link->counters.downs;
		sum.tx_discards += link->counters.tx_discards;
		sum.queue_drops += link->counters.queue_drops;
		sum.ecn_marks += link->counters.ecn_marks;
		sum.pauses_sent += link->counters.pauses_sent;
		link_configure(&end->port, (struct link_settings){});
		free(end->lent);
	}
	assert(!ethernet.link_users && sum.tx_discards == sums.events[LINK_DISCARDED]);
	assert(sum.pauses_sent == sums.events[LINK_PAUSED] &&
	       sum.pauses_sent == sums.events[LINK_PAUSED_OTHER]);
	assert(sums.may_lose || sums.received == sums.sent);
	/* What is sent to a port that is down is flooded, and lost with no count. */
	assert(went_down ||
	       (sums.received + sum.queue_drops == sums.sent && sums.marked == sum.ecn_marks));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };

	sim_advance(0);
	switch_init(&ethernet);
	sums = (struct sums){};
	for (struct end *end = ends; end < ends + PORTS; end++) {
		*end = (struct end){
			.port = { receive,
				  { 2, [5] = end - ends },
				  .link_event = link_event,
				  .longest_train = MAX_PAYLOAD },
			.observer.observe = observe,
			.task.run = run,
			.waiter.task = &end->task,
			.peer = end,
			.packets = 1,
		};
		switch_plug(&ethernet, &end->port);
		records_attach(&records[end - ends], &end->port, "end");
		switch_set_link(&end->port, true);
		take_memory_back(end);
		/* This frame goes nowhere, but the switch learns the sender's port from it. */
		send_one(end);
	}
	sums.sent = 0;
	while (input.left)
		act(&input);
	while (sim_turn() || sim_sleep())
		;
	check_at_rest();
	return 0;
}
