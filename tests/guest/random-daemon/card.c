// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "card.h"

#include <unistd.h>

#include "qprnic_cmd.h"
#include "qprnic_ring.h"

enum {
	MOMENT_MS = 2,
	MOST_REQUESTS = 48,
};

static const struct qprnic_ring_shape command_shape = { QPRNIC_CMD_DEPTH_SHIFT, QPRNIC_CMD_SHIFT };

struct tally tally;

uint32_t odd_number(void)
{
	if (one_in(4))
		return below(8);
	return one_in(4) ? (uint32_t)random() << below(2) : (1U << below(32)) + below(3) - 1;
}

struct qprnic_slot_card sound_description(void)
{
	return (struct qprnic_slot_card){
		.vendor = QPRNIC_PCI_VENDOR,
		.device = QPRNIC_PCI_DEVICE,
		.class_code = 0x020000,
		.bar_sizes = { [QPRNIC_BAR_REGISTERS] = QPRNIC_REGISTERS_SIZE,
			       [QPRNIC_BAR_DOORBELLS] =
				       QPRNIC_DOORBELL_PAGES * QPRNIC_DOORBELL_PAGE_SIZE,
			       [QPRNIC_BAR_MEMORY] = 128 << 10 },
		.memory_bar = QPRNIC_BAR_MEMORY,
		.vectors = QPRNIC_MAX_NQS + 1,
		.msix_table = QPRNIC_MSIX_TABLE,
		.msix_pba = QPRNIC_MSIX_PBA,
	};
}

/* Through a pipe, so that a page which is out of reach gives an error in place of a signal. */
static bool copy_word(void *to, const void *from)
{
	static __thread int ends[2];
	uint32_t unread;

	if (!ends[0])
		CHECK_EQUAL(pipe(ends), 0);
	if (write(ends[1], from, sizeof(unread)) < 0) {
		CHECK_EQUAL(errno, EFAULT);
		return false;
	}
	if (read(ends[0], to, sizeof(unread)) > 0)
		return true;
	CHECK_EQUAL(errno, EFAULT);
	CHECK(read(ends[0], &unread, sizeof(unread)) > 0);
	return false;
}

bool is_within_reach(const struct card *card, uint64_t addr)
{
	return copy_word(&(uint32_t){ 0 }, card->window + addr);
}

static void respond(const struct card *card, uint32_t type, uint32_t id, uint64_t value)
{
	struct qprnic_slot_response response = { type, id, value };

	CHECK_EQUAL(write(card->fd, &response, sizeof(response)), sizeof(response));
}

/* The driver clears each command's status, which means success. */
static void answer_commands(struct card *card)
{
	struct qprnic_ring_control *control = (void *)(card->window + card->command_ring +
						       qprnic_ring_control_offset(command_shape));

	if (!card->running || !copy_word(&card->commands, &control->host_index) ||
	    !copy_word(&control->adapter_index, &card->commands))
		return;
	tally.commands++;
	respond(card, QPRNIC_SLOT_INTERRUPT, QPRNIC_CONTROL_VECTOR, 0);
}

static uint32_t read_register(const struct card *card, uint32_t offset)
{
	static uint32_t heartbeat;

	switch (offset) {
	case QPRNIC_REG_MAGIC:
		return QPRNIC_MAGIC;
	case QPRNIC_REG_VERSION:
		return QPRNIC_INTERFACE_VERSION;
	case QPRNIC_REG_FEATURES:
		return QPRNIC_FEATURE_IWARP;
	case QPRNIC_REG_STATUS:
		return card->running ? QPRNIC_STATUS_RUNNING : 0;
	case QPRNIC_REG_HEARTBEAT:
		return ++heartbeat;
	case QPRNIC_REG_FACTORY_MAC_LO:
		return 2;
	default:
		return 0;
	}
}

static void take_write(struct card *card, const struct qprnic_slot_request *request)
{
	if (request->bar == QPRNIC_BAR_DOORBELLS)
		answer_commands(card);
	else if (request->offset == QPRNIC_REG_CONTROL)
		card->running = request->value & QPRNIC_CONTROL_ENABLE;
	else if (request->offset == QPRNIC_REG_CMD_RING_LO)
		card->command_ring = request->value;
	else if (request->offset == QPRNIC_REG_CMD_RING_HI)
		card->command_ring |= (uint64_t)request->value << 32;
}

static void take_access(struct card *card, const struct qprnic_slot_request *request, bool lies)
{
	CHECK(request->bar < QPRNIC_SLOT_BARS && !request->reserved);
	CHECK(request->offset < card->plug.card.bar_sizes[request->bar]);
	CHECK((request->size == 4 || request->size == 8) && request->offset % request->size == 0);
	if (request->type == QPRNIC_SLOT_WRITE) {
		take_write(card, request);
		return;
	}
	if (lies && one_in(16))
		respond(card, QPRNIC_SLOT_REPLY, request->id + below(3) - 1, odd_number());
	if (!lies || !one_in(256))
		respond(card, QPRNIC_SLOT_REPLY, request->id, read_register(card, request->offset));
}

static void take_request(struct card *card, const struct qprnic_slot_request *request, bool lies)
{
	tally.requests++;
	switch (request->type) {
	case QPRNIC_SLOT_READ:
	case QPRNIC_SLOT_WRITE:
		take_access(card, request, lies);
		break;
	case QPRNIC_SLOT_BUS_MASTER:
	case QPRNIC_SLOT_RESET:
		card->running &= request->value != 0;
		break;
	case QPRNIC_SLOT_PLUGGED:
		CHECK(!card->plugged);
		card->plugged = true;
		break;
	case QPRNIC_SLOT_UNPLUGGED:
		CHECK(!card->unplugged);
		card->unplugged = true;
		tally.unplugged++;
		break;
	case QPRNIC_SLOT_CUT_OFF:
		CHECK(!is_within_reach(card, card->command_ring));
		card->cut_off = true;
		card->running = false;
		tally.cut_offs++;
		break;
	default:
		FAIL("the slot sent a request of type %u", request->type);
	}
}

void card_serve(struct card *card, bool lies)
{
	struct qprnic_slot_request requests[MOST_REQUESTS];
	ssize_t bytes;

	readable_within(card->fd, MOMENT_MS);
	bytes = read(card->fd, requests,
		     sizeof(*requests) + below(sizeof(requests) - sizeof(*requests)));
	CHECK(bytes > 0 ? bytes % sizeof(*requests) == 0 : errno == EAGAIN);
	for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(*requests); i++)
		take_request(card, &requests[i], lies);
}
