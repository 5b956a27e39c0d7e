// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * random-daemon SEED CARDS: plugs so many cards into the software slot, one after another, and
 * does to each whatever a faulty daemon might, from two threads. Then it prints names with counts.
 * The seed fixes the descriptions, but the kernel's timing decides much of the rest.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "card.h"

enum {
	PAGE = 4096,
	MOST_STEPS = 300,
	MOST_RESPONSES = 40,
	/* In pages. The kernel's own memory lies in there. */
	LOW_RAM = 1 << 19,
	/* Once in so many cards, the daemon falls silent for long enough to be cut off. */
	CARDS_PER_SILENCE = 25,
};

static pthread_barrier_t barrier;
static struct card card;
static _Atomic bool meddling;

static void *bad_pointer(void)
{
	static const uintptr_t addresses[] = { 0, PAGE - 1, UINTPTR_MAX - 7, 0xffffffff81000000 };

	return (void *)addresses[below(COUNT_OF(addresses))];
}

/* Other classes and devices are left out, since other drivers would take those cards. */
static void spoil(struct qprnic_slot_plug *plug)
{
	static const uint32_t classes[] = { 0, 0x060400, 0xff0000, 1 << 24 };
	struct qprnic_slot_card *description = &plug->card;
	uint32_t *numbers[] = {
		&plug->version,		  &plug->flags,
		&description->memory_bar, &description->vectors,
		&description->msix_table, &description->msix_pba,
	};

	if (one_in(8))
		description->class_code = classes[below(COUNT_OF(classes))];
	else if (one_in(8))
		description->vendor = one_in(2) ? below(2) : UINT16_MAX;
	else if (one_in(8))
		memset(plug->name, (int)below(256), below(sizeof(plug->name)) + 1);
	else if (one_in(2))
		description->bar_sizes[below(QPRNIC_SLOT_BARS)] = odd_number();
	else
		*numbers[below(COUNT_OF(numbers))] = odd_number();
}

static bool plug(bool sound)
{
	card.plug = (struct qprnic_slot_plug){ .version = QPRNIC_SLOT_VERSION,
					       .flags = one_in(3) ? QPRNIC_SLOT_KEEP : 0,
					       .name = "random",
					       .card = sound_description() };
	while (!sound && one_in(2))
		spoil(&card.plug);
	if (ioctl(card.fd, QPRNIC_SLOT_PLUG, &card.plug)) {
		CHECK(errno == EINVAL || errno == EPROTO || errno == ENOSPC || errno == ENOMEM ||
		      errno == EBUSY);
		tally.refused++;
		return false;
	}
	card.window = mmap(NULL, card.plug.window_size, PROT_READ | PROT_WRITE, MAP_SHARED, card.fd,
			   QPRNIC_SLOT_WINDOW_OFFSET);
	CHECK(card.window != MAP_FAILED);
	tally.plugged++;
	tally.taken_over += card.plug.taken_over;
	return true;
}

/* No read has such an ID yet, so the driver's reads are left to the thread that serves them. */
static void write_anything(void)
{
	struct qprnic_slot_response responses[MOST_RESPONSES];
	size_t bytes = (below(MOST_RESPONSES) + 1) * sizeof(*responses);

	for (size_t i = 0; i < COUNT_OF(responses); i++) {
		uint32_t type = one_in(30) ? odd_number() : below(2) + 1;
		uint32_t vector = one_in(30) ? odd_number() : below(4);

		responses[i] = (struct qprnic_slot_response){
			type, type == QPRNIC_SLOT_REPLY ? odd_number() | 1U << 31 : vector,
			odd_number()
		};
	}
	if (one_in(8))
		bytes -= below(sizeof(*responses));
	if (write(card.fd, one_in(16) ? bad_pointer() : responses, bytes) < 0)
		CHECK(errno == EINVAL || errno == EFAULT || errno == ENODEV);
}

static void map_anything(void)
{
	uint64_t base = one_in(2) ? QPRNIC_SLOT_MEMORY_OFFSET :
			one_in(2) ? card.plug.window_size :
				    0;
	uint64_t offset = base + (one_in(2) ? 0 : ((int64_t)odd_number() - 4) * PAGE);
	size_t length = ((size_t)below(64) + 1) * PAGE;
	uint8_t *pages = mmap(NULL, length, (int)below(8), one_in(8) ? MAP_PRIVATE : MAP_SHARED,
			      card.fd, (off_t)offset);
	void *moved;

	if (pages == MAP_FAILED)
		return;
	madvise(pages, length, one_in(2) ? MADV_DONTNEED : MADV_POPULATE_READ);
	mprotect(pages, PAGE, PROT_READ);
	is_within_reach(&(struct card){ .window = pages }, below(length / PAGE) * (uint64_t)PAGE);
	mprotect(pages, length, PROT_READ);
	/* A mapping that could grow would reach past its checks. */
	moved = mremap(pages, length, 2 * length, MREMAP_MAYMOVE);
	CHECK(moved == MAP_FAILED);
	CHECK_EQUAL(munmap(pages, length), 0);
}

static void call_anything(void)
{
	struct qprnic_slot_plug again = card.plug;
	char bytes[sizeof(struct qprnic_slot_request) - 1];

	CHECK(ioctl(card.fd, _IO(QPRNIC_SLOT_IOCTL, 0x43 + below(64)), bad_pointer()) < 0);
	CHECK(ioctl(card.fd, QPRNIC_SLOT_PLUG, bad_pointer()) < 0);
	CHECK(!card.window || ioctl(card.fd, QPRNIC_SLOT_PLUG, &again) < 0);
	CHECK(read(card.fd, bytes, below(sizeof(bytes)) + 1) < 0);
	CHECK(lseek(card.fd, odd_number(), SEEK_SET) < 0);
}

static void meddle(void)
{
	uint32_t choice = below(8);

	if (choice < 4)
		write_anything();
	else if (choice == 4)
		map_anything();
	else if (choice == 5)
		call_anything();
	else if (card.window)
		is_within_reach(&card, below(LOW_RAM) * (uint64_t)PAGE);
}

static void *meddle_with_each_card(void *unused)
{
	for (;;) {
		pthread_barrier_wait(&barrier);
		while (meddling) {
			meddle();
			usleep(below(4000));
		}
		pthread_barrier_wait(&barrier);
	}
	return unused;
}

static void step(bool lies)
{
	card_serve(&card, lies);
	if (one_in(4))
		meddle();
	if (one_in(card.cut_off ? 4 : 64)) {
		CHECK((ioctl(card.fd, QPRNIC_SLOT_RECONNECT) == 0) == card.cut_off || lies);
		card.cut_off = false;
	}
	/* This loses the requests that were waiting. */
	if (lies && one_in(512))
		CHECK(read(card.fd, bad_pointer(), PAGE) < 0);
}

static void serve_until(const bool *done, const char *what)
{
	for (int64_t since = now_ms(); !*done; keep_waiting(since, what))
		step(false);
}

/* The driver's watchdog reads a register every second. */
static void fall_silent(void)
{
	serve_until(&card.plugged, "the probe");
	usleep((QPRNIC_SLOT_TIMEOUT_MS + 1500) * 1000);
}

static void play_card(bool falls_silent)
{
	bool lies = !falls_silent && one_in(3);

	meddling = true;
	pthread_barrier_wait(&barrier);
	if (falls_silent)
		fall_silent();
	for (uint32_t steps = below(one_in(2) ? MOST_STEPS : MOST_STEPS / 10) + falls_silent; steps;
	     steps--)
		step(lies);
	if (one_in(2)) {
		CHECK_EQUAL(ioctl(card.fd, QPRNIC_SLOT_UNPLUG), 0);
		if (!lies && !one_in(4)) {
			serve_until(&card.unplugged, "the card to leave");
			CHECK(!is_within_reach(&card, card.command_ring));
		}
	}
	meddling = false;
	pthread_barrier_wait(&barrier);
}

static void use_slot(bool falls_silent)
{
	card = (struct card){ .fd = open("/dev/" QPRNIC_SLOT_DEVICE, O_RDWR) };
	CHECK(card.fd >= 0);
	while (!plug(falls_silent))
		meddle();
	play_card(falls_silent);
	/* The mapping holds the file, so the card outlasts its descriptor. */
	CHECK_EQUAL(close(card.fd), 0);
	is_within_reach(&card, card.command_ring);
	CHECK_EQUAL(munmap(card.window, card.plug.window_size), 0);
}

int main(int argc, char **argv)
{
	pthread_t meddler;

	CHECK(argc == 3);
	CHECK_EQUAL(pthread_barrier_init(&barrier, NULL, 2), 0);
	CHECK_EQUAL(pthread_create(&meddler, NULL, meddle_with_each_card, NULL), 0);
	for (uint32_t number = 0; number < parse_number(argv[2]); number++) {
		note_step("card %u", number);
		srandom(parse_number(argv[1]) + number);
		use_slot(number % CARDS_PER_SILENCE == 0);
	}
	printf("refused %lu plugged %lu taken-over %lu unplugged %lu cut-offs %lu requests %lu "
	       "commands %lu\n",
	       tally.refused, tally.plugged, tally.taken_over, tally.unplugged, tally.cut_offs,
	       tally.requests, tally.commands);
	return EXIT_SUCCESS;
}
