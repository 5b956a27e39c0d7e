// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce/cm_watch.h"

#include "core/qp_journal.h"
#include "roce/transport.h"
#include "switch/drops.h"
#include "switch/losses.h"

enum {
	MAD_CLASS_AT = 1,
	MAD_ATTRIBUTE_AT = 16,
	CLASS_CM = 0x07,
	LOCAL_ID_AT = 24,
	REMOTE_ID_AT = 28,
	/* rdma_cm ends a service ID with the port. */
	REQUEST_PORT_AT = CM_SERVICE_AT + 6,
	REQUEST_QPN_AT = 56,
	REJECT_CODE_AT = 34,
	REJECT_INVALID_SERVICE = 8,
	REJECT_BY_CONSUMER = 28,
};

enum cm_message cm_message_of(const struct packet *packet, uint8_t mad[MAD_LENGTH])
{
	if (packet->qpn != QPRNIC_GSI_QPN || packet->payload->length != MAD_LENGTH)
		return CM_NONE;
	pieces_gather(mad, packet->payload);
	return mad[MAD_CLASS_AT] == CLASS_CM ? get16(mad + MAD_ATTRIBUTE_AT) : CM_NONE;
}

static struct cm_request *find_open(struct nic *nic, const uint8_t *id)
{
	struct cm_request *requests = nic_roce(nic)->cm_watch.requests;

	for (int i = 0; i < WATCHED_REQUESTS; i++)
		if (requests[i].open && memcmp(&requests[i].id, id, sizeof(requests[i].id)) == 0)
			return &requests[i];
	return NULL;
}

static struct cause loss_of(const struct cm_request *request)
{
	struct loss_key key = { request->route.source, request->route.destination, LOSS_ROCE,
				QPRNIC_GSI_QPN };
	const struct loss *loss = loss_find(key, request->last_sent);

	return loss && loss->sequence == request->psn ? loss->cause : (struct cause){};
}

static void report(struct nic *nic, const struct cm_request *request, struct cause cause,
		   const char *outcome)
{
	const struct qp *qp = table_get(&nic->qps, request->qpn);
	struct journal_subject subject = { request->qpn, .topic = request->first_sent };

	if (qp)
		subject.owner = qp->process->owner;
	journal_add(&nic->port.journal, subject, cause, "connecting to %s port %u %s",
		    phrase_address(&request->route.destination).text, request->port, outcome);
}

/* The CM repeats a request, or takes it back, only after seconds of silence. */
static void report_silence(struct nic *nic, const struct cm_request *request)
{
	struct cause cause = loss_of(request);

	if (!cause.reason)
		cause = switch_path_cause(&nic->port, request->next_hop);
	if (!cause.reason)
		cause = cause_new(QPRNIC_REASON_NOT_ACCEPTED,
				  "no loss is on record, and the peer has neither accepted nor "
				  "rejected the request in %s",
				  phrase_since(request->first_sent).text);
	report(nic, request, cause, "has no answer");
}

void cm_watch_sent(struct nic *nic, const struct path *path, const struct packet *packet)
{
	struct cm_watch *watch = &nic_roce(nic)->cm_watch;
	struct cm_request *request;
	uint8_t mad[MAD_LENGTH];
	enum cm_message message = cm_message_of(packet, mad);

	if (message != CM_REQUEST && message != CM_REJECT)
		return;
	request = find_open(nic, mad + LOCAL_ID_AT);
	if (request) {
		report_silence(nic, request);
		request->open = message == CM_REQUEST;
	} else if (message == CM_REQUEST) {
		request = &watch->requests[watch->count++ % WATCHED_REQUESTS];
		*request = (struct cm_request){
			.qpn = get16(mad + REQUEST_QPN_AT) << 8 | mad[REQUEST_QPN_AT + 2],
			.port = get16(mad + REQUEST_PORT_AT),
			.open = true,
			.first_sent = clock_now(),
			.route = path->route,
		};
		memcpy(&request->id, mad + LOCAL_ID_AT, sizeof(request->id));
		memcpy(request->next_hop, path->head, ETH_ALEN);
	} else {
		return;
	}
	request->psn = packet->psn;
	request->last_sent = clock_now();
}

static struct cause reject_cause(const struct cm_request *request, unsigned int code)
{
	struct phrase peer = phrase_address(&request->route.destination);
	struct cause fault = loss_of(request);

	if (code == REJECT_INVALID_SERVICE && fault.reason == QPRNIC_REASON_INJECTED)
		return fault;
	if (code == REJECT_INVALID_SERVICE)
		return cause_new(QPRNIC_REASON_NO_LISTENER,
				 "%s answers that nothing listens on port %u", peer.text,
				 request->port);
	return cause_new(QPRNIC_REASON_REJECTED, "the %s at %s rejected it, with the CM's code %u",
			 code == REJECT_BY_CONSUMER ? "listener" : "kernel", peer.text, code);
}

void cm_watch_received(struct nic *nic, const struct arrival *arrival)
{
	struct cm_request *request;
	uint8_t mad[MAD_LENGTH];
	enum cm_message message = cm_message_of(&arrival->packet, mad);

	if (message != CM_REPLY && message != CM_REJECT)
		return;
	request = find_open(nic, mad + REMOTE_ID_AT);
	if (!request)
		return;
	request->open = false;
	if (message == CM_REJECT)
		report(nic, request, reject_cause(request, get16(mad + REJECT_CODE_AT)), "failed");
}
