/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Moves FPDUs between a connection's engine and its TCP flow. */
#ifndef QPRNIC_IWARP_STREAM_H
#define QPRNIC_IWARP_STREAM_H

#include "iwarp/connection.h"
#include "iwarp/mpa.h"
#include "iwarp/receipts.h"

struct stream;

/* What reads the stream: the start-up, until it calls stream_open(). */
struct stream_reader {
	/* Returns how many bytes it has used; none if it needs more. */
	size_t (*take)(struct stream *stream, const uint8_t *bytes, size_t length);
	/* TCP has ended, in good order if @error is zero. */
	void (*ended)(struct stream *stream, int error);
};

struct stream {
	struct connection *connection;
	const struct stream_reader *reader; /* NULL: not reading for now */
	struct flow *flow;		    /* NULL once it is closed */
	struct tcp_user user;
	struct task task;
	struct timer timer; /* the start-up's */
	struct timer receive_retry;

	struct mpa_startup terms; /* as we asked, or will answer */
	enum rdmap_opcode rtr;	  /* the ready-to-receive message of peer-to-peer mode */
	bool held;		  /* the engine may not send yet */
	bool awaits_rtr;	  /* or, for an initiator, the answer to it */

	struct receipts receipts;
	/* How a paired end has closed, which TCP does not say. */
	bool far_closed;
	enum qprnic_close_reason far_how;

	size_t start;
	size_t end;
	uint8_t input[MPA_MAX_FPDU];
};

extern const struct stream_ops mpa_stream;

/* The stream that it is paired with, or NULL. */
static inline struct stream *stream_far_end(const struct stream *stream)
{
	return stream->receipts.far ? container_of(stream->receipts.far, struct stream, receipts) :
				      NULL;
}

static inline bool stream_is_paired(const struct stream *stream)
{
	return stream->receipts.rdmap != NULL;
}

/* Gives the connection a stream, which is held and has no flow. False for want of memory. */
bool stream_create(struct connection *connection, const struct stream_reader *reader);
/* Does nothing for NULL. */
void stream_free(struct stream *stream);
void stream_set_reader(struct stream *stream, const struct stream_reader *reader);
/* From now on it carries FPDUs. The connection must be established. */
void stream_open(struct stream *stream);
void stream_release_hold(struct stream *stream);
/* Pairs a responder with its initiator, if that is in this process: see receipts.h. */
void stream_pair(struct stream *stream);
/* What was written still goes out, unless @at_once. */
void stream_close(struct stream *stream, enum qprnic_close_reason how, struct reason reason,
		  bool at_once);

/* The peer has broken the rules of MPA. */
void stream_count_error(const struct stream *stream);
/* Closes the connection because TCP has ended. */
void stream_ended(struct stream *stream, int error);

#endif
