// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Asks AddressSanitizer, if the program has it, which memory is freed.
 *
 * ASan keeps the stack of a free() in the freed bytes themselves, where the card then overwrites
 * it. So the stacks with which registered memory is freed are kept here as well.
 */
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "sanitizer.h"

enum {
	KEPT_FREES = 256,
	MAX_FRAMES = 32,
	MAX_DESCRIPTIONS = 10,
	/* Values of ASan's shadow memory. Others are for bytes that were never the program's. */
	SHADOW_FREED = 0xfd,
	SHADOW_RETURNED = 0xf5,
	SHADOW_OUT_OF_SCOPE = 0xf8,
};

static struct {
	void *(*region_is_poisoned)(void *start, size_t length);
	void (*get_shadow_mapping)(size_t *scale, size_t *offset);
	void (*describe_address)(void *address);
	size_t (*get_alloc_stack)(void *address, void **frames, size_t room, int *thread);
	void (*symbolize_pc)(void *code, const char *format, char *text, size_t room);
	int (*get_ownership)(const void *start);
	size_t (*get_allocated_size)(const void *start);
} asan;

/* The records' lock guards these. */
static struct freed {
	uintptr_t start;
	size_t length;
	int depth;
	void *frames[MAX_FRAMES];
} frees[KEPT_FREES];
static size_t free_count;

static void on_malloc(const void *start, size_t length)
{
}

static void on_free(const void *start)
{
	struct freed freed;

	if (qprnic_records_held() || !asan.get_ownership(start))
		return;
	freed.start = (uintptr_t)start;
	freed.length = asan.get_allocated_size(start);
	if (!qprnic_is_registered(freed.start, freed.length))
		return;
	freed.depth = backtrace(freed.frames, MAX_FRAMES);
	qprnic_records_lock();
	frees[free_count++ % KEPT_FREES] = freed;
	qprnic_records_unlock();
}

static void start_once(void)
{
	int (*install_hooks)(typeof(on_malloc) *, typeof(on_free) *) =
		dlsym(RTLD_DEFAULT, "__sanitizer_install_malloc_and_free_hooks");

#define FIND(prefix, name) (asan.name = dlsym(RTLD_DEFAULT, #prefix #name))
	if (install_hooks && FIND(__asan_, get_shadow_mapping) && FIND(__asan_, describe_address) &&
	    FIND(__asan_, get_alloc_stack) && FIND(__sanitizer_, symbolize_pc) &&
	    FIND(__sanitizer_, get_ownership) && FIND(__sanitizer_, get_allocated_size) &&
	    FIND(__asan_, region_is_poisoned))
		install_hooks(on_malloc, on_free);
#undef FIND
}

void qprnic_asan_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_once);
}

bool qprnic_has_asan(void)
{
	return asan.region_is_poisoned;
}

static uint8_t shadow_of(const void *byte)
{
	size_t scale, offset;

	asan.get_shadow_mapping(&scale, &offset);
	return *(const uint8_t *)(((uintptr_t)byte >> scale) + offset);
}

void *qprnic_first_freed(void *start, size_t length)
{
	void *byte = qprnic_has_asan() ? asan.region_is_poisoned(start, length) : NULL;
	uint8_t shadow = byte ? shadow_of(byte) : 0;

	if (shadow == SHADOW_FREED || shadow == SHADOW_RETURNED || shadow == SHADOW_OUT_OF_SCOPE)
		return byte;
	return NULL;
}

static void print_stack(const char *title, void *const *frames, size_t depth)
{
	int number = 0;

	fprintf(stderr, "%s here:\n", title);
	for (size_t i = 0; i < depth; i++) {
		/* It gets a string for each inlined function, and then an empty one. */
		char text[2048] = "";

		asan.symbolize_pc(frames[i], "%p %F %L", text, sizeof(text) - 1);
		for (const char *line = text; *line; line += strlen(line) + 1)
			fprintf(stderr, "    #%d %s\n", number++, line);
	}
	fputc('\n', stderr);
}

static struct freed latest_free_of(uintptr_t byte)
{
	struct freed found = {};

	qprnic_records_lock();
	for (size_t age = 1; !found.depth && age <= KEPT_FREES && age <= free_count; age++) {
		const struct freed *freed = &frees[(free_count - age) % KEPT_FREES];

		if (byte - freed->start < freed->length)
			found = *freed;
	}
	qprnic_records_unlock();
	return found;
}

/* The frames of on_free() and of its callers in ASan say nothing, but for the one of free(). */
static int frames_of_the_hook(const struct freed *freed)
{
	Dl_info ours, theirs;
	int count = 0;

	dladdr(on_free, &ours);
	for (int i = 0; i < freed->depth; i++)
		if (dladdr(freed->frames[i], &theirs) && theirs.dli_fbase == ours.dli_fbase)
			count = i + 1;
	return count;
}

void qprnic_describe_freed(void *byte)
{
	static atomic_int descriptions;
	struct freed freed = latest_free_of((uintptr_t)byte);
	int skipped = frames_of_the_hook(&freed), thread = 0;
	void *frames[MAX_FRAMES];
	char title[64];
	size_t depth;

	if (descriptions++ >= MAX_DESCRIPTIONS)
		return;
	fprintf(stderr, "==%d==qprnic: freed-buffer: the card was given the memory at %p\n",
		getpid(), byte);
	if (shadow_of(byte) != SHADOW_FREED) {
		asan.describe_address(byte);
		return;
	}
	if (freed.depth)
		print_stack("freed", freed.frames + skipped, freed.depth - skipped);
	depth = asan.get_alloc_stack(byte, frames, MAX_FRAMES, &thread);
	snprintf(title, sizeof(title), "previously allocated by thread T%d", thread);
	print_stack(title, frames, depth);
}
