// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/backlog.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"

enum {
	BYTES_PER_SEND = 256 << 10
};

bool backlog_init(struct backlog *backlog, size_t capacity)
{
	*backlog = (struct backlog){ .bytes = malloc(capacity), .capacity = capacity };
	return backlog->bytes != NULL;
}

void backlog_free(struct backlog *backlog)
{
	free(backlog->bytes);
	*backlog = (struct backlog){};
}

void backlog_add(struct backlog *backlog, const void *data, size_t length)
{
	size_t end = (backlog->start + backlog->used) % backlog->capacity;
	size_t first = MIN(length, backlog->capacity - end);

	memcpy(backlog->bytes + end, data, first);
	memcpy(backlog->bytes, (const uint8_t *)data + first, length - first);
	backlog->used += length;
}

ssize_t backlog_send(struct backlog *backlog, int fd)
{
	size_t run = MIN(backlog->used, backlog->capacity - backlog->start);
	ssize_t sent = send(fd, backlog->bytes + backlog->start, MIN(run, BYTES_PER_SEND),
			    MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent <= 0)
		return sent;
	backlog->used -= sent;
	/* Starting over keeps the rest of the memory untouched while the reader keeps up. */
	backlog->start = backlog->used ? (backlog->start + sent) % backlog->capacity : 0;
	return sent;
}
