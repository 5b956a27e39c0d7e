// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "faults/packets.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "base/log.h"
#include "base/util.h"
#include "faults/sighting.h"

enum {
	ANY_QP = 0,
	MAD_TRANSACTION_AT = 8,
	REQUEST_SERVICE_AT = 32,
	/* As long as TCP's header, and as UDP's with a BTH. */
	TRANSPORT_HEADER = sizeof(struct tcphdr),
};

/* What the faults have decided for one frame. */
struct fate {
	struct frame frame;
	enum passage passage;
	bool dropped;
	bool duplicated;
	uint64_t delay;
	uint64_t patience;
	uint32_t patient_qp;
	/* For a frame that is changed. */
	struct pieces payload;
	uint8_t mad[CM_MAD_LENGTH];
	uint8_t bytes[MAX_FRAME];
};

static bool goes_this_way(const struct fault *fault, struct sighting *sighting,
			  enum qprnic_direction direction)
{
	return !fault_excludes(fault, SET_DIRECTION, fault->spec.direction == direction) &&
	       (!(fault->spec.given & SET_QP) ||
		sighting_is_of_qp(sighting, fault->spec.qp, direction));
}

/* Where damage is sure to meet a checksum and to be counted. Zero if there is no such place. */
static size_t first_checked_byte(const struct frame *frame)
{
	uint8_t start[ETH_HLEN + VLAN_TAG_LENGTH] = {};
	size_t link, first;
	uint16_t ethertype;

	frame_peek(frame, start, sizeof(start));
	link = link_header_length(start);
	ethertype = get16(start + link - sizeof(ethertype));
	if (ethertype != ETHERTYPE_IP && ethertype != ETHERTYPE_IPV6)
		return 0;
	first = link + TRANSPORT_HEADER +
		(ethertype == ETHERTYPE_IP ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));
	return first < frame_wire_length(frame) ? first : 0;
}

static bool applies(const struct fault *fault, struct sighting *sighting, const struct fate *fate)
{
	if ((fault->spec.given & SET_OPCODE) && !sighting_has_opcode(sighting, fault->spec.opcode))
		return false;
	if (fault->spec.kind == FAULT_CORRUPT && !first_checked_byte(&fate->frame))
		return false;
	/* The frame that overtakes cannot be overtaken as well. */
	if (fault->spec.kind == FAULT_REORDER && fault->set->held.overtakable[fate->passage])
		return false;
	return (fate->passage != PASSAGE_IN && goes_this_way(fault, sighting, QPRNIC_TX)) ||
	       (fate->passage != PASSAGE_OUT && goes_this_way(fault, sighting, QPRNIC_RX));
}

static void flip_a_bit(struct fault *fault, struct fate *fate)
{
	size_t first = first_checked_byte(&fate->frame);
	size_t length = frame_wire_length(&fate->frame);
	uint64_t bit = fault_random(fault) % ((length - first) * 8);

	if (fate->frame.head != fate->bytes)
		fate->frame = frame_of(fate->bytes, frame_assemble(&fate->frame, fate->bytes));
	fate->bytes[first + bit / 8] ^= 1 << bit % 8;
}

static void strike_packet(struct fault *fault, struct fate *fate)
{
	switch (fault->spec.kind) {
	case FAULT_DROP:
		fate->dropped = true;
		break;
	case FAULT_DELAY:
		fate->delay += fault->spec.time;
		break;
	case FAULT_REORDER:
		fate->patience = fault->spec.time;
		fate->patient_qp = fault->spec.given & SET_QP ? fault->spec.qp : ANY_QP;
		break;
	case FAULT_DUPLICATE:
		fate->duplicated = true;
		break;
	default:
		flip_a_bit(fault, fate);
	}
}

/* Asked for a service that nobody offers, the guest's own CM sends the refusal. */
static void refuse(struct sighting *sighting, struct fate *fate, const uint8_t *mad)
{
	memcpy(fate->mad, mad, sizeof(fate->mad));
	memset(fate->mad + REQUEST_SERVICE_AT, 0xff, sizeof(uint64_t));
	pieces_clear(&fate->payload);
	pieces_add(&fate->payload, fate->mad, sizeof(fate->mad));
	fate->frame = *sighting->roce;
	fate->frame.payload = &fate->payload;
}

/* The CM repeats a request that gets no answer, and a repeat must not end the stall. */
static void stall(struct fault *fault, struct fate *fate, const uint8_t *mad)
{
	uint64_t transaction;

	memcpy(&transaction, mad + MAD_TRANSACTION_AT, sizeof(transaction));
	for (uint64_t i = 0; i < MIN(fault->hits, REMEMBERED_REQUESTS); i++)
		if (fault->stalled[i].transaction == transaction) {
			fate->dropped = clock_now() < fault->stalled[i].until;
			return;
		}
	if (!fault_strikes(fault))
		return;
	fate->dropped = fault->spec.time == NEVER;
	if (!fate->dropped)
		fate->delay += fault->spec.time;
	*fault_last_stalled(fault) =
		(struct stalled_request){ transaction,
					  fate->dropped ? NEVER : clock_now() + fault->spec.time };
}

static void judge_connection(struct fault *fault, struct sighting *sighting, struct fate *fate)
{
	uint8_t mad[CM_MAD_LENGTH];

	if (fate->passage == PASSAGE_OUT || !nic_is_roce(sighting->nic) ||
	    !sighting_asks_connection(sighting, mad))
		return;
	if (fault->spec.kind == FAULT_STALL_CONNECTION)
		stall(fault, fate, mad);
	else if (fault_strikes(fault))
		refuse(sighting, fate, mad);
}

/* Another QP's frame would leave the order within the chosen one as it was. */
static bool may_overtake(const struct faults *faults, struct sighting *sighting,
			 enum passage passage)
{
	uint32_t qpn = faults->overtaken_qp[passage];

	return qpn == ANY_QP ||
	       (passage != PASSAGE_IN && sighting_is_of_qp(sighting, qpn, QPRNIC_TX)) ||
	       (passage != PASSAGE_OUT && sighting_is_of_qp(sighting, qpn, QPRNIC_RX));
}

static void carry_out(struct faults *faults, struct sighting *sighting, const struct fate *fate)
{
	struct held_frames *held = &faults->held;
	enum passage passage = fate->passage;
	bool overtakes = held->overtakable[passage] && may_overtake(faults, sighting, passage);
	bool kept = !fate->duplicated || held_pass(held, passage, &fate->frame, fate->delay);

	if (fate->patience) {
		faults->overtaken_qp[passage] = fate->patient_qp;
		kept &= held_await_overtaking(held, passage, &fate->frame,
					      fate->delay + fate->patience);
	} else {
		kept &= held_pass(held, passage, &fate->frame, fate->delay);
	}
	if (overtakes)
		held_follow(held, passage, fate->delay);
	if (!kept)
		log_error("%s: no room to hold a frame beside %u others, so it is dropped",
			  faults->function->nic.name, held->count);
}

void packets_intercept(struct port_filter *filter, enum passage passage, const struct frame *frame)
{
	struct faults *faults = container_of(filter, struct faults, filter);
	struct sighting sighting;
	struct fault *fault;
	struct fate fate;

	memset(&fate, 0, offsetof(struct fate, payload));
	fate.frame = *frame;
	fate.passage = passage;
	sighting_init(&sighting, &faults->function->nic, frame);
	TAILQ_FOREACH(fault, &faults->all, link) {
		if (fault->spec.occasion == ON_CONNECTION)
			judge_connection(fault, &sighting, &fate);
		else if (fault->spec.occasion == ON_PACKET && applies(fault, &sighting, &fate) &&
			 fault_strikes(fault))
			strike_packet(fault, &fate);
		if (fate.dropped)
			break;
	}
	if (!fate.dropped)
		carry_out(faults, &sighting, &fate);
	faults_attach(faults);
}
