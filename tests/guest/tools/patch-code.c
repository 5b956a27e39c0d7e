// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Usage: patch-code COUNT. Rewrites a function while another thread calls it, as a JIT does. */
#include <cpuid.h>
#include <immintrin.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "../support/check.h"

struct function {
	uint8_t mov_al, value, ret;
};

static volatile struct function *function;
static atomic_uint written, seen;
static unsigned int versions, stale;

static uint8_t call(void)
{
	return ((uint8_t (*)(void))function)();
}

static void *caller(void *unused)
{
	while (seen < versions) {
		unsigned int eax, ebx, ecx, edx;

		/* An emulator must be translating the function just as it is written. */
		while (call(), written == seen)
			_mm_pause();
		/* x86 promises the new code only after a serializing instruction. */
		__cpuid(0, eax, ebx, ecx, edx);
		stale += call() != (uint8_t)written;
		seen++;
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	CHECK_EQUAL(argc, 2);
	versions = parse_number(argv[1]);
	function = mmap(NULL, sizeof(*function), PROT_READ | PROT_WRITE | PROT_EXEC,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(function != MAP_FAILED);
	*function = (struct function){ .mov_al = 0xb0, .ret = 0xc3 };
	CHECK_EQUAL(pthread_create(&thread, NULL, caller, NULL), 0);
	while (written < versions) {
		function->value++;
		written++;
		while (seen != written)
			_mm_pause();
	}
	CHECK_EQUAL(pthread_join(thread, NULL), 0);
	printf("%u stale results\n", stale);
	return stale != 0;
}
