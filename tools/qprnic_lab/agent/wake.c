// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: qprnic-wake <>PORT
 *
 * A guest is saved while it waits here, and may be restored any number of times. So only when its
 * lab wakes it does it get the time and its randomness. The program then prints the lab's settings.
 */
#include <endian.h>
#include <err.h>
#include <fcntl.h>
#include <linux/random.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "frames.h"

#define NANOSECONDS 1000000000L

struct __attribute__((packed)) wake {
	uint64_t nanoseconds; /* since the epoch */
	uint8_t seed[32];
	char settings[];
};

static void set_clock(uint64_t nanoseconds)
{
	struct timespec now = { (time_t)(nanoseconds / NANOSECONDS),
				(long)(nanoseconds % NANOSECONDS) };

	if (clock_settime(CLOCK_REALTIME, &now))
		err(EXIT_FAILURE, "cannot set the clock");
}

/* A generator that has not had its first seed refuses, and will take this one with it. */
static void reseed(const uint8_t *seed, size_t length)
{
	int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);

	if (random < 0 || write(random, seed, length) < 0 ||
	    ioctl(random, RNDADDTOENTCNT, &(int){ (int)length * 8 }))
		err(EXIT_FAILURE, "cannot seed the random numbers");
	ioctl(random, RNDRESEEDCRNG);
}

int main(void)
{
	const struct wake *wake;
	struct frame *frame;

	while ((frame = frame_receive())->kind == FRAME_HELLO) {
		frame_send(FRAME_HELLO, 0, "", 0);
		free(frame);
	}
	if (frame->kind != FRAME_WAKE || frame->length < sizeof(*wake))
		errx(EXIT_FAILURE, "the lab has sent no settings");
	wake = (const struct wake *)frame->payload;
	set_clock(le64toh(wake->nanoseconds));
	reseed(wake->seed, sizeof(wake->seed));
	fputs(wake->settings, stdout);
	free(frame);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
