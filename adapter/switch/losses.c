// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/losses.h"

#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "base/timer.h"

enum {
	KEPT_LOSSES = 4093,
	/* As long as TCP's header, and as UDP's with a BTH. */
	TRANSPORT_HEADER = sizeof(struct tcphdr),
	BTH_QPN_AT = sizeof(struct udphdr) + 4,
	BTH_PSN_AT = sizeof(struct udphdr) + 8,
	LOW_24_BITS = 0xffffff,
};

static struct loss losses[KEPT_LOSSES];

static struct loss *slot_for(const struct loss_key *key)
{
	uint64_t hash = key->kind;

	for (int i = 0; i < 4; i++)
		hash = (hash * 251 + key->source.s6_addr32[i]) * 251 +
		       key->destination.s6_addr32[i];
	/* Added last, so that a port's QPs, whose numbers are neighbours, do not collide. */
	return &losses[(hash * 251 + key->channel) % KEPT_LOSSES];
}

static uint32_t word_at(const uint8_t *at)
{
	return (uint32_t)get16(at) << 16 | get16(at + 2);
}

bool loss_identify(const struct frame *frame, struct loss *loss)
{
	uint8_t start[MAX_HEADERS + TRANSPORT_HEADER];
	size_t length = frame_peek(frame, start, sizeof(start));
	const uint8_t *transport;
	struct headers headers;

	if (!headers_parse(&headers, start, length) ||
	    length < headers.transport + TRANSPORT_HEADER)
		return false;
	transport = start + headers.transport;
	headers_addresses(&headers, &loss->key.source, &loss->key.destination);
	if (headers_lead_to(&headers, IPPROTO_TCP)) {
		loss->key.kind = LOSS_TCP;
		loss->key.channel = word_at(transport);
		loss->sequence = word_at(transport + offsetof(struct tcphdr, seq));
		return true;
	}
	loss->key.kind = LOSS_ROCE;
	loss->sequence = word_at(transport + BTH_PSN_AT) & LOW_24_BITS;
	loss->key.channel =
		loss_channel(word_at(transport + BTH_QPN_AT) & LOW_24_BITS, loss->sequence);
	return headers_lead_to(&headers, IPPROTO_UDP) &&
	       get16(transport + offsetof(struct udphdr, dest)) == ROCE_UDP_PORT;
}

void loss_note(struct loss_key key, uint32_t sequence, struct cause cause)
{
	*slot_for(&key) = (struct loss){ key, sequence, clock_now(), cause };
}

void loss_note_frame(const struct frame *frame, struct cause cause)
{
	struct loss loss;

	if (loss_identify(frame, &loss))
		loss_note(loss.key, loss.sequence, cause);
}

const struct loss *loss_find(struct loss_key key, uint64_t since)
{
	const struct loss *loss = slot_for(&key);

	return memcmp(&loss->key, &key, sizeof(key)) == 0 && loss->time >= since ? loss : NULL;
}

/* The note on this very frame, if it has that reason. */
static struct loss *noted_for(const struct frame *frame, enum qprnic_reason reason)
{
	struct loss loss, *noted;

	if (!loss_identify(frame, &loss) || !loss_find(loss.key, 0))
		return NULL;
	noted = slot_for(&loss.key);
	return noted->sequence == loss.sequence && noted->cause.reason == reason ? noted : NULL;
}

void loss_retract(const struct frame *frame, enum qprnic_reason reason)
{
	struct loss *noted = noted_for(frame, reason);

	if (noted)
		noted->key = (struct loss_key){};
}

struct cause loss_blame_damage(const struct frame *frame, struct cause otherwise)
{
	const struct loss *noted = noted_for(frame, QPRNIC_REASON_INJECTED);

	return noted ? noted->cause : otherwise;
}
