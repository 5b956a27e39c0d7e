// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What a trace records of QPs and their requests. */
#include <stdio.h>
#include <stdlib.h>

#include "iwarp/connection.h"
#include "observers/congestion.h"
#include "observers/trace.h"
#include "observers/wording.h"

#define LONGEST_DURATION ((UINT64_C(1) << LATENCY_BITS) - 1)

enum {
	FIRST_PENDING_ROOM = 4,
	MAX_PENDING_ROOM = 1 << 22,
	/* DCQCN changes a rate with nearly every packet, so less than such a part is not shown. */
	RATE_STEPS = 32,
};

/* A request that has started. */
struct pending {
	uint64_t start;
	uint64_t wr_id;
	uint64_t message;
	uint32_t index;
	uint32_t bytes;
	uint8_t opcode;
};

/* What a trace needs of a QP only while both last. */
struct traced_qp {
	struct qp *qp;
	struct track *track;
	LIST_ENTRY(traced_qp) link;

	/* For its peer: the messages' names, but for their sequence numbers. */
	uint64_t epoch;
	uint64_t streams[QPRNIC_DIRECTIONS];

	struct pending *pending; /* a ring, whose room is a power of two */
	uint32_t room;
	uint32_t first;
	uint32_t end;

	uint64_t starved_since;
	uint64_t rate_shown;
};

static struct track *take_track(void)
{
	struct trace_header *header = &recording->header;
	struct track *track;

	if (header->tracks < MAX_TRACKS) {
		track = &recording->tracks[header->tracks];
		track->serial = header->tracks++;
	} else if (recording->ended_tracks) {
		track = &recording->tracks[recording->first_ended];
		recording->first_ended = track->next_ended;
		recording->ended_tracks--;
		header->replaced_tracks++;
	} else {
		return NULL;
	}
	*track = (struct track){ .serial = track->serial + MAX_TRACKS ?: MAX_TRACKS };
	return track;
}

static void release_track(const struct track *track)
{
	uint32_t place = track - recording->tracks;

	if (recording->ended_tracks++)
		recording->tracks[recording->last_ended].next_ended = place;
	else
		recording->first_ended = place;
	recording->last_ended = place;
}

static struct traced_qp *__attribute__((noinline)) begin_qp(struct qp *qp)
{
	struct traced_qp *traced = calloc(1, sizeof(*traced));
	struct track *track = traced ? take_track() : NULL;

	if (!track) {
		recording->header.untracked_events++;
		free(traced);
		return NULL;
	}
	track->qpn = qp->number;
	track->type = qp->type;
	track->port = qp->nic->port.index;
	track->peer_port = NO_PORT;
	track->held_by = NO_PORT;
	track->owner = qp->process->owner;
	/* These two are what the QP had before, until trace_end_qp() takes the difference. */
	track->counts = qp->activity.counts;
	track->paused_time = activity_paused_time(qp);
	*traced = (struct traced_qp){ .qp = qp, .track = track };
	LIST_INSERT_HEAD(&recording->qps, traced, link);
	return qp->traced = traced;
}

static inline struct traced_qp *traced_qp(struct qp *qp)
{
	return qp->traced ?: begin_qp(qp);
}

/* Both ends come to the same number. Adding a sequence number gives a message's name. */
static uint64_t stream_name(const void *from, uint32_t from_number, const void *to,
			    uint32_t to_number)
{
	const uint64_t multiplier = 0x9e3779b97f4a7c15;
	uint64_t words[4], name = (uint64_t)from_number << 32 | to_number;

	memcpy(&words[0], from, sizeof(struct in6_addr));
	memcpy(&words[2], to, sizeof(struct in6_addr));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		name = (name ^ words[i]) * multiplier;
		name ^= name >> 32;
	}
	return name >> 12;
}

static void name_streams(struct traced_qp *traced, const void *own, uint32_t own_number,
			 const void *far, uint32_t far_number)
{
	traced->streams[QPRNIC_TX] = stream_name(own, own_number, far, far_number);
	traced->streams[QPRNIC_RX] = stream_name(far, far_number, own, own_number);
}

static void __attribute__((noinline)) meet_peer(struct traced_qp *traced)
{
	const struct qp *qp = traced->qp;
	struct qp_peer peer = qp_peer(qp);

	traced->epoch = qp->epoch;
	if (!*peer.text.text)
		return;
	snprintf(traced->track->peer, sizeof(traced->track->peer), "%.71s", peer.text.text);
	traced->track->peer_port = peer.qp ? peer.qp->nic->port.index : NO_PORT;
	if (nic_is_roce(qp->nic)) {
		const struct roce_qp *roce = qp->transport;
		const struct route *route = &roce->path.route;

		name_streams(traced, &route->source, qp->number, &route->destination,
			     roce->attr.peer_qpn);
	} else {
		const struct tcp_route *route = &((struct connection *)qp->transport)->route;

		name_streams(traced, route->local.addr, route->local.port, route->remote.addr,
			     route->remote.port);
	}
}

static inline uint64_t stream_of(struct traced_qp *traced, enum qprnic_direction direction)
{
	if (traced->epoch != traced->qp->epoch)
		meet_peer(traced);
	return traced->streams[direction];
}

static uint64_t datagram_stream(const struct qp *qp, const struct qprnic_wqe_datagram *datagram)
{
	unsigned int index = datagram->address.source_gid_index % QPRNIC_MAX_GIDS;

	return stream_name(&nic_roce(qp->nic)->gids.entries[index].gid, qp->number,
			   datagram->address.gid, datagram->qpn);
}

/* The engine has yet to number the request, so this reckons the number that it will give. */
static inline uint64_t message_of(struct traced_qp *traced, const struct send_request *request)
{
	const struct qp *qp = traced->qp;
	const struct roce_qp *roce = qp->transport;
	const struct connection *connection = qp->transport;

	if (request_is_local(request))
		return 0;
	if (!nic_is_roce(qp->nic))
		return stream_of(traced, QPRNIC_TX) + connection->rdmap.requests[QPRNIC_TX];
	if (qp->type == QPRNIC_QP_UD)
		return datagram_stream(qp, &request->wqe.datagram) + roce->requester.next_psn;
	if (needs_own_response(request->wqe.opcode) || request->length <= roce->attr.mtu)
		return stream_of(traced, QPRNIC_TX) + roce->requester.next_psn;
	return stream_of(traced, QPRNIC_TX) +
	       psn_add(roce->requester.next_psn, packets_for(roce, request->length) - 1);
}

static bool __attribute__((noinline)) grow(struct traced_qp *traced)
{
	uint32_t room = traced->room ? 2 * traced->room : FIRST_PENDING_ROOM;
	struct pending *pending = NULL;

	if (recording->pending_room + room <= MAX_PENDING_ROOM)
		pending = malloc(room * sizeof(*pending));
	if (!pending) {
		recording->header.untracked_events++;
		return false;
	}
	for (uint32_t at = traced->first; at != traced->end; at++)
		pending[at & (room - 1)] = traced->pending[at & (traced->room - 1)];
	free(traced->pending);
	recording->pending_room += room - traced->room;
	traced->pending = pending;
	traced->room = room;
	return true;
}

void trace_request_starts(struct qp *qp, const struct send_request *request)
{
	struct traced_qp *traced = traced_qp(qp);

	if (!traced || (traced->end - traced->first == traced->room && !grow(traced)))
		return;
	traced->pending[traced->end++ & (traced->room - 1)] = (struct pending){
		.start = trace_time(0),
		.wr_id = request->wqe.wr_id,
		.message = message_of(traced, request),
		.index = request->index,
		.bytes = request->length,
		.opcode = request->wqe.opcode,
	};
}

static inline void count_success(struct track *track, const struct pending *request,
				 uint64_t latency)
{
	struct traced_opcode *opcode = &recording->header.opcodes[request->opcode];

	track->requests++;
	track->latency_sum += latency;
	opcode->bytes += request->bytes;
	opcode->latencies[latency_bucket(latency)]++;
	opcode->latency_max = MAX(opcode->latency_max, latency);
}

static inline void end_request(const struct traced_qp *traced, const struct pending *request,
			       uint8_t status)
{
	uint64_t duration = MIN(trace_time(request->bytes) - request->start, LONGEST_DURATION);
	struct track *track = traced->track;

	track->latency_max = MAX(track->latency_max, duration);
	if (status == QPRNIC_WC_SUCCESS) {
		count_success(track, request, duration);
	} else if (status == STATUS_UNFINISHED) {
		track->unfinished++;
	} else {
		track->failures++;
		recording->header.opcodes[request->opcode].failures++;
	}
	trace_add((struct trace_event){
		.time = request->start,
		.duration = duration,
		.kind = TRACE_REQUEST,
		.detail = request->opcode,
		/* The kernel's wr_ids are pointers into its memory. */
		.value = traced->qp->flags & QPRNIC_QP_PRIVILEGED ? 0 : request->wr_id,
		.message = request->message,
		.status = status,
		.track = track->serial,
		.bytes = request->bytes,
	});
}

/* It was refused or flushed before it could start, or it started before the trace did. */
static void __attribute__((noinline)) fail_unseen(const struct traced_qp *traced, uint8_t status)
{
	const void *entry = ring_entry(&traced->qp->sq, traced->qp->sq.index);
	struct pending request = { .start = trace_time(0) };
	struct qprnic_send_wqe wqe;

	if (!entry)
		return;
	memcpy(&wqe, entry, sizeof(wqe));
	request.opcode = wqe.opcode;
	request.wr_id = wqe.wr_id;
	if (request.opcode < QPRNIC_WQE_OPCODES)
		end_request(traced, &request, status);
}

static inline struct pending *oldest_pending(const struct traced_qp *traced)
{
	if (traced->first == traced->end)
		return NULL;
	return &traced->pending[traced->first & (traced->room - 1)];
}

void trace_request_ends(struct qp *qp, uint8_t status)
{
	struct traced_qp *traced = traced_qp(qp);
	const struct pending *oldest = traced ? oldest_pending(traced) : NULL;

	if (oldest && oldest->index == qp->sq.index) {
		end_request(traced, oldest, status);
		traced->first++;
	} else if (traced && status != QPRNIC_WC_SUCCESS) {
		fail_unseen(traced, status);
	}
}

static void abandon_requests(struct traced_qp *traced)
{
	for (; oldest_pending(traced); traced->first++)
		end_request(traced, oldest_pending(traced), STATUS_UNFINISHED);
}

static void add_event(const struct traced_qp *traced, enum trace_kind kind, uint64_t value,
		      uint64_t start, uint64_t duration)
{
	trace_add((struct trace_event){ .time = start,
					.duration = MIN(duration, LONGEST_DURATION),
					.kind = kind,
					.value = value,
					.track = traced->track->serial });
}

static void end_starvation(struct traced_qp *traced)
{
	uint64_t since = traced->starved_since, duration = trace_time(0) - since;

	traced->starved_since = 0;
	traced->track->starved_time += duration;
	add_event(traced, TRACE_NO_RECEIVE, 0, since, duration);
}

void trace_arrival(struct qp *qp, uint32_t sequence, const struct arrival *datagram)
{
	struct traced_qp *traced = traced_qp(qp);
	uint64_t stream;

	if (!traced)
		return;
	if (traced->starved_since)
		end_starvation(traced);
	stream = datagram ? stream_name(&datagram->route.source, datagram->packet.source_qpn,
					&datagram->route.destination, datagram->packet.qpn) :
			    stream_of(traced, QPRNIC_RX);
	trace_add((struct trace_event){ .time = trace_time(0),
					.kind = TRACE_ARRIVAL,
					.message = stream + sequence,
					.track = traced->track->serial });
}

static void miss_receive(struct traced_qp *traced)
{
	traced->track->missing_receives++;
	recording->ports[traced->track->port].missing_receives++;
	stream_of(traced, QPRNIC_RX);
	/* Only a reliable QP's message waits. Any other is dropped. */
	if (!qp_is_reliable(traced->qp))
		add_event(traced, TRACE_NO_RECEIVE, 0, trace_time(0), 0);
	else if (!traced->starved_since)
		traced->starved_since = trace_time(0);
}

static void limit_rate(struct traced_qp *traced, uint64_t rate)
{
	uint64_t shown = traced->rate_shown;
	struct track *track = traced->track;

	if (rate == shown || MAX(rate, shown) - MIN(rate, shown) < shown / RATE_STEPS)
		return;
	traced->rate_shown = rate;
	if (rate && (!track->lowest_rate || rate < track->lowest_rate))
		track->lowest_rate = rate;
	add_event(traced, TRACE_RATE_LIMIT, rate, trace_time(0), 0);
}

void trace_qp_event(struct qp *qp, enum trace_kind kind, uint64_t value)
{
	/* Every packet on a link that has settings says this. */
	bool is_free = kind == TRACE_RATE_LIMIT && !value;
	struct traced_qp *traced = is_free ? qp->traced : traced_qp(qp);
	uint64_t now;

	if (!traced)
		return;
	if (kind == TRACE_NO_RECEIVE) {
		miss_receive(traced);
		return;
	}
	if (kind == TRACE_RATE_LIMIT) {
		limit_rate(traced, value);
		return;
	}
	if (kind == TRACE_STATE && value == QPRNIC_QP_RESET)
		abandon_requests(traced);
	if (kind == TRACE_STATE && traced->starved_since &&
	    (value == QPRNIC_QP_RESET || value == QPRNIC_QP_ERROR))
		end_starvation(traced);
	now = trace_time(0);
	if (kind == TRACE_PAGE_FAULT)
		value = MIN(value, now - recording->header.start);
	add_event(traced, kind, value, kind == TRACE_PAGE_FAULT ? now - value : now,
		  kind == TRACE_PAGE_FAULT || kind == TRACE_RNR_WAIT ? value : 0);
}

struct track *trace_track_of(struct switch_port *port, uint32_t qpn)
{
	struct qp *qp = qpn ? table_get(&container_of(port, struct nic, port)->qps, qpn) : NULL;
	struct traced_qp *traced = qp ? traced_qp(qp) : NULL;

	return traced ? traced->track : NULL;
}

void trace_hindrance(struct qp *qp)
{
	const struct switch_port *by = qp_hindrance(qp).by;
	struct traced_qp *traced = by ? traced_qp(qp) : NULL;

	if (!traced)
		return;
	traced->track->held_by = by->index;
	stream_of(traced, QPRNIC_TX);
}

void trace_end_qp(const struct qp *qp)
{
	struct traced_qp *traced = qp->traced;

	if (!traced)
		return;
	abandon_requests(traced);
	if (traced->starved_since)
		end_starvation(traced);
	traced->track->counts = payload_counts_since(qp->activity.counts, traced->track->counts);
	traced->track->paused_time = activity_paused_time(qp) - traced->track->paused_time;
	release_track(traced->track);
	recording->pending_room -= traced->room;
	traced->qp->traced = NULL;
	LIST_REMOVE(traced, link);
	free(traced->pending);
	free(traced);
}

void trace_end_all_qps(void)
{
	struct traced_qp *traced, *next;

	for (traced = LIST_FIRST(&recording->qps); traced; traced = next) {
		next = LIST_NEXT(traced, link);
		trace_end_qp(traced->qp);
	}
}
