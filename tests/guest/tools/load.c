// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Endless checked traffic through a consumer in the kernel, which goes on after any error.
 *
 *   load disk PATTERN OLDEST NEXT   writes numbered blocks from NEXT on, and reads earlier ones
 *                                   back, but none before OLDEST. PATTERN is a glob for a file,
 *                                   or for a block device's folder in /sys
 *   load rds ADDRESS PEER NEXT      sends numbered messages, and awaits each one's echo
 *   load echo ADDRESS               is that peer
 *   load ping ADDRESS PEER          only has RDS begin to connect
 *
 * A few times a second it prints the next number, of which all earlier ones have succeeded.
 * It ends only if it gets wrong data.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/rds.h>
#include <unistd.h>

#include "../support/check.h"

enum {
	BLOCK_SIZE = 64 << 10,
	BLOCK_WORDS = BLOCK_SIZE / sizeof(uint64_t),
	DISK_BLOCKS = 256,
	/* A block is read this much later, so those from before a failure are read after it. */
	READ_LAG = 4,
	RDS_TEST_PORT = 4000,
	REPORT_MS = 250,
	PAUSE_US = 20000,
	RETRY_MS = 250,
	ECHO_MS = 1000,
};

static uint64_t block[BLOCK_WORDS] __attribute__((aligned(4096)));

static uint64_t word_of(uint64_t number, uint64_t index)
{
	return index ? (number * BLOCK_WORDS + index) * 0x9e3779b97f4a7c15 : number;
}

static void fill(uint64_t number)
{
	for (uint64_t i = 0; i < BLOCK_WORDS; i++)
		block[i] = word_of(number, i);
}

static void verify(uint64_t number)
{
	for (uint64_t i = 0; i < BLOCK_WORDS; i++)
		if (block[i] != word_of(number, i))
			FAIL("wrong data in word %lu of block %lu", i, number);
}

static void report(uint64_t next)
{
	static int64_t last;

	if (now_ms() - last >= REPORT_MS) {
		last = now_ms();
		printf("%lu\n", next);
	}
	usleep(PAUSE_US);
}

static int open_disk(const char *pattern)
{
	char path[PATH_MAX];
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return -1;
	if (strncmp(pattern, "/sys/", strlen("/sys/")) == 0)
		snprintf(path, sizeof(path), "/dev/%s", basename(found.gl_pathv[0]));
	else
		snprintf(path, sizeof(path), "%s", found.gl_pathv[0]);
	globfree(&found);
	return open(path, O_RDWR | O_DIRECT);
}

static off_t offset_of(uint64_t number)
{
	return (off_t)(number % DISK_BLOCKS * BLOCK_SIZE);
}

static bool store_and_load(int disk, uint64_t oldest, uint64_t number)
{
	fill(number);
	if (pwrite(disk, block, BLOCK_SIZE, offset_of(number)) != BLOCK_SIZE)
		return false;
	if (number < oldest + READ_LAG)
		return true;
	if (pread(disk, block, BLOCK_SIZE, offset_of(number - READ_LAG)) != BLOCK_SIZE)
		return false;
	verify(number - READ_LAG);
	return true;
}

static void load_disk(const char *pattern, uint64_t oldest, uint64_t next)
{
	for (;; usleep(RETRY_MS * 1000)) {
		int disk = open_disk(pattern);

		if (disk < 0)
			continue;
		while (store_and_load(disk, oldest, next))
			report(++next);
		close(disk);
	}
}

static struct sockaddr_in rds_address(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(RDS_TEST_PORT) };

	CHECK_EQUAL(inet_pton(AF_INET, text, &address.sin_addr), 1);
	return address;
}

static int open_rds(const char *text)
{
	struct sockaddr_in address = rds_address(text);
	int fd = socket(AF_RDS, SOCK_SEQPACKET, 0);
	int transport = RDS_TRANS_IB;

	CHECK(fd >= 0);
	CHECK_EQUAL(setsockopt(fd, SOL_RDS, SO_RDS_TRANSPORT, &transport, sizeof(transport)), 0);
	CHECK_EQUAL(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

/* A message that a rebooted peer has lost is sent again, so some echoes are of earlier ones. */
static bool await_echo(int fd, uint64_t number)
{
	while (readable_within(fd, ECHO_MS)) {
		CHECK_EQUAL(recv(fd, block, BLOCK_SIZE, 0), BLOCK_SIZE);
		verify(block[0]);
		if (block[0] == number)
			return true;
	}
	return false;
}

static void load_rds(int fd, struct sockaddr_in peer, uint64_t next)
{
	for (;;) {
		fill(next);
		sendto(fd, block, BLOCK_SIZE, MSG_DONTWAIT, (struct sockaddr *)&peer, sizeof(peer));
		if (await_echo(fd, next))
			report(++next);
	}
}

static void echo(int fd)
{
	for (;;) {
		struct sockaddr_in peer;
		socklen_t size = sizeof(peer);

		CHECK_EQUAL(recvfrom(fd, block, BLOCK_SIZE, 0, (struct sockaddr *)&peer, &size),
			    BLOCK_SIZE);
		sendto(fd, block, BLOCK_SIZE, MSG_DONTWAIT, (struct sockaddr *)&peer, size);
	}
}

static void ping(int fd, struct sockaddr_in peer)
{
	peer.sin_port = 0;
	CHECK_EQUAL(sendto(fd, NULL, 0, 0, (struct sockaddr *)&peer, sizeof(peer)), 0);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc == 5 && strcmp(argv[1], "disk") == 0)
		load_disk(argv[2], parse_number(argv[3]), parse_number(argv[4]));
	else if (argc == 5 && strcmp(argv[1], "rds") == 0)
		load_rds(open_rds(argv[2]), rds_address(argv[3]), parse_number(argv[4]));
	else if (argc == 3 && strcmp(argv[1], "echo") == 0)
		echo(open_rds(argv[2]));
	else if (argc == 4 && strcmp(argv[1], "ping") == 0)
		ping(open_rds(argv[2]), rds_address(argv[3]));
	else
		FAIL("unknown arguments");
	return EXIT_SUCCESS;
}
