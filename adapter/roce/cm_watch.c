// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce/cm_watch.h"

#include "base/util.h"
#include "core/qp_journal.h"
#include "roce/causes.h"
#include "switch/drops.h"
#include "switch/losses.h"

enum {
	MAD_CLASS_AT = 1,
	MAD_ATTRIBUTE_AT = 16,
	CLASS_CM = 0x07,
	LOCAL_ID_AT = 24,
	REMOTE_ID_AT = 28,
	REQUEST_QPN_AT = 56,
	REPLY_QPN_AT = 36,
	REJECT_CODE_AT = 34,
	SIDR_STATUS_AT = 28,
};

enum {
	REJECT_TIMEOUT = 4,
	REJECT_INVALID_SERVICE = 8,
	REJECT_BY_CONSUMER = 28,
	SIDR_UNSUPPORTED = 1,
};

/* A message of the CM as it passes this adapter, in either direction. */
struct passage {
	struct nic *nic;
	const uint8_t *next_hop; /* NULL for one that is received */
	struct route route;	 /* from this end to the other */
	uint32_t psn;
	enum cm_message message;
	uint8_t mad[MAD_LENGTH];
};

enum cm_message cm_message_of(const struct packet *packet, uint8_t mad[MAD_LENGTH])
{
	if (packet->qpn != QPRNIC_GSI_QPN || packet->payload->length != MAD_LENGTH)
		return CM_NONE;
	pieces_gather(mad, packet->payload);
	return mad[MAD_CLASS_AT] == CLASS_CM ? get16(mad + MAD_ATTRIBUTE_AT) : CM_NONE;
}

static uint32_t word_at(const struct passage *passage, size_t offset)
{
	return (uint32_t)get16(passage->mad + offset) << 16 | get16(passage->mad + offset + 2);
}

static struct route reversed(const struct route *route)
{
	return (struct route){ route->destination, route->source, route->vlan };
}

/* The newest, or NULL. */
static struct cm_attempt *find(const struct nic *nic, bool is_client, uint32_t client_id,
			       const struct in6_addr *peer)
{
	struct cm_watch *watch = &nic_roce(nic)->cm_watch;

	for (uint64_t age = 1; age <= MIN(watch->count, (uint64_t)WATCHED_ATTEMPTS); age++) {
		struct cm_attempt *attempt =
			&watch->attempts[(watch->count - age) % WATCHED_ATTEMPTS];

		if (attempt->is_client == is_client && attempt->client_id == client_id &&
		    IN6_ARE_ADDR_EQUAL(&attempt->route.destination, peer))
			return attempt;
	}
	return NULL;
}

/* The attempt that the message is part of, if the client sent it, or else if the server did. */
static struct cm_attempt *find_open(const struct passage *passage, bool from_client)
{
	bool id_is_first = from_client || passage->message == CM_SIDR_REPLY;
	struct cm_attempt *attempt =
		find(passage->nic, from_client == (passage->next_hop != NULL),
		     word_at(passage, id_is_first ? LOCAL_ID_AT : REMOTE_ID_AT),
		     &passage->route.destination);

	return attempt && attempt->stage != CM_OVER ? attempt : NULL;
}

static void report(struct nic *nic, const struct cm_attempt *attempt, struct cause cause,
		   const char *outcome)
{
	const struct qp *qp = table_get(&nic->qps, attempt->qpn);
	struct journal_subject subject = { attempt->qpn, .topic = attempt->client_id };
	struct phrase peer = phrase_address(&attempt->route.destination);

	if (qp)
		subject.owner = qp->process->owner;
	journal_add(&nic->port.journal, subject, cause_about_bytes(cause, outcome, strlen(outcome)),
		    attempt->is_client ? "connecting to %s port %u %s" :
					 "a connection from %s to port %u %s",
		    peer.text, attempt->port, outcome);
}

static struct cause fate_of(struct route route, enum loss_kind kind, uint32_t psn, uint64_t since)
{
	struct loss_key key = { route.source, route.destination, kind,
				loss_channel(QPRNIC_GSI_QPN, psn) };
	const struct loss *loss = loss_find(key, since);

	return loss ? loss->cause : (struct cause){};
}

/* No cause unless that end, which may be NULL, has sent one since that time. */
static struct cause loss_of_last_message(const struct cm_attempt *attempt, uint64_t since)
{
	if (!attempt || attempt->sent_at < since)
		return (struct cause){};
	return fate_of(attempt->route, LOSS_ROCE, attempt->sent_psn, attempt->sent_at);
}

/* Why this end has no answer to its request, or to its accept. */
static struct cause silence_cause(struct nic *nic, const struct cm_attempt *attempt)
{
	const struct nic *peer = roce_nic_at(nic, attempt->next_hop, &attempt->route);
	const struct cm_attempt *far =
		peer ? find(peer, !attempt->is_client, attempt->client_id, &attempt->route.source) :
		       NULL;
	struct cause cause = loss_of_last_message(attempt, attempt->stage_began);
	struct cause answer = loss_of_last_message(far, attempt->stage_began);

	if (cause.reason)
		return cause;
	if (answer.reason)
		return cause_within(answer, "at the peer's answer");
	cause = switch_path_cause(&nic->port, attempt->next_hop);
	if (cause.reason)
		return cause;
	if (!peer)
		return cause_new(
			QPRNIC_REASON_UNKNOWN_PEER,
			"%s is no GID of the next hop, so what became of the message is unknown",
			phrase_address(&attempt->route.destination).text);
	return cause_new(QPRNIC_REASON_NOT_ACCEPTED, "no loss is on record, and %s in %s",
			 attempt->is_client ?
				 "the peer has neither accepted nor rejected the request" :
				 "the client has neither confirmed nor rejected the accept",
			 phrase_since(attempt->stage_began).text);
}

/* A request or an accept. The CM repeats either only after seconds of silence. */
static void advance(const struct passage *passage, struct cm_attempt *attempt, enum cm_stage stage,
		    size_t qpn_at)
{
	if (attempt->stage == stage && passage->next_hop)
		report(passage->nic, attempt, silence_cause(passage->nic, attempt),
		       "has no answer");
	if (attempt->stage >= stage)
		return;
	attempt->stage = stage;
	attempt->stage_began = clock_now();
	if (passage->next_hop && passage->message != CM_SIDR_REQUEST)
		attempt->qpn = word_at(passage, qpn_at) >> 8;
}

static struct cm_attempt *see_request(const struct passage *passage)
{
	struct cm_watch *watch = &nic_roce(passage->nic)->cm_watch;
	struct cm_attempt *attempt = find_open(passage, true);

	if (!attempt) {
		attempt = &watch->attempts[watch->count++ % WATCHED_ATTEMPTS];
		*attempt = (struct cm_attempt){
			.client_id = word_at(passage, LOCAL_ID_AT),
			.is_client = passage->next_hop != NULL,
			.port = get16(passage->mad + CM_PORT_AT),
			.route = passage->route,
		};
	}
	attempt->request_psn = passage->psn;
	advance(passage, attempt, CM_REQUESTED, REQUEST_QPN_AT);
	return attempt;
}

static struct cause no_listener_cause(const struct cm_attempt *attempt)
{
	struct route route = attempt->is_client ? attempt->route : reversed(&attempt->route);
	struct cause fault =
		fate_of(route, LOSS_ROCE_REFUSAL, attempt->request_psn, attempt->stage_began);

	if (fault.reason)
		return fault;
	return cause_new(QPRNIC_REASON_NO_LISTENER, "%s answers that nothing listens on port %u",
			 phrase_address(&route.destination).text, attempt->port);
}

/* Linux's CM sends a consumer's code as well when a program closes its ID, or exits. */
static struct cause reject_cause(const struct cm_attempt *attempt, bool by_client,
				 unsigned int code)
{
	const struct route *route = &attempt->route;
	struct phrase who = phrase_address(by_client == attempt->is_client ? &route->source :
									     &route->destination);
	const char *deed = by_client			 ? "rejected the accept" :
			   attempt->stage == CM_ACCEPTED ? "took its accept back" :
							   "rejected it";

	if (by_client && (attempt->stage == CM_REQUESTED || code == REJECT_TIMEOUT))
		return cause_new(QPRNIC_REASON_NOT_ACCEPTED,
				 "the client at %s gave up before it had an answer", who.text);
	if (code == REJECT_INVALID_SERVICE)
		return no_listener_cause(attempt);
	if (code == REJECT_BY_CONSUMER)
		return cause_new(QPRNIC_REASON_REJECTED,
				 "the %s at %s %s, by a reject or by closing its ID",
				 by_client ? "client" : "listener", who.text, deed);
	return cause_new(QPRNIC_REASON_REJECTED, "the kernel at %s %s, with the CM's code %u",
			 who.text, deed, code);
}

/* The end that is rejected gets the entry, unless that has no journal here. */
static void end(const struct passage *passage, struct cm_attempt *attempt, bool by_client,
		unsigned int code)
{
	struct nic *nic = passage->nic;

	if (by_client && attempt->is_client && attempt->stage == CM_REQUESTED)
		report(nic, attempt, silence_cause(nic, attempt), "was given up");
	else if (!passage->next_hop || !roce_nic_at(nic, passage->next_hop, &passage->route))
		report(nic, attempt, reject_cause(attempt, by_client, code), "failed");
	attempt->stage = CM_OVER;
}

static struct cm_attempt *see_reject(const struct passage *passage)
{
	struct cm_attempt *of_client = find_open(passage, true);
	struct cm_attempt *attempt = of_client ?: find_open(passage, false);

	if (attempt)
		end(passage, attempt, of_client != NULL, get16(passage->mad + REJECT_CODE_AT));
	return attempt;
}

static struct cm_attempt *see_reply(const struct passage *passage)
{
	struct cm_attempt *attempt = find_open(passage, false);
	uint8_t status = passage->mad[SIDR_STATUS_AT];

	if (!attempt)
		return NULL;
	if (passage->message == CM_REPLY)
		advance(passage, attempt, CM_ACCEPTED, REPLY_QPN_AT);
	else if (status)
		end(passage, attempt, false,
		    status == SIDR_UNSUPPORTED ? REJECT_INVALID_SERVICE : REJECT_BY_CONSUMER);
	else
		attempt->stage = CM_OVER;
	return attempt;
}

/* Returns the attempt that the packet is part of, or NULL. */
static struct cm_attempt *see(struct passage *passage, const struct packet *packet)
{
	passage->psn = packet->psn;
	passage->message = cm_message_of(packet, passage->mad);
	switch (passage->message) {
	case CM_REQUEST:
	case CM_SIDR_REQUEST:
		return see_request(passage);
	case CM_REPLY:
	case CM_SIDR_REPLY:
		return see_reply(passage);
	case CM_REJECT:
		return see_reject(passage);
	case CM_READY_TO_USE:
		return find_open(passage, true);
	default:
		return NULL;
	}
}

void cm_watch_sent(struct nic *nic, const struct path *path, const struct packet *packet)
{
	struct passage passage = { .nic = nic, .next_hop = path->head, .route = path->route };
	struct cm_attempt *attempt = see(&passage, packet);

	if (!attempt)
		return;
	attempt->sent_at = clock_now();
	attempt->sent_psn = packet->psn;
	memcpy(attempt->next_hop, path->head, ETH_ALEN);
}

void cm_watch_received(struct nic *nic, const struct arrival *arrival)
{
	see(&(struct passage){ .nic = nic, .route = reversed(&arrival->route) }, &arrival->packet);
}
