// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The slot's character device sends anything at all, and pages of the DMA window go at any time.
 * Every read must get its one reply, and a card that is still in its slot must start again.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "iwarp/connection.h"
#include "pci/bars.h"
#include "pci/slot_card.h"
#include "roce/transport.h"
#include "support/clock.h"
#include "support/guest.h"
#include "support/input.h"

enum {
	COMMAND_RING = 4 * PAGE,
	COUNTERS = 5 * PAGE,
	WINDOW_SIZE = COUNTERS + QPRNIC_COUNTER_SETS * sizeof(union qprnic_counter_set) + PAGE,
	MOST_AT_ONCE = 40,
};

static const struct qprnic_ring_shape command_shape = { QPRNIC_CMD_DEPTH_SHIFT, QPRNIC_CMD_SHIFT };

/* A socket carries the device's messages, and the window is a file that can be cut short. */
static struct {
	int ends[2];
	int window;
	bool refuses;
	uint32_t reads, replies;
	uint64_t last_reply;
	uint32_t commands;
} slot;

static struct slot_card card;

/* The Makefile turns the calls in pci/slot_card.c into these three. */
int slot_open(const char *path, int flags, ...)
{
	assert(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, slot.ends));
	return slot.ends[1];
}

int slot_ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	if (request == QPRNIC_SLOT_PLUG)
		va_arg(arguments, struct qprnic_slot_plug *)->window_size = WINDOW_SIZE;
	va_end(arguments);
	assert(request != QPRNIC_SLOT_RECONNECT ||
	       (!card.function.running && !card.function.bus_master));
	errno = EINVAL;
	return slot.refuses ? -1 : 0;
}

void *slot_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	if (offset == QPRNIC_SLOT_MEMORY_OFFSET)
		return mmap(address, length, protection, flags | MAP_ANONYMOUS, -1, 0);
	errno = ENOMEM;
	return slot.refuses ? MAP_FAILED : mmap(address, length, protection, flags, slot.window, 0);
}

static void take_responses(void)
{
	struct qprnic_slot_response response;

	while (read(slot.ends[0], &response, sizeof(response)) == sizeof(response)) {
		if (response.type == QPRNIC_SLOT_INTERRUPT) {
			assert(response.id < MSIX_VECTORS);
			continue;
		}
		assert(response.type == QPRNIC_SLOT_REPLY && response.id == slot.replies);
		slot.replies++;
		slot.last_reply = response.value;
	}
}

static void send_request(struct qprnic_slot_request request)
{
	if (request.type == QPRNIC_SLOT_READ)
		request.id = slot.reads++;
	assert(write(slot.ends[0], &request, sizeof(request)) == sizeof(request));
}

static void serve(void)
{
	while (card.state != SLOT_CARD_UNPLUGGED &&
	       (card.ahead.type || recv(slot.ends[1], &(char){ 0 }, 1, MSG_PEEK) > 0)) {
		card.watch.ready(&card.watch);
		sim_turn();
		take_responses();
	}
	assert(card.state == SLOT_CARD_UNPLUGGED || slot.replies == slot.reads);
}

static void send_access(uint8_t type, uint8_t bar, uint32_t offset, uint32_t value)
{
	send_request((struct qprnic_slot_request){ .type = type,
						   .bar = bar,
						   .size = sizeof(value),
						   .offset = offset,
						   .value = value });
}

static void write_register(uint32_t offset, uint32_t value)
{
	send_access(QPRNIC_SLOT_WRITE, QPRNIC_BAR_REGISTERS, offset, value);
}

static void put(uint32_t addr, const void *bytes, size_t length)
{
	assert(pwrite(slot.window, bytes, length, addr) == (ssize_t)length);
}

static void publish_commands(void)
{
	struct qprnic_ring_control control = { .host_index = slot.commands, .lease = 1 };

	put(COMMAND_RING + qprnic_ring_control_offset(command_shape), &control, sizeof(control));
}

static void start_card(void)
{
	write_register(QPRNIC_REG_CONTROL, 0);
	serve();
	slot.commands = 0;
	publish_commands();
	send_request((struct qprnic_slot_request){ .type = QPRNIC_SLOT_BUS_MASTER, .value = 1 });
	write_register(QPRNIC_REG_DRIVER_VERSION, QPRNIC_INTERFACE_VERSION);
	write_register(QPRNIC_REG_CMD_RING_LO, COMMAND_RING);
	write_register(QPRNIC_REG_COUNTERS_LO, COUNTERS);
	write_register(QPRNIC_REG_CONTROL, QPRNIC_CONTROL_ENABLE);
}

static void send_command(struct input *input)
{
	struct qprnic_cmd cmd = { .opcode = input_byte(input) % 4, .id = 1 };

	cmd.create_eq.ring = (struct qprnic_ring_desc){ .pages.page_shift = QPRNIC_MIN_PAGE_SHIFT,
							.stride_shift = QPRNIC_EVENT_SHIFT };
	input_patch_rarely(input, &cmd, offsetof(struct qprnic_cmd, create_qp) + 64);
	put(COMMAND_RING + qprnic_ring_offset(command_shape, slot.commands++), &cmd, sizeof(cmd));
	publish_commands();
	send_access(QPRNIC_SLOT_WRITE, QPRNIC_BAR_DOORBELLS, 0,
		    qprnic_doorbell(QPRNIC_DOORBELL_CMD, 0));
}

static void send_anything(struct input *input)
{
	struct qprnic_slot_request request = { .size = sizeof(request.value) };

	request.type = input_rarely(input) ? input_byte(input) % (QPRNIC_SLOT_CUT_OFF + 2) :
					     QPRNIC_SLOT_READ + input_byte(input) % 2;
	request.bar = input_byte(input) % 3 * 2;
	request.offset = input_byte(input) & ~3U;
	request.value = input_byte(input);
	input_patch_rarely(input, &request, sizeof(request));
	for (int left = input_rarely(input) ? MOST_AT_ONCE : 1; left; left--)
		send_request(request);
}

static void act(struct input *input)
{
	uint8_t choice = input_byte(input);

	if (choice % 8 == 0) {
		assert(!ftruncate(slot.window, (off_t)(input_byte(input) % 16) * PAGE));
		if (choice & 8)
			send_request((struct qprnic_slot_request){ .type = QPRNIC_SLOT_CUT_OFF });
	} else if (choice % 8 == 1) {
		start_card();
	} else if (choice % 8 == 2) {
		send_command(input);
	} else if (choice == UINT8_MAX) {
		slot_card_unplug(&card);
	} else if (choice == UINT8_MAX - 1) {
		slot.refuses = true;
	} else {
		send_anything(input);
	}
	serve();
	sim_run(4);
}

static void check_that_it_starts_again(void)
{
	slot.refuses = false;
	assert(!ftruncate(slot.window, WINDOW_SIZE));
	start_card();
	send_access(QPRNIC_SLOT_READ, QPRNIC_BAR_REGISTERS, QPRNIC_REG_STATUS, 0);
	serve();
	assert(slot.last_reply == QPRNIC_STATUS_RUNNING);
}

static void changed(struct slot_card *changed_card)
{
	assert(card.state == SLOT_CARD_PLUGGED || card.state == SLOT_CARD_UNPLUGGED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct ethernet_switch ethernet;
	static struct records records;
	struct input input = { data, size };
	struct function_config config = {
		.name = "card",
		.slot = SLOT_ON,
		.protocol = input_byte(&input) % 2 ? &roce_protocol : &iwarp_protocol,
	};

	/* Not earlier, because libFuzzer installs a handler for SIGBUS of its own. */
	if (!slot.window) {
		slot.window = memfd_create("window", 0);
		assert(loop_init() && guest_ram_catch_losses());
	}
	slot = (typeof(slot)){ .window = slot.window };
	card = (struct slot_card){ .changed = changed };
	memset(&records, 0, sizeof(records));
	assert(!ftruncate(slot.window, 0) && !ftruncate(slot.window, WINDOW_SIZE));
	switch_init(&ethernet);
	assert(slot_card_open(&card, &config, &ethernet));
	records_attach(&records, &card.function.nic.port, "card");
	assert(slot_card_plug(&card, &config));
	start_card();
	while (input.left && card.state != SLOT_CARD_UNPLUGGED)
		act(&input);
	if (card.state != SLOT_CARD_UNPLUGGED)
		check_that_it_starts_again();
	slot_card_close(&card);
	close(slot.ends[0]);
	assert(!sim_turn() && !sim_sleep());
	return 0;
}
