// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/streaming.h"

#include <immintrin.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum {
	LINE = 64,
	/* The processor's own prefetcher stops at the end of a page. */
	AHEAD = 4096
};

static void __attribute__((target("avx2"))) stream_lines(uint8_t *to, const uint8_t *from,
							 size_t length, const uint8_t *ahead)
{
	for (size_t done = 0; done < length; done += LINE) {
		const __m256i_u *line = (const __m256i_u *)(from + done);
		__m256i low = _mm256_loadu_si256(line), high = _mm256_loadu_si256(line + 1);

		__builtin_prefetch(ahead + done);
		_mm256_stream_si256((__m256i *)(to + done), low);
		_mm256_stream_si256((__m256i *)(to + done) + 1, high);
	}
}

void streaming_copy(uint8_t *to, const uint8_t *from, size_t length, const uint8_t *next)
{
	bool overwrites_its_source = (uintptr_t)to - (uintptr_t)from < length;
	size_t head = -(uintptr_t)to % LINE;
	size_t last_page, tail;

	if (length < head + LINE || overwrites_its_source || !__builtin_cpu_supports("avx2")) {
		memmove(to, from, length);
		return;
	}
	tail = length - (length - head) % LINE;
	last_page = tail - MIN(tail - head, AHEAD);
	memmove(to, from, head);
	stream_lines(to + head, from + head, last_page - head, from + head + AHEAD);
	stream_lines(to + last_page, from + last_page, tail - last_page, next);
	memmove(to + tail, from + tail, length - tail);
}

void streaming_fence(void)
{
	_mm_sfence();
}
