// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pci/slot_card.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/busy_poll.h"
#include "base/log.h"

#define SLOT_DEVICE "/dev/" QPRNIC_SLOT_DEVICE

enum {
	REQUESTS_PER_TURN = 32,
	PCI_CLASS_ETHERNET = 0x020000,
};

static const char *name_of(const struct slot_card *card)
{
	return card->function.nic.name;
}

/* The slot drops what nobody waits for, so there is no failure to handle. */
static void respond(const struct slot_card *card, const struct qprnic_slot_response *responses,
		    size_t count)
{
	if (write(card->fd, responses, count * sizeof(*responses)) < 0)
		log_guest("%s: the slot refused a response: %s", name_of(card), strerror(errno));
}

/*
 * The driver's handler may run within our system call, and arm the CQ again at once. So interrupts
 * wait for the end of the turn, or each of its completions would raise one.
 */
static void interrupt(struct function *function, unsigned int vector)
{
	struct slot_card *card = container_of(function, struct slot_card, function);

	for (size_t i = 0; i < card->interrupt_count; i++)
		if (card->interrupts[i].id == vector)
			return;
	card->interrupts[card->interrupt_count++] =
		(struct qprnic_slot_response){ .type = QPRNIC_SLOT_INTERRUPT, .id = vector };
	task_wake(&card->interrupt_task);
}

static bool raise_interrupts(struct task *task)
{
	struct slot_card *card = container_of(task, struct slot_card, interrupt_task);

	respond(card, card->interrupts, card->interrupt_count);
	card->interrupt_count = 0;
	return false;
}

static void stop_function(struct slot_card *card)
{
	task_cancel(&card->interrupt_task);
	card->interrupt_count = 0;
	function_reset(&card->function);
	function_set_bus_master(&card->function, false);
}

static void leave(struct slot_card *card)
{
	guest_ram_give_up(&card->ram);
	stop_function(card);
	loop_unwatch(card->fd);
	card->state = SLOT_CARD_UNPLUGGED;
	card->changed(card);
}

static void give_up(struct slot_card *card, const char *step, int error)
{
	log_error("%s: cannot %s: %s", name_of(card), step, strerror(error));
	leave(card);
}

/* The window keeps its place, since it replaces the zeros that a SIGBUS has left there. */
static bool map_window(struct slot_card *card)
{
	struct iovec *window = &card->window;
	void *data = mmap(window->iov_base, window->iov_len, PROT_READ | PROT_WRITE,
			  MAP_SHARED | (window->iov_base ? MAP_FIXED : 0), card->fd,
			  QPRNIC_SLOT_WINDOW_OFFSET);

	if (data == MAP_FAILED)
		return false;
	window->iov_base = data;
	guest_ram_add(&card->ram, (struct dma_region){ .size = window->iov_len, .data = data },
		      *window);
	return true;
}

static bool map_device_memory(struct slot_card *card)
{
	void *data = mmap(NULL, DEVICE_MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, card->fd,
			  QPRNIC_SLOT_MEMORY_OFFSET);

	if (data == MAP_FAILED)
		return false;
	card->function.nic.memory = (struct device_memory){ data, DEVICE_MEMORY_SIZE };
	return true;
}

/* A cut-off raises the same SIGBUS as a refused page does. Only the next request tells which. */
static void window_lost(struct guest_ram *ram, const struct ram_mapping *mapping)
{
	struct slot_card *card = container_of(ram, struct slot_card, ram);

	if (!card->ahead.type && read(card->fd, &card->ahead, sizeof(card->ahead)) <= 0)
		card->ahead.type = 0;
	if (card->ahead.type != QPRNIC_SLOT_CUT_OFF)
		function_refuse_access(&card->function, mapping->refused_at);
	task_wake(&card->task);
}

/* Returns whether the card is still in its slot. */
static bool restore_window(struct slot_card *card)
{
	if (card->state == SLOT_CARD_UNPLUGGED)
		return false;
	if (card->function.nic.port.reads_zeros)
		guest_ram_remove(&card->ram, 0);
	if (card->ram.count || map_window(card))
		return true;
	give_up(card, "map the DMA window again", errno);
	return false;
}

static void reconnect(struct slot_card *card)
{
	log_error("%s: the slot cut the card off, since qprnicd kept the driver waiting. "
		  "Plugging it in again",
		  name_of(card));
	guest_ram_give_up(&card->ram);
	stop_function(card);
	/* It is refused if the card is leaving the bus anyway. */
	if (restore_window(card) && ioctl(card->fd, QPRNIC_SLOT_RECONNECT) &&
	    card->state != SLOT_CARD_UNPLUGGING)
		give_up(card, "plug the card in again", errno);
}

/* What no BAR claims reads as all ones, as on a real bus. */
static void access_bar(struct slot_card *card, const struct qprnic_slot_request *request)
{
	bool is_write = request->type == QPRNIC_SLOT_WRITE;
	uint64_t value = is_write ? request->value : 0;
	struct bar_access access = { request->bar, request->offset, &value, request->size,
				     is_write };

	if (request->size > sizeof(value) || !bar_access(&card->function, &access))
		value = UINT64_MAX;
	if (is_write)
		busy_poll_note_client((int)request->cpu);
	else
		respond(card,
			&(struct qprnic_slot_response){ QPRNIC_SLOT_REPLY, request->id, value }, 1);
}

static void finish_plugging(struct slot_card *card, int error)
{
	if (error) {
		give_up(card, "put the card on the bus", error);
	} else if (card->state == SLOT_CARD_PLUGGING) {
		card->state = SLOT_CARD_PLUGGED;
		card->changed(card);
	}
}

static void serve_request(struct slot_card *card, const struct qprnic_slot_request *request)
{
	switch (request->type) {
	case QPRNIC_SLOT_READ:
	case QPRNIC_SLOT_WRITE:
		access_bar(card, request);
		break;
	case QPRNIC_SLOT_BUS_MASTER:
		function_set_bus_master(&card->function, request->value);
		break;
	case QPRNIC_SLOT_RESET:
		stop_function(card);
		memset(card->function.nic.memory.data, 0, DEVICE_MEMORY_SIZE);
		break;
	case QPRNIC_SLOT_PLUGGED:
		finish_plugging(card, (int)request->value);
		break;
	case QPRNIC_SLOT_UNPLUGGED:
		leave(card);
		break;
	case QPRNIC_SLOT_CUT_OFF:
		reconnect(card);
		break;
	default:
		log_error("%s: the slot sent a request of the unknown type %u", name_of(card),
			  request->type);
	}
}

static size_t take_requests(struct slot_card *card, struct qprnic_slot_request *requests)
{
	ssize_t bytes;

	if (card->ahead.type) {
		requests[0] = card->ahead;
		card->ahead.type = 0;
		return 1;
	}
	bytes = read(card->fd, requests, REQUESTS_PER_TURN * sizeof(*requests));
	if (bytes < 0 && errno != EAGAIN)
		give_up(card, "read from the slot", errno);
	return bytes > 0 ? bytes / sizeof(*requests) : 0;
}

static void serve(struct slot_card *card)
{
	struct qprnic_slot_request requests[REQUESTS_PER_TURN];
	size_t count = restore_window(card) ? take_requests(card, requests) : 0;

	for (size_t i = 0; i < count; i++) {
		serve_request(card, &requests[i]);
		if (!restore_window(card))
			return;
	}
}

static void device_ready(struct watch *watch)
{
	serve(container_of(watch, struct slot_card, watch));
}

/* The device does not wake the loop for a request that was read ahead. */
static bool serve_after_loss(struct task *task)
{
	struct slot_card *card = container_of(task, struct slot_card, task);

	serve(card);
	return card->state != SLOT_CARD_UNPLUGGED && card->ahead.type;
}

static const char *advice(int error)
{
	switch (error) {
	case ENOENT:
	case ENODEV:
		return "; load its module, with: modprobe qprnic_slot";
	case EPERM:
	case EACCES:
		return "; that takes CAP_SYS_RAWIO, and a kernel that is not locked down";
	case EPROTO:
		return "; the module qprnic_slot is of another release than qprnicd";
	case EEXIST:
		return "; another qprnicd has a card of that name";
	default:
		return "";
	}
}

static bool fail(const struct slot_card *card, const char *step)
{
	log_error("%s: cannot %s: %s%s", name_of(card), step, strerror(errno), advice(errno));
	return false;
}

bool slot_card_open(struct slot_card *card, const struct function_config *config,
		    struct ethernet_switch *ethernet)
{
	card->function.interrupt = interrupt;
	card->ram.mapping_lost = window_lost;
	card->watch.ready = device_ready;
	card->task.run = serve_after_loss;
	card->interrupt_task.run = raise_interrupts;
	function_init(&card->function, config, ethernet);
	guest_ram_open(&card->ram, &card->function);
	card->fd = open(SLOT_DEVICE, O_RDWR | O_CLOEXEC);
	return card->fd >= 0 || fail(card, "open " SLOT_DEVICE);
}

static struct qprnic_slot_card describe(struct function *function)
{
	/* The driver reads these only when it probes the card. */
	static const uint32_t identifying[] = { QPRNIC_REG_VERSION, QPRNIC_REG_FEATURES,
						QPRNIC_REG_FACTORY_MAC_LO,
						QPRNIC_REG_FACTORY_MAC_HI };
	struct qprnic_slot_card description = {
		.vendor = QPRNIC_PCI_VENDOR,
		.device = QPRNIC_PCI_DEVICE,
		.class_code = PCI_CLASS_ETHERNET,
		.memory_bar = QPRNIC_BAR_MEMORY,
		.vectors = MSIX_VECTORS,
		.msix_table = QPRNIC_MSIX_TABLE,
		.msix_pba = QPRNIC_MSIX_PBA,
	};

	static_assert(sizeof(identifying) <= sizeof(description.identity));
	for (size_t i = 0; i < ARRAY_SIZE(identifying); i++) {
		uint32_t value = function_read(function, identifying[i]);

		memcpy(description.identity + i * sizeof(value), &value, sizeof(value));
	}
	for (unsigned int bar = 0; bar < QPRNIC_SLOT_BARS; bar++)
		description.bar_sizes[bar] = bar_size(bar);
	return description;
}

bool slot_card_plug(struct slot_card *card, const struct function_config *config)
{
	struct qprnic_slot_plug plug = {
		.version = QPRNIC_SLOT_VERSION,
		.flags = config->slot == SLOT_KEEP ? QPRNIC_SLOT_KEEP : 0,
		.card = describe(&card->function),
	};

	snprintf(plug.name, sizeof(plug.name), "%s", config->name);
	if (ioctl(card->fd, QPRNIC_SLOT_PLUG, &plug))
		return fail(card, "plug the card in");
	snprintf(card->pci_address, sizeof(card->pci_address), "%04x:00:00.0", plug.domain);
	card->window.iov_len = plug.window_size;
	if (!map_window(card) || !map_device_memory(card) ||
	    !loop_watch(card->fd, EPOLLIN, &card->watch)) {
		fail(card, "map the slot's memory");
		ioctl(card->fd, QPRNIC_SLOT_UNPLUG);
		return false;
	}
	card->state = SLOT_CARD_PLUGGING;
	return true;
}

void slot_card_unplug(struct slot_card *card)
{
	if (card->state != SLOT_CARD_PLUGGING && card->state != SLOT_CARD_PLUGGED)
		return;
	card->state = SLOT_CARD_UNPLUGGING;
	if (ioctl(card->fd, QPRNIC_SLOT_UNPLUG))
		give_up(card, "unplug the card", errno);
}

void slot_card_close(struct slot_card *card)
{
	struct device_memory *memory = &card->function.nic.memory;

	guest_ram_give_up(&card->ram);
	stop_function(card);
	guest_ram_close(&card->ram);
	task_cancel(&card->task);
	if (card->window.iov_base)
		munmap(card->window.iov_base, card->window.iov_len);
	if (memory->data)
		munmap(memory->data, memory->size);
	if (card->fd >= 0)
		close(card->fd);
}
