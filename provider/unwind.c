// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The calls that have led here. A strict card wants them for every post, and unwinding takes far
 * longer than the post. So each thread remembers where on its stack it found the return addresses
 * of its latest unwindings. If the same addresses are in the same places, the calls are the same.
 */
#include <dlfcn.h>
#include <string.h>
#include <unwind.h>

#include "sanitizer.h"

enum {
	REMEMBERED = 16
};

struct unwinding {
	const void *frame; /* of qprnic_unwind(); NULL if the calls cannot be recognised */
	int count;
	void *calls[UNWOUND_CALLS];
	void *const *places[UNWOUND_CALLS];
};

static __typeof__(_Unwind_Backtrace) *walk_stack;
static __typeof__(_Unwind_GetIP) *address_in;
static __typeof__(_Unwind_GetCFA) *stack_pointer_in;

/* At run time, as the C library does it, so that the provider loads in a root without libgcc. */
static void load_unwinder(void)
{
	void *library = dlopen("libgcc_s.so.1", RTLD_NOW);

	if (!library)
		return;
	walk_stack = dlsym(library, "_Unwind_Backtrace");
	address_in = dlsym(library, "_Unwind_GetIP");
	stack_pointer_in = dlsym(library, "_Unwind_GetCFA");
}

static _Unwind_Reason_Code add_call(struct _Unwind_Context *context, void *data)
{
	/* NOLINTBEGIN(performance-no-int-to-ptr) */
	void *const *place = (void *const *)stack_pointer_in(context) - 1;
	void *call = (void *)address_in(context);
	/* NOLINTEND(performance-no-int-to-ptr) */
	struct unwinding *unwinding = data;

	/* The frames below that of qprnic_unwind() are gone by its next call. */
	if (!unwinding->count && (const void *)place < unwinding->frame)
		return _URC_NO_REASON;
	if (!call)
		return _URC_END_OF_STACK;
	/* Code that a signal has interrupted made no call, and so left no return address. */
	if (*place != call)
		unwinding->frame = NULL;
	unwinding->calls[unwinding->count] = call;
	unwinding->places[unwinding->count] = place;
	return ++unwinding->count < UNWOUND_CALLS ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* From the inside out, since only a call that matches shows that the next place is in a frame. */
static bool is_current(const struct unwinding *unwinding, const void *frame)
{
	if (unwinding->frame != frame)
		return false;
	for (int call = 0; call < unwinding->count; call++)
		if (*unwinding->places[call] != unwinding->calls[call])
			return false;
	return true;
}

void __attribute__((noinline)) qprnic_unwind(void *calls[UNWOUND_CALLS])
{
	static __thread struct unwinding remembered[REMEMBERED];
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static __thread unsigned int next;
	const void *frame = __builtin_frame_address(0);
	struct unwinding *unwinding = remembered;

	while (unwinding < remembered + REMEMBERED && !is_current(unwinding, frame))
		unwinding++;
	if (unwinding == remembered + REMEMBERED) {
		unwinding = &remembered[next++ % REMEMBERED];
		*unwinding = (struct unwinding){ .frame = frame };
		pthread_once(&once, load_unwinder);
		if (walk_stack)
			walk_stack(add_call, unwinding);
	}
	memcpy((void *)calls, (void *)unwinding->calls, sizeof(unwinding->calls));
}
