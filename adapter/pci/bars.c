// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pci/bars.h"

size_t bar_size(unsigned int bar)
{
	switch (bar) {
	case QPRNIC_BAR_REGISTERS:
		return QPRNIC_REGISTERS_SIZE;
	case QPRNIC_BAR_DOORBELLS:
		return (size_t)QPRNIC_DOORBELL_PAGES * QPRNIC_DOORBELL_PAGE_SIZE;
	case QPRNIC_BAR_MEMORY:
		return DEVICE_MEMORY_SIZE;
	default:
		return 0;
	}
}

/* An unaligned or partial access is not an error: it reads zeros and writes nothing. */
static bool is_word(const struct bar_access *access)
{
	return access->count == sizeof(uint32_t) && access->offset % sizeof(uint32_t) == 0;
}

static void access_registers(struct function *function, const struct bar_access *access)
{
	uint32_t value;

	if (!is_word(access))
		return;
	if (access->is_write) {
		memcpy(&value, access->data, sizeof(value));
		function_write(function, access->offset, value);
	} else {
		value = function_read(function, access->offset);
		memcpy(access->data, &value, sizeof(value));
	}
}

static void access_doorbells(struct function *function, const struct bar_access *access)
{
	uint64_t within_page = access->offset % QPRNIC_DOORBELL_PAGE_SIZE;
	uint64_t time = function->vanished ? UINT64_MAX : clock_now();
	uint32_t value;

	if (!access->is_write) {
		if (access->count == sizeof(time) && within_page == QPRNIC_DOORBELL_CLOCK)
			memcpy(access->data, &time, sizeof(time));
	} else if (is_word(access) && !within_page) {
		memcpy(&value, access->data, sizeof(value));
		function_doorbell(function, access->offset / QPRNIC_DOORBELL_PAGE_SIZE, value);
	}
}

static void access_memory(struct function *function, const struct bar_access *access)
{
	uint8_t *memory = function->nic.memory.data + access->offset;

	if (access->is_write)
		memcpy(memory, access->data, access->count);
	else
		memcpy(access->data, memory, access->count);
}

bool bar_access(struct function *function, const struct bar_access *access)
{
	size_t size = bar_size(access->bar);

	if (access->offset >= size || access->count > size - access->offset)
		return false;
	if (!access->is_write)
		memset(access->data, 0, access->count);
	if (access->bar == QPRNIC_BAR_REGISTERS)
		access_registers(function, access);
	else if (access->bar == QPRNIC_BAR_DOORBELLS)
		access_doorbells(function, access);
	else
		access_memory(function, access);
	return true;
}
