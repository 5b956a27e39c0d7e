// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pci/guest_ram.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/tick.h"

enum {
	SMALLEST_PAGE = 1 << QPRNIC_MIN_PAGE_SHIFT
};

/* The signal handlers use these. They run in the data thread, which sets @changing as a guard. */
static LIST_HEAD(, guest_ram) every_ram;
static struct sigaction earlier_action;
static int lost_ram_event;
static volatile sig_atomic_t changing;

static struct ram_mapping *mapping_around(const void *address)
{
	struct guest_ram *ram;

	LIST_FOREACH(ram, &every_ram, link) {
		for (unsigned int i = 0; i < ram->count; i++) {
			const struct iovec *pages = &ram->mappings[i].pages;

			if ((uintptr_t)address - (uintptr_t)pages->iov_base < pages->iov_len)
				return &ram->mappings[i];
		}
	}
	return NULL;
}

static bool replace_with_zeros(struct iovec pages)
{
	return mmap(pages.iov_base, pages.iov_len, PROT_READ | PROT_WRITE,
		    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

static bool lie_in_lost_mapping(const struct pieces *pieces)
{
	for (unsigned int i = 0; i < pieces->count; i++) {
		const struct ram_mapping *mapping = mapping_around(pieces->piece[i].data);

		if (mapping && mapping->lost)
			return true;
	}
	return false;
}

static void announce_loss(struct function *function)
{
	function->nic.port.reads_zeros = true;
	lost_pieces_hook = lie_in_lost_mapping;
	eventfd_write(lost_ram_event, 1);
}

/* The faulting access is restarted on zeros. That is safe, since no guest's data is trusted. */
static void bus_error(int number, siginfo_t *info, void *context)
{
	struct ram_mapping *mapping = info->si_code > 0 ? mapping_around(info->si_addr) : NULL;
	int saved_errno = errno;

	if (mapping && replace_with_zeros(mapping->pages)) {
		mapping->lost = true;
		mapping->refused_at = (uint8_t *)info->si_addr - (uint8_t *)mapping->pages.iov_base;
		announce_loss(mapping->function);
	} else {
		sigaction(SIGBUS, &earlier_action, NULL);
		raise(SIGBUS);
	}
	errno = saved_errno;
}

/* Where RAM has gone, the lease reads as zero though no driver has taken it back. */
static bool lease_was_revoked(const struct guest_ram *ram)
{
	const struct ram_mapping *mapping;

	if (!ram->lease_revoked || !function_lease_revoked(ram->function))
		return false;
	mapping = mapping_around(ram->function->commands.ring.control);
	return !mapping || !mapping->lost;
}

/* After SIGSTOP, qprnicd resumes in mid-copy. Remapping keeps that copy out of revoked RAM. */
static void check_leases(void)
{
	struct guest_ram *ram;

	if (changing)
		return;
	LIST_FOREACH(ram, &every_ram, link) {
		if (ram->revoked || !lease_was_revoked(ram))
			continue;
		ram->revoked = true;
		for (unsigned int i = 0; i < ram->count; i++)
			ram->mappings[i].lost = replace_with_zeros(ram->mappings[i].pages);
		announce_loss(ram->function);
	}
}

static void begin_change(void)
{
	changing = true;
	atomic_signal_fence(memory_order_seq_cst);
}

static void end_change(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	changing = false;
	check_leases();
}

static void remove_mapping(struct guest_ram *ram, struct ram_mapping *mapping)
{
	if (mapping->lost && !ram->revoked)
		ram->mapping_lost(ram, mapping);
	function_remove_memory(ram->function, mapping->start, mapping->lost);
	*mapping = ram->mappings[--ram->count];
}

static bool any_mapping_is_lost(void)
{
	const struct guest_ram *ram;

	LIST_FOREACH(ram, &every_ram, link)
		for (unsigned int i = 0; i < ram->count; i++)
			if (ram->mappings[i].lost)
				return true;
	return false;
}

static void remove_lost_mappings(struct watch *watch)
{
	struct guest_ram *ram;
	eventfd_t ignored;

	eventfd_read(lost_ram_event, &ignored);
	begin_change();
	LIST_FOREACH(ram, &every_ram, link) {
		if (ram->revoked)
			ram->lease_revoked(ram);
		for (unsigned int i = ram->count; i--;)
			if (ram->mappings[i].lost)
				remove_mapping(ram, &ram->mappings[i]);
		ram->revoked = false;
	}
	/* Stopping one card can meet the loss of another's memory. */
	if (!any_mapping_is_lost())
		lost_pieces_hook = NULL;
	end_change();
}

bool guest_ram_catch_losses(void)
{
	static struct watch watch = { remove_lost_mappings };
	struct sigaction action = { .sa_sigaction = bus_error, .sa_flags = SA_SIGINFO };

	/* Block the lease timer: it reads guests' RAM, and a nested SIGBUS is fatal. */
	sigfillset(&action.sa_mask);
	lost_ram_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return lost_ram_event >= 0 && loop_watch(lost_ram_event, EPOLLIN, &watch) &&
	       !sigaction(SIGBUS, &action, &earlier_action);
}

bool guest_ram_watch_leases(void)
{
	return tick_start(check_leases, QPRNIC_LEASE_MS * MILLISECONDS / 2);
}

void guest_ram_open(struct guest_ram *ram, struct function *function)
{
	ram->function = function;
	ram->count = 0;
	LIST_INSERT_HEAD(&every_ram, ram, link);
}

void guest_ram_close(struct guest_ram *ram)
{
	begin_change();
	LIST_REMOVE(ram, link);
	end_change();
}

static struct ram_mapping *mapping_at(struct guest_ram *ram, uint64_t start)
{
	for (unsigned int i = 0; i < ram->count; i++)
		if (ram->mappings[i].start == start)
			return &ram->mappings[i];
	return NULL;
}

void guest_ram_add(struct guest_ram *ram, struct dma_region region, struct iovec pages)
{
	/* libvfio-user maps too little of a region that starts within one of its file's pages. */
	uint64_t mapped = (uint8_t *)pages.iov_base + pages.iov_len - region.data;
	struct nic *nic = &ram->function->nic;

	/* libvfio-user announces a region each time that it is mapped, but its removal only once. */
	if (mapping_at(ram, region.start))
		return;
	if ((region.start - (uintptr_t)region.data) % SMALLEST_PAGE) {
		log_error("%s: the guest's RAM at %#" PRIx64 " is not aligned with its file, "
			  "so it is out of reach",
			  nic->name, region.start);
		return;
	}
	if (!dma_add_region(&nic->dma, region.start, MIN(region.size, mapped), region.data)) {
		log_error("%s: the guest's RAM is in more than %d pieces; the rest is out of reach",
			  nic->name, MAX_DMA_REGIONS);
		return;
	}
	begin_change();
	ram->mappings[ram->count++] = (struct ram_mapping){ .function = ram->function,
							    .start = region.start,
							    .pages = pages };
	end_change();
	if (mapped < region.size)
		log_error("%s: the guest's RAM at %#" PRIx64 " starts within a page of its file, "
			  "so its last %" PRIu64 " bytes are out of reach",
			  nic->name, region.start, region.size - mapped);
}

void guest_ram_remove(struct guest_ram *ram, uint64_t start)
{
	struct ram_mapping *mapping = mapping_at(ram, start);

	begin_change();
	if (mapping)
		remove_mapping(ram, mapping);
	end_change();
}

void guest_ram_give_up(struct guest_ram *ram)
{
	begin_change();
	for (; ram->count; ram->count--)
		function_remove_memory(ram->function, ram->mappings[ram->count - 1].start, true);
	end_change();
}
