// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/pieces.h"

#include <immintrin.h>
#include <string.h>

#include "base/util.h"

enum {
	WORD = sizeof(uint64_t),
	/* The rest of a longer message would only push its start out of the cache. */
	CACHED_BYTES = 4 << 20,
	LINE = 64,
	/* The processor's own prefetcher stops at the end of a page. */
	AHEAD = 4096
};

const struct pieces no_pieces;
bool (*volatile lost_pieces_hook)(const struct pieces *pieces);

/* The longest word that is aligned at @address and has at most @left bytes. */
static size_t word_at(const uint8_t *address, size_t left)
{
	size_t size = WORD;

	while (size > left || ((uintptr_t)address & (size - 1)))
		size /= 2;
	return size;
}

#define LOAD(type, to, from) \
	memcpy(to, &(type){ __atomic_load_n((const type *)(from), __ATOMIC_RELAXED) }, sizeof(type))

/* Reads each aligned word of guest memory with one load. */
static void load_words(uint8_t *to, const uint8_t *from, size_t length)
{
	for (size_t size; length; length -= size, to += size, from += size) {
		size = word_at(from, length);
		if (size == sizeof(uint64_t))
			LOAD(uint64_t, to, from);
		else if (size == sizeof(uint32_t))
			LOAD(uint32_t, to, from);
		else if (size == sizeof(uint16_t))
			LOAD(uint16_t, to, from);
		else
			*to = *from;
	}
}

#define STORE(type, to, from)                                                             \
	__atomic_store_n((type *)(to), *(type *)memcpy(&(type){ 0 }, from, sizeof(type)), \
			 __ATOMIC_RELEASE)

/* Writes each aligned word with one store, which is ordered after all that we wrote before. */
static void store_words(uint8_t *to, const uint8_t *from, size_t length)
{
	for (size_t size; length; length -= size, to += size, from += size) {
		size = word_at(to, length);
		if (size == sizeof(uint64_t))
			STORE(uint64_t, to, from);
		else if (size == sizeof(uint32_t))
			STORE(uint32_t, to, from);
		else if (size == sizeof(uint16_t))
			STORE(uint16_t, to, from);
		else
			STORE(uint8_t, to, from);
	}
}

/* Reads the last @length bytes of what @carry and then @from hold. */
static void read_tail(uint8_t *tail, size_t length, const struct carry *carry,
		      const struct pieces *from)
{
	for (unsigned int i = from->count; length && i--;) {
		const struct piece *piece = &from->piece[i];
		size_t run = MIN(length, piece->length);

		length -= run;
		load_words(tail + length, piece->data + piece->length - run, run);
	}
	if (length)
		memcpy(tail, carry->bytes + carry->length - length, length);
}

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

/*
 * As memmove(), with streaming stores, which bypass the cache and need not read what they replace.
 * @next is where the next copy reads; it is fetched ahead, and need not be valid.
 */
static void streaming_copy(uint8_t *to, const uint8_t *from, size_t length, const uint8_t *next)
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

/* Skips @length bytes of @piece. If that uses it up and bytes are @left, it takes the @next. */
static void advance(struct piece *piece, size_t length, const struct piece **next, size_t left)
{
	piece->data += length;
	piece->length -= length;
	if (!piece->length && left)
		*piece = *(*next)++;
}

/* Copies the first @length bytes of what @carry and then the source pieces hold. */
static void copy_body(const struct piece *next_target, size_t length, struct carry *carry,
		      const struct piece *next_source)
{
	struct piece source = { carry->bytes, carry->length }, target = *next_target++;
	bool streams = carry->placed >= CACHED_BYTES;

	advance(&source, 0, &next_source, length);
	while (length) {
		size_t run = MIN(length, MIN(source.length, target.length));
		const uint8_t *from = source.data;
		uint8_t *to = target.data;

		length -= run;
		advance(&source, run, &next_source, length);
		advance(&target, run, &next_target, length);
		/* Within one guest the two may overlap. */
		if (streams)
			streaming_copy(to, from, run, source.data);
		else
			memmove(to, from, run);
	}
	/* A release alone does not order streaming stores before later ones. */
	if (streams)
		_mm_sfence();
}

static void place_scattered(const struct pieces *to, const struct fragment *fragment)
{
	struct carry *carry = fragment->carry;
	const struct piece *last;
	uint8_t tail[2 * WORD];
	size_t odd, length;
	uint8_t *end;

	if (!to->length)
		return;
	/* No word spans two pieces, which would have been joined if they touched. */
	last = &to->piece[to->count - 1];
	end = last->data + last->length;
	odd = MIN((uintptr_t)end % WORD, last->length);
	length = MIN(odd + WORD, last->length);

	read_tail(tail, length, carry, fragment->data);
	copy_body(to->piece, to->length - length, carry, fragment->data->piece);
	carry->length = fragment->last ? 0 : odd;
	if (!pieces_are_lost(fragment->data))
		store_words(end - length, tail, length - carry->length);
	if (carry->length)
		memcpy(carry->bytes, tail + length - odd, odd);
}

static void place_piece(const struct piece *target, const struct pieces *from)
{
	const struct piece *source = from->piece;
	size_t body = target->length - WORD;
	uint64_t word;

	memcpy(&word, source->data + body, WORD);
	if (body)
		memmove(target->data, source->data, body);
	if (!pieces_are_lost(from))
		__atomic_store_n((uint64_t *)(target->data + body), word, __ATOMIC_RELEASE);
}

void pieces_place(const struct pieces *to, const struct fragment *fragment)
{
	struct carry *carry = fragment->carry;

	/* Most packets are one piece that ends with an aligned word. */
	if (to->count == 1 && fragment->data->count == 1 && !carry->length &&
	    carry->placed < CACHED_BYTES && to->length >= WORD &&
	    (uintptr_t)(to->piece->data + to->length) % WORD == 0)
		place_piece(to->piece, fragment->data);
	else
		place_scattered(to, fragment);
	carry->placed = fragment->last ? 0 : carry->placed + fragment->data->length;
}

void pieces_cut(struct pieces *part, const struct pieces *whole, size_t skip, size_t length)
{
	pieces_clear(part);
	for (const struct piece *piece = whole->piece; part->length < length; piece++) {
		size_t start = MIN(skip, piece->length);

		pieces_add(part, piece->data + start,
			   MIN(piece->length - start, length - part->length));
		skip -= start;
	}
}

void pieces_copy(const struct pieces *to, const struct pieces *from)
{
	if (to->length)
		copy_body(to->piece, to->length, &(struct carry){}, from->piece);
}

void pieces_gather(void *to, const struct pieces *from)
{
	uint8_t *write = to;

	for (unsigned int i = 0; i < from->count; i++) {
		const struct piece *piece = &from->piece[i];

		if (piece->length <= WORD)
			load_words(write, piece->data, piece->length);
		else
			memcpy(write, piece->data, piece->length);
		write += piece->length;
	}
}
