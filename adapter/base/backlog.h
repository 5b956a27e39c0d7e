/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Bytes that wait for a socket to take them, up to a fixed amount. */
#ifndef QPRNIC_BASE_BACKLOG_H
#define QPRNIC_BASE_BACKLOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct backlog {
	uint8_t *bytes;
	size_t capacity;
	size_t start;
	size_t used;
};

static inline size_t backlog_room(const struct backlog *backlog)
{
	return backlog->capacity - backlog->used;
}

/* Returns false if there is no memory. */
bool backlog_init(struct backlog *backlog, size_t capacity);
void backlog_free(struct backlog *backlog);
/* @length must be at most backlog_room(). */
void backlog_add(struct backlog *backlog, const void *data, size_t length);
/* One bounded send that does not wait. Returns what send() did. */
ssize_t backlog_send(struct backlog *backlog, int fd);

#endif
