// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/drops.h"

#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "observers/wording.h"

enum {
	KEPT_DROPS = 4093,
	/* As long as TCP's header, and as UDP's with a BTH. */
	TRANSPORT_HEADER = sizeof(struct tcphdr),
	BTH_QPN_AT = sizeof(struct udphdr) + 4,
	BTH_PSN_AT = sizeof(struct udphdr) + 8,
	LOW_24_BITS = 0xffffff,
};

static struct drop drops[KEPT_DROPS];

static struct drop *slot_for(const struct drop_key *key)
{
	uint64_t hash = key->kind;

	for (int i = 0; i < 4; i++)
		hash = (hash * 251 + key->source.s6_addr32[i]) * 251 +
		       key->destination.s6_addr32[i];
	/* Added last, so that a port's QPs, whose numbers are neighbours, do not collide. */
	return &drops[(hash * 251 + key->channel) % KEPT_DROPS];
}

bool drop_identify(const struct frame *frame, struct drop *drop)
{
	uint8_t start[MAX_HEADERS + TRANSPORT_HEADER];
	size_t length = frame_peek(frame, start, sizeof(start));
	const uint8_t *transport;
	struct headers headers;

	if (!headers_parse(&headers, start, length) ||
	    length < headers.transport + TRANSPORT_HEADER)
		return false;
	transport = start + headers.transport;
	headers_addresses(&headers, &drop->key.source, &drop->key.destination);
	if (headers_lead_to(&headers, IPPROTO_TCP)) {
		drop->key.kind = DROP_TCP;
		drop->key.channel = get32(transport);
		drop->sequence = get32(transport + offsetof(struct tcphdr, seq));
		return true;
	}
	drop->key.kind = DROP_ROCE;
	drop->sequence = get32(transport + BTH_PSN_AT) & LOW_24_BITS;
	drop->key.channel =
		drop_channel(get32(transport + BTH_QPN_AT) & LOW_24_BITS, drop->sequence);
	return headers_lead_to(&headers, IPPROTO_UDP) &&
	       get16(transport + offsetof(struct udphdr, dest)) == ROCE_UDP_PORT;
}

void drop_note(struct drop_key key, uint32_t sequence, struct reason reason)
{
	*slot_for(&key) = (struct drop){ key, sequence, clock_now(), reason };
}

void drop_note_frame(const struct frame *frame, struct reason reason)
{
	struct drop drop;

	if (drop_identify(frame, &drop))
		drop_note(drop.key, drop.sequence, reason);
}

const struct drop *drop_find(struct drop_key key, uint64_t since)
{
	const struct drop *drop = slot_for(&key);

	return memcmp(&drop->key, &key, sizeof(key)) == 0 && drop->time >= since ? drop : NULL;
}

/* The note on this very frame, if it has that reason. */
static struct drop *noted_for(const struct frame *frame, enum qprnic_reason number)
{
	struct drop drop, *noted;

	if (!drop_identify(frame, &drop) || !drop_find(drop.key, 0))
		return NULL;
	noted = slot_for(&drop.key);
	return noted->sequence == drop.sequence && noted->reason.number == number ? noted : NULL;
}

void drop_retract_foreign(const struct facts *facts)
{
	struct drop *noted = noted_for(facts->frame, QPRNIC_REASON_ADDRESS_MISMATCH);

	if (noted)
		noted->key = (struct drop_key){};
}

void drop_frame(const struct facts *facts)
{
	drop_note_frame(facts->frame, facts->reason);
	journal_add(&facts->port->records->journal, (struct journal_subject){}, facts->reason,
		    "lost a packet");
}

/* If a fault has done the damage, that is the better reason. */
static void drop_damaged(const struct facts *facts)
{
	const struct drop *noted = noted_for(facts->frame, QPRNIC_REASON_INJECTED);

	port_observe(facts->port, NOTE_FRAME_DROPPED, .frame = facts->frame,
		     .reason = noted ? noted->reason : facts->reason);
}

static struct reason switch_down_reason(const struct switch_port *port)
{
	const char *name = port->records->journal.port_name;
	struct reason reason;

	if (port->records->cut.number)
		return port->records->cut;
	reason = port->records->outage.number ?
			 port->records->outage :
			 reason_new(QPRNIC_REASON_LINK_DOWN, "the link of %s is down", name);
	return reason_about(reason_about_bytes(reason, name, strlen(name)),
			    port->link.counters.downs);
}

struct reason switch_path_reason(struct switch_port *from, const uint8_t *address)
{
	struct switch_port *port;

	if (!from->up)
		return switch_down_reason(from);
	if (switch_find_port(from, address))
		return (struct reason){};
	TAILQ_FOREACH(port, &from->owner->ports, next)
		if (!port->uplink && switch_port_owns(port, address))
			return switch_down_reason(port);
	if (from->owner->has_uplink)
		return reason_new(
			QPRNIC_REASON_UNKNOWN_PEER,
			"%s is outside this qprnicd, so what became of the packets is unknown",
			mac_text(address).text);
	return reason_about_bytes(
		reason_new(QPRNIC_REASON_UNREACHABLE,
			   "no port of the switch has the address %s, and there is no tap",
			   mac_text(address).text),
		address, ETH_ALEN);
}

/* The frame has met a link that is down, or no port is known to want it. */
static void drop_if_undeliverable(const struct facts *facts)
{
	struct reason reason;
	struct drop drop;

	if (!drop_identify(facts->frame, &drop))
		return;
	reason = switch_path_reason(facts->port, facts->frame->head);
	if (!reason.number || reason.number == QPRNIC_REASON_UNKNOWN_PEER)
		return;
	/* TCP may be the guest's own. Ours gets an entry if its connection fails. */
	if (drop.key.kind == DROP_TCP)
		drop_note(drop.key, drop.sequence, reason);
	else
		port_observe(facts->port, NOTE_FRAME_DROPPED, .frame = facts->frame,
			     .reason = reason);
}

/* The frame was on a link that has gone down. */
static void cut_off(const struct facts *facts)
{
	drop_note_frame(facts->frame, switch_down_reason(facts->port));
}

static void end_outage(const struct facts *facts)
{
	facts->port->records->outage = (struct reason){};
}

/* clang-format off */
const struct wording drop_wordings[FACT_KINDS] = {
	[WHY_LINK_MEMORY] = { REASON(OUT_OF_MEMORY),
	  "the frames of {port} take {0} bytes on the links, and may take {1:size}" },
	[NOTE_FRAME_DROPPED] = { .record = drop_frame },
	[NOTE_FRAME_CUT_OFF] = { .record = cut_off },
	[NOTE_FRAME_WITHOUT_PORT] = { .record = drop_if_undeliverable },
	[NOTE_LINK_UP] = { .record = end_outage },
	[NOTE_ETHERNET_NOT_SENT] = { REASON(BAD_PACKET),
	  "its {0} bytes do not fit a TCP or UDP header at {1} and segments of {2}",
	  .what = "could not send an Ethernet frame" },
	[NOTE_ETHERNET_DROPPED] = { REASON(ETHERNET_DROP),
	  "it has {0} bytes, the interface's MTU is {1}, and {2} buffers are posted",
	  .what = "dropped an Ethernet frame" },
	[NOTE_TCP_NO_ROOM] = { REASON(OUT_OF_MEMORY),
	  "the TCP of {port} has no room for the segment or its connection",
	  .record = drop_damaged },
	[NOTE_TCP_OVER_MTU] = { REASON(LINK_MTU),
	  "the frame has {0} bytes, and the interface of {port} has an MTU of {1}",
	  .record = drop_damaged },
	[NOTE_TCP_DAMAGED] = { REASON(BAD_CRC),
	  "a TCP segment from {sender} is damaged, or is a fragment", .record = drop_damaged },
	[NOTE_BAD_IP_PACKET] = { REASON(BAD_PACKET),
	  "a packet from {sender} has IP options, is a fragment, or has a wrong length or IP "
	  "checksum", .record = drop_damaged },
	[NOTE_BAD_ICRC] = { REASON(BAD_CRC), "the ICRC of a packet from {sender} is wrong",
	  .record = drop_damaged },
};
/* clang-format on */
