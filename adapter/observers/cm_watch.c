// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/cm_watch.h"

#include "observers/drops.h"
#include "observers/wording.h"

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
struct seen_message {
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

static struct route reversed(const struct route *route)
{
	return (struct route){ route->destination, route->source, route->vlan };
}

/* The newest attempt with that role, ID and peer, or NULL. */
static struct cm_attempt *find(const struct nic *nic, bool is_client, uint32_t client_id,
			       const struct in6_addr *peer)
{
	struct cm_watch *watch = &nic_records(nic)->cm_watch;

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
static struct cm_attempt *find_open(const struct seen_message *seen, bool from_client)
{
	bool id_is_first = from_client || seen->message == CM_SIDR_REPLY;
	struct cm_attempt *attempt =
		find(seen->nic, from_client == (seen->next_hop != NULL),
		     get32(seen->mad + (id_is_first ? LOCAL_ID_AT : REMOTE_ID_AT)),
		     &seen->route.destination);

	return attempt && attempt->stage != CM_OVER ? attempt : NULL;
}

static void add_to_journal(struct nic *nic, const struct cm_attempt *attempt, struct reason reason,
			   const char *outcome)
{
	const struct qp *qp = table_get(&nic->qps, attempt->qpn);
	struct journal_subject subject = { attempt->qpn, .topic = attempt->client_id };
	struct short_text peer = address_text(&attempt->route.destination);

	if (qp)
		subject.owner = qp->process->owner;
	journal_add(&nic_records(nic)->journal, subject,
		    reason_about_bytes(reason, outcome, strlen(outcome)),
		    attempt->is_client ? "connecting to %s port %u %s" :
					 "a connection from %s to port %u %s",
		    peer.text, attempt->port, outcome);
}

static struct reason drop_reason(struct route route, enum drop_kind kind, uint32_t psn,
				 uint64_t since)
{
	struct drop_key key = { route.source, route.destination, kind,
				drop_channel(QPRNIC_GSI_QPN, psn) };
	const struct drop *drop = drop_find(key, since);

	return drop ? drop->reason : (struct reason){};
}

/* No reason unless that end, which may be NULL, has sent one since that time. */
static struct reason drop_of_last_message(const struct cm_attempt *attempt, uint64_t since)
{
	if (!attempt || attempt->sent_at < since)
		return (struct reason){};
	return drop_reason(attempt->route, DROP_ROCE, attempt->sent_psn, attempt->sent_at);
}

/* Why this end has no answer to its request, or to its accept. */
static struct reason silence_reason(struct nic *nic, const struct cm_attempt *attempt)
{
	const struct nic *peer = roce_nic_at(nic, attempt->next_hop, &attempt->route);
	const struct cm_attempt *far =
		peer ? find(peer, !attempt->is_client, attempt->client_id, &attempt->route.source) :
		       NULL;
	struct reason reason = drop_of_last_message(attempt, attempt->stage_began);
	struct reason answer = drop_of_last_message(far, attempt->stage_began);

	if (reason.number)
		return reason;
	if (answer.number)
		return reason_within(answer, "at the peer's answer");
	reason = switch_path_reason(&nic->port, attempt->next_hop);
	if (reason.number)
		return reason;
	if (!peer)
		return reason_new(
			QPRNIC_REASON_UNKNOWN_PEER,
			"%s is no GID of the next hop, so what became of the message is unknown",
			address_text(&attempt->route.destination).text);
	return reason_new(QPRNIC_REASON_NOT_ACCEPTED, "no loss is on record, and %s in %s",
			  attempt->is_client ?
				  "the peer has neither accepted nor rejected the request" :
				  "the client has neither confirmed nor rejected the accept",
			  age_text(attempt->stage_began).text);
}

/* A request or an accept. The CM repeats either only after seconds of silence. */
static void advance(const struct seen_message *seen, struct cm_attempt *attempt,
		    enum cm_stage stage, size_t qpn_at)
{
	if (attempt->stage == stage && seen->next_hop)
		add_to_journal(seen->nic, attempt, silence_reason(seen->nic, attempt),
			       "has no answer");
	if (attempt->stage >= stage)
		return;
	attempt->stage = stage;
	attempt->stage_began = clock_now();
	if (seen->next_hop && seen->message != CM_SIDR_REQUEST)
		attempt->qpn = get32(seen->mad + qpn_at) >> 8;
}

static struct cm_attempt *see_request(const struct seen_message *seen)
{
	struct cm_watch *watch = &nic_records(seen->nic)->cm_watch;
	struct cm_attempt *attempt = find_open(seen, true);

	if (!attempt) {
		attempt = &watch->attempts[watch->count++ % WATCHED_ATTEMPTS];
		*attempt = (struct cm_attempt){
			.client_id = get32(seen->mad + LOCAL_ID_AT),
			.is_client = seen->next_hop != NULL,
			.port = get16(seen->mad + CM_PORT_AT),
			.route = seen->route,
		};
	}
	attempt->request_psn = seen->psn;
	advance(seen, attempt, CM_REQUESTED, REQUEST_QPN_AT);
	return attempt;
}

static struct reason no_listener_reason(const struct cm_attempt *attempt)
{
	struct route route = attempt->is_client ? attempt->route : reversed(&attempt->route);
	struct reason fault =
		drop_reason(route, DROP_ROCE_REFUSAL, attempt->request_psn, attempt->stage_began);

	if (fault.number)
		return fault;
	return reason_new(QPRNIC_REASON_NO_LISTENER, "%s answers that nothing listens on port %u",
			  address_text(&route.destination).text, attempt->port);
}

/* Linux's CM sends a consumer's code as well when a program closes its ID, or exits. */
static struct reason reject_reason(const struct cm_attempt *attempt, bool by_client,
				   unsigned int code)
{
	const struct route *route = &attempt->route;
	struct short_text who = address_text(by_client == attempt->is_client ? &route->source :
									       &route->destination);
	const char *action = by_client			   ? "rejected the accept" :
			     attempt->stage == CM_ACCEPTED ? "took its accept back" :
							     "rejected it";

	if (by_client && (attempt->stage == CM_REQUESTED || code == REJECT_TIMEOUT))
		return reason_new(QPRNIC_REASON_NOT_ACCEPTED,
				  "the client at %s gave up before it had an answer", who.text);
	if (code == REJECT_INVALID_SERVICE)
		return no_listener_reason(attempt);
	if (code == REJECT_BY_CONSUMER)
		return reason_new(QPRNIC_REASON_REJECTED,
				  "the %s at %s %s, by a reject or by closing its ID",
				  by_client ? "client" : "listener", who.text, action);
	return reason_new(QPRNIC_REASON_REJECTED, "the kernel at %s %s, with the CM's code %u",
			  who.text, action, code);
}

/* The end that is rejected gets the entry, unless that has no journal here. */
static void end(const struct seen_message *seen, struct cm_attempt *attempt, bool by_client,
		unsigned int code)
{
	struct nic *nic = seen->nic;

	if (by_client && attempt->is_client && attempt->stage == CM_REQUESTED)
		add_to_journal(nic, attempt, silence_reason(nic, attempt), "was given up");
	else if (!seen->next_hop || !roce_nic_at(nic, seen->next_hop, &seen->route))
		add_to_journal(nic, attempt, reject_reason(attempt, by_client, code), "failed");
	attempt->stage = CM_OVER;
}

static struct cm_attempt *see_reject(const struct seen_message *seen)
{
	struct cm_attempt *of_client = find_open(seen, true);
	struct cm_attempt *attempt = of_client ?: find_open(seen, false);

	if (attempt)
		end(seen, attempt, of_client != NULL, get16(seen->mad + REJECT_CODE_AT));
	return attempt;
}

static struct cm_attempt *see_reply(const struct seen_message *seen)
{
	struct cm_attempt *attempt = find_open(seen, false);
	uint8_t status = seen->mad[SIDR_STATUS_AT];

	if (!attempt)
		return NULL;
	if (seen->message == CM_REPLY)
		advance(seen, attempt, CM_ACCEPTED, REPLY_QPN_AT);
	else if (status)
		end(seen, attempt, false,
		    status == SIDR_UNSUPPORTED ? REJECT_INVALID_SERVICE : REJECT_BY_CONSUMER);
	else
		attempt->stage = CM_OVER;
	return attempt;
}

/* Returns the attempt that the packet is part of, or NULL. */
static struct cm_attempt *see(struct seen_message *seen, const struct packet *packet)
{
	seen->psn = packet->psn;
	seen->message = cm_message_of(packet, seen->mad);
	switch (seen->message) {
	case CM_REQUEST:
	case CM_SIDR_REQUEST:
		return see_request(seen);
	case CM_REPLY:
	case CM_SIDR_REPLY:
		return see_reply(seen);
	case CM_REJECT:
		return see_reject(seen);
	case CM_READY_TO_USE:
		return find_open(seen, true);
	default:
		return NULL;
	}
}

void cm_watch_sent(const struct facts *facts)
{
	const struct path *path = &((const struct roce_qp *)facts->qp->transport)->path;
	const struct packet *packet = facts->packet;
	struct seen_message seen = { .nic = facts_nic(facts),
				     .next_hop = path->head,
				     .route = path->route };
	struct cm_attempt *attempt = see(&seen, packet);

	if (!attempt)
		return;
	attempt->sent_at = clock_now();
	attempt->sent_psn = packet->psn;
	memcpy(attempt->next_hop, path->head, ETH_ALEN);
}

void cm_watch_received(const struct facts *facts)
{
	see(&(struct seen_message){ .nic = facts_nic(facts),
				    .route = reversed(&facts->arrival->route) },
	    &facts->arrival->packet);
}
