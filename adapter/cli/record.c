// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Writes a capture as a pcap file, until a signal or qprnicd ends it. */
#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "cli/cli.h"
#include "control/protocol.h"

#define PCAP_WITH_NANOSECONDS 0xa1b23c4d
#define LINKTYPE_ETHERNET 1

struct pcap_header {
	uint32_t magic;
	uint16_t major;
	uint16_t minor;
	uint32_t unused[2];
	uint32_t snaplen;
	uint32_t link_type;
};

struct recording {
	const char *path;
	FILE *file;
	uint64_t frames;
	uint32_t lost;
	bool complete;
	size_t used;
	uint8_t bytes[1 << 20];
};

static void write_out(struct recording *recording, const void *bytes, size_t length)
{
	if (fwrite(bytes, 1, length, recording->file) != length || fflush(recording->file))
		fail(EXIT_FAILURE, "cannot write to %s: %m", recording->path);
}

/* Writes only whole records, so that the file is valid wherever the capture ends. */
static void write_records(struct recording *recording)
{
	struct capture_record record;
	size_t done = 0;

	while (recording->used - done >= sizeof(record)) {
		memcpy(&record, recording->bytes + done, sizeof(record));
		if (!record.length) {
			recording->lost = record.wire_length;
			recording->complete = true;
			break;
		}
		if (recording->used - done < sizeof(record) + record.length)
			break;
		done += sizeof(record) + record.length;
		recording->frames++;
	}
	write_out(recording, recording->bytes, done);
	recording->used -= done;
	memmove(recording->bytes, recording->bytes + done, recording->used);
}

static bool take_more(struct recording *recording, int fd)
{
	ssize_t got = recv(fd, recording->bytes + recording->used,
			   sizeof(recording->bytes) - recording->used, 0);

	if (got <= 0)
		return false;
	recording->used += got;
	write_records(recording);
	return !recording->complete;
}

FILE *open_output(const char *path)
{
	FILE *file = strcmp(path, "-") == 0 ? stdout : fopen(path, "wb");

	if (!file)
		fail(EXIT_FAILURE, "cannot write to %s: %m", path);
	return file;
}

int catch_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, 0);
}

static void copy_until_the_end(struct recording *recording, int fd, int signals)
{
	struct pollfd sources[] = { { fd, POLLIN, 0 }, { signals, POLLIN, 0 } };

	while (poll(sources, 2, -1) > 0 && !sources[1].revents)
		if (!take_more(recording, fd))
			return;
	send(fd, "stop\n", strlen("stop\n"), MSG_NOSIGNAL);
	while (take_more(recording, fd))
		;
}

int record_capture(int fd, const char *path)
{
	static const struct pcap_header header = {
		PCAP_WITH_NANOSECONDS, 2, 4, {}, MAX_SNAPLEN, LINKTYPE_ETHERNET,
	};
	static struct recording recording;
	int signals;

	recording.path = path;
	recording.file = open_output(path);
	signals = catch_signals();
	write_out(&recording, &header, sizeof(header));
	warnx("capturing");
	copy_until_the_end(&recording, fd, signals);

	if (!recording.complete)
		warnx("%" PRIu64 " frames captured; qprnicd broke off, so more may be lost",
		      recording.frames);
	else
		warnx("%" PRIu64 " frames captured, %" PRIu32 " lost%s", recording.frames,
		      recording.lost, recording.lost ? "; try snaplen=128, or a faster disk" : "");
	return recording.complete && !recording.lost ? EXIT_SUCCESS : EXIT_INCOMPLETE;
}
