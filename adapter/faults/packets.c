// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Faults that act on an adapter's frames. */
#include "faults/faults.h"

#include <netinet/tcp.h>

#include "base/log.h"
#include "faults/dissector.h"
#include "observers/drops.h"

enum {
	ANY_QP = 0,
	/* As long as TCP's header, and as UDP's with a BTH. */
	TRANSPORT_HEADER = sizeof(struct tcphdr),
};

/* What the faults have decided for one frame. */
struct actions {
	struct frame frame;
	enum port_direction dir;
	bool dropped;
	bool duplicated;
	uint64_t delay;
	uint64_t reorder_timeout;
	uint32_t reorder_qp;
	/* For a frame that is changed. */
	struct pieces payload;
	uint8_t mad[MAD_LENGTH];
	uint8_t bytes[MAX_FRAME];
};

static bool goes_this_way(const struct fault *fault, struct dissector *dissector,
			  enum qprnic_direction direction)
{
	return !fault_excludes(fault, SET_DIRECTION, fault->spec.direction == direction) &&
	       (!(fault->spec.given & SET_QP) ||
		dissector_is_of_qp(dissector, fault->spec.qp, direction));
}

/* Where damage is sure to meet a checksum and to be counted. Zero if there is no such place. */
static size_t first_checked_byte(const struct frame *frame)
{
	uint8_t start[MAX_HEADERS];
	struct headers headers;
	size_t first;

	if (!headers_parse(&headers, start, frame_peek(frame, start, sizeof(start))))
		return 0;
	first = headers.transport + TRANSPORT_HEADER;
	return first < frame_wire_length(frame) ? first : 0;
}

/* The port that the frame comes from or goes to. NULL for one that goes to all. */
static const struct switch_port *far_port(const struct fault *fault, const struct actions *actions)
{
	struct switch_port *own = &fault->set->function->nic.port;

	if (actions->dir == PORT_LOOPBACK)
		return own;
	return actions->dir == PORT_INGRESS ? actions->frame.origin :
					      switch_port_of(own, actions->frame.head);
}

/* A frame for all can be kept from one of them, but nothing else can be done to just that copy. */
static bool is_of_peer(const struct fault *fault, const struct actions *actions)
{
	const struct switch_port *far = fault->spec.peer ? far_port(fault, actions) : NULL;

	return far == fault->spec.peer || (!far && fault->spec.kind == FAULT_DROP);
}

static bool applies(const struct fault *fault, struct dissector *dissector,
		    const struct actions *actions)
{
	if (!is_of_peer(fault, actions))
		return false;
	if ((fault->spec.given & SET_OPCODE) &&
	    !dissector_has_opcode(dissector, fault->spec.opcode))
		return false;
	if (fault->spec.kind == FAULT_CORRUPT && !first_checked_byte(&actions->frame))
		return false;
	/* The frame that overtakes cannot be overtaken as well. */
	if (fault->spec.kind == FAULT_REORDER && fault->set->held.overtakable[actions->dir])
		return false;
	return (actions->dir != PORT_INGRESS && goes_this_way(fault, dissector, QPRNIC_TX)) ||
	       (actions->dir != PORT_EGRESS && goes_this_way(fault, dissector, QPRNIC_RX));
}

static void flip_a_bit(struct fault *fault, struct actions *actions)
{
	size_t first = first_checked_byte(&actions->frame);
	size_t length = frame_wire_length(&actions->frame);
	uint64_t bit = fault_random(fault) % ((length - first) * 8);

	if (actions->frame.head != actions->bytes)
		actions->frame = frame_copy(&actions->frame, actions->bytes);
	actions->bytes[first + bit / 8] ^= 1 << bit % 8;
}

static void inject_into_packet(struct fault *fault, struct actions *actions)
{
	bool harmless = fault->spec.kind == FAULT_DUPLICATE || fault->spec.kind == FAULT_REORDER ||
			(fault->spec.kind == FAULT_DELAY && fault->spec.time < MILLISECONDS);

	if (!harmless)
		drop_note_frame(&actions->frame, fault_reason(fault));
	switch (fault->spec.kind) {
	case FAULT_DROP:
		if (fault->spec.peer && !far_port(fault, actions))
			actions->frame.withheld_from |= port_bit(fault->spec.peer);
		else
			actions->dropped = true;
		break;
	case FAULT_DELAY:
		actions->delay += fault->spec.time;
		break;
	case FAULT_REORDER:
		actions->reorder_timeout = fault->spec.time;
		actions->reorder_qp = fault->spec.given & SET_QP ? fault->spec.qp : ANY_QP;
		break;
	case FAULT_DUPLICATE:
		actions->duplicated = true;
		break;
	default:
		flip_a_bit(fault, actions);
	}
}

/* Asked for a service that nobody offers, the guest's own CM sends the refusal. */
static void refuse(const struct fault *fault, struct dissector *dissector, struct actions *actions,
		   const uint8_t *mad)
{
	struct drop refusal;

	if (drop_identify(&actions->frame, &refusal)) {
		refusal.key.kind = DROP_ROCE_REFUSAL;
		drop_note(refusal.key, refusal.sequence, fault_reason(fault));
	}
	memcpy(actions->mad, mad, sizeof(actions->mad));
	memset(actions->mad + CM_SERVICE_AT, 0xff, CM_PORT_AT - CM_SERVICE_AT);
	pieces_clear(&actions->payload);
	pieces_add(&actions->payload, actions->mad, sizeof(actions->mad));
	actions->frame = *dissector->roce;
	actions->frame.payload = &actions->payload;
	actions->frame.origin = dissector->frame->origin;
}

/* The CM repeats a request that gets no answer, and a repeat must not end the stall. */
static void stall(struct fault *fault, struct actions *actions, const uint8_t *mad)
{
	uint64_t transaction;

	memcpy(&transaction, mad + MAD_TRANSACTION_AT, sizeof(transaction));
	for (uint64_t i = 0; i < MIN(fault->hits, REMEMBERED_REQUESTS); i++)
		if (fault->stalled[i].transaction == transaction) {
			actions->dropped = clock_now() < fault->stalled[i].until;
			return;
		}
	if (!fault_fires(fault))
		return;
	actions->dropped = fault->spec.time == NEVER;
	if (!actions->dropped)
		actions->delay += fault->spec.time;
	*fault_last_stalled(fault) = (struct stalled_request){
		transaction, actions->dropped ? NEVER : clock_now() + fault->spec.time
	};
}

static void filter_connection(struct fault *fault, struct dissector *dissector,
			      struct actions *actions)
{
	uint8_t mad[MAD_LENGTH];

	if (actions->dir == PORT_EGRESS || !nic_is_roce(dissector->nic) ||
	    !is_of_peer(fault, actions) || !dissector_is_connect_request(dissector, mad))
		return;
	if (fault->spec.kind == FAULT_STALL_CONNECTION) {
		stall(fault, actions, mad);
		if (actions->dropped || actions->delay)
			drop_note_frame(&actions->frame, fault_reason(fault));
	} else if (fault_fires(fault)) {
		refuse(fault, dissector, actions, mad);
	}
}

/* Another QP's frame would leave the order within the chosen one as it was. */
static bool may_overtake(const struct faults *faults, struct dissector *dissector,
			 enum port_direction dir)
{
	uint32_t qpn = faults->overtaken_qp[dir];

	return qpn == ANY_QP ||
	       (dir != PORT_INGRESS && dissector_is_of_qp(dissector, qpn, QPRNIC_TX)) ||
	       (dir != PORT_EGRESS && dissector_is_of_qp(dissector, qpn, QPRNIC_RX));
}

static void carry_out(struct faults *faults, struct dissector *dissector,
		      const struct actions *actions)
{
	struct held_frames *held = &faults->held;
	enum port_direction dir = actions->dir;
	bool overtakes = held->overtakable[dir] && may_overtake(faults, dissector, dir);
	bool kept = !actions->duplicated || held_pass(held, dir, &actions->frame, actions->delay);

	if (actions->reorder_timeout) {
		faults->overtaken_qp[dir] = actions->reorder_qp;
		kept &= held_await_overtaking(held, dir, &actions->frame,
					      actions->delay + actions->reorder_timeout);
	} else {
		kept &= held_pass(held, dir, &actions->frame, actions->delay);
	}
	if (overtakes)
		held_follow(held, dir, actions->delay);
	if (!kept)
		log_error("%s: no room to hold a frame beside %u others, so it is dropped",
			  faults->function->nic.name, held->count);
}

void packets_intercept(struct port_filter *filter, enum port_direction dir,
		       const struct frame *frame)
{
	struct faults *faults = container_of(filter, struct faults, filter);
	struct dissector dissector;
	struct fault *fault;
	struct actions actions;

	memset(&actions, 0, offsetof(struct actions, payload));
	actions.frame = *frame;
	actions.dir = dir;
	dissector_init(&dissector, &faults->function->nic, frame);
	TAILQ_FOREACH(fault, &faults->all, link) {
		if (fault->spec.trigger == ON_CONNECTION)
			filter_connection(fault, &dissector, &actions);
		else if (fault->spec.trigger == ON_PACKET && applies(fault, &dissector, &actions) &&
			 fault_fires(fault))
			inject_into_packet(fault, &actions);
		if (actions.dropped)
			break;
	}
	if (!actions.dropped)
		carry_out(faults, &dissector, &actions);
	faults_attach(faults);
}
