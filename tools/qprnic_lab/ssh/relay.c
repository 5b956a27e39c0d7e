// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "relay.h"

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../agent/frames.h"

enum {
	CHUNK = 32768
};

struct relay {
	int lab;
	bool has_input;
	long input_under_way;
	long output_drained; /* since the lab was last told */
};

/* If the lab has gone, the next read says so. */
static void send_frame(int lab, enum frame_kind kind, const char *payload, size_t length)
{
	struct frame_header header = { kind, htole32(1), htole32(length) };
	struct iovec parts[] = { { &header, sizeof(header) }, { (void *)payload, length } };

	sendmsg(lab, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL);
}

static void receive_exactly(int lab, void *bytes, size_t length)
{
	for (ssize_t got; length; bytes = (char *)bytes + got, length -= got) {
		got = recv(lab, bytes, length, 0);
		if (got <= 0)
			errx(SSH_FAILED, "the other guest has stopped");
	}
}

static long receive_number(int lab, uint32_t length)
{
	char digits[32] = {};

	receive_exactly(lab, digits, MIN(length, sizeof(digits) - 1));
	return strtol(digits, NULL, 10);
}

/* rsync hands its ssh streams that do not block. */
static void write_all(int fd, const char *bytes, size_t length)
{
	while (length) {
		ssize_t written = write(fd, bytes, length);

		if (written < 0 && errno != EAGAIN)
			err(SSH_FAILED, "cannot write the command's output");
		if (written < 0) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
			continue;
		}
		bytes += written;
		length -= written;
	}
}

static void pass_output(struct relay *relay, int fd, uint32_t length)
{
	char bytes[CHUNK];

	relay->output_drained += length;
	for (size_t part; length; length -= part) {
		part = MIN(length, sizeof(bytes));
		receive_exactly(relay->lab, bytes, part);
		write_all(fd, bytes, part);
	}
	if (relay->output_drained < WINDOW / 4)
		return;
	send_frame(relay->lab, FRAME_DRAINED, bytes,
		   snprintf(bytes, sizeof(bytes), "%ld", relay->output_drained));
	relay->output_drained = 0;
}

/* An input that cannot be read has ended. */
static void pass_input(struct relay *relay)
{
	char bytes[CHUNK];
	ssize_t got = read(STDIN_FILENO, bytes, sizeof(bytes));

	if (got < 0 && errno == EAGAIN)
		return;
	got = MAX(got, 0);
	send_frame(relay->lab, FRAME_INPUT, bytes, got);
	relay->has_input = got;
	relay->input_under_way += got;
}

int relay_command(int lab, const char *line, bool on_terminal, bool has_input)
{
	struct relay relay = { .lab = lab, .has_input = has_input };

	send_frame(lab, on_terminal ? FRAME_START_ON_TERMINAL : FRAME_START, line, strlen(line));
	if (!has_input)
		send_frame(lab, FRAME_INPUT, "", 0);
	for (;;) {
		bool reads = relay.has_input && relay.input_under_way < WINDOW;
		struct pollfd sources[] = { { lab, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
		struct frame_header header;

		if (poll(sources, reads ? 2 : 1, -1) < 0)
			err(SSH_FAILED, "cannot wait for the command");
		if (sources[1].revents)
			pass_input(&relay);
		if (!sources[0].revents)
			continue;
		receive_exactly(lab, &header, sizeof(header));
		if (header.kind == FRAME_EXIT)
			return (int)receive_number(lab, le32toh(header.length));
		if (header.kind == FRAME_DRAINED)
			relay.input_under_way -= receive_number(lab, le32toh(header.length));
		else
			pass_output(&relay,
				    header.kind == FRAME_STDERR ? STDERR_FILENO : STDOUT_FILENO,
				    le32toh(header.length));
	}
}
