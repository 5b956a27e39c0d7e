// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* One core's memcpy, between the same two buffers each time, as perftest moves its data. */
#include "link.h"

#define SECONDS 0.5

enum {
	COPIES_PER_LOOK = 100
};

int main(int argc, char **argv)
{
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;
	double start, elapsed, copies = 0;
	void *source, *target;
	size_t size;

	if (argc != 2)
		errx(EXIT_FAILURE, "usage: bench-memcpy BYTES");
	size = parse_count(argv[1]);
	source = touched_pages(size);
	target = touched_pages(size);
	start = seconds_now();
	do {
		for (int i = 0; i < COPIES_PER_LOOK; i++)
			copy(target, source, size);
		copies += COPIES_PER_LOOK;
		elapsed = seconds_now() - start;
	} while (elapsed < SECONDS);
	printf("{\"rate\": %f}\n", copies * (double)size / MIB / elapsed);
	return EXIT_SUCCESS;
}
