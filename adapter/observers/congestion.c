// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/congestion.h"

#include <stdio.h>

#include "base/values.h"
#include "observers/trace.h"
#include "observers/wording.h"

/* Pauses come and go thousands of times a second, so a QP counts as paused for this long. */
#define LATELY (100 * MILLISECONDS)

enum {
	NAMED_SENDERS = 4,
	/* So that congestion on many QPs cannot push the failures out of a journal. */
	MAX_CONGESTED_ENTRIES = 32,
};

static bool was_within(uint64_t time, uint64_t span)
{
	return time && clock_now() - time < span;
}

static const struct switch_port *largest_sender(const struct switch_port *port, port_set named)
{
	const struct switch_port *sender, *largest = NULL;
	const uint64_t *bytes = port->link.senders.bytes;

	TAILQ_FOREACH(sender, &port->owner->ports, next)
		if (!(named & port_bit(sender)) &&
		    bytes[sender->index] > (largest ? bytes[largest->index] : 0))
			largest = sender;
	return largest;
}

struct short_text queue_senders_text(const struct switch_port *port)
{
	const struct queue_senders *senders = &port->link.senders;
	const struct switch_port *sender = largest_sender(port, 0);
	struct short_text list = {};
	port_set named = 0;

	for (int count = 0; sender; count++) {
		const struct switch_port *next = largest_sender(port, named |= port_bit(sender));
		double share = (double)senders->bytes[sender->index] / (double)senders->total;

		if (count == NAMED_SENDERS)
			return text_of("%s and others", list.text);
		list = text_of("%s%s%s (%.0f%%)", list.text,
			       !count ? "" :
			       next   ? ", " :
					" and ",
			       port_label(sender), 100 * share);
		sender = next;
	}
	return list;
}

static struct short_text filled_text(const struct switch_port *port)
{
	struct short_text senders = queue_senders_text(port);

	return *senders.text ? text_of("; it was filled by %s", senders.text) : senders;
}

/* The port that pauses this one or, failing that, the last that did. */
static struct switch_port *pauser_of(const struct switch_port *port)
{
	struct switch_port *other;

	TAILQ_FOREACH(other, &port->owner->ports, next)
		if (other->link.pausing & port_bit(port))
			return other;
	return port->link.last_pauser;
}

static struct reason paused_reason(const struct switch_port *port, const struct qp *peer)
{
	const struct switch_port *by = pauser_of(port);
	struct short_text though = {};

	if (peer && &peer->nic->port != by)
		though = text_of(", though this QP sends to %s", nic_label(peer->nic));
	return reason_about(
		reason_new(QPRNIC_REASON_PAUSED, "the queue of %s pauses all that %s sends%s%s",
			   port_label(by), port_label(port), though.text, filled_text(by).text),
		by->index);
}

struct reason pause_reason(struct switch_port *port)
{
	return port->link.paused_by ? paused_reason(port, NULL) : (struct reason){};
}

static struct switch_port *marker_of(const struct qp *qp)
{
	const struct roce_qp *roce = qp->transport;
	struct switch_port *to = switch_port_of(&qp->nic->port, roce->path.head);

	return to && to->link.settings.ecn ? to : NULL;
}

struct hindrance qp_hindrance(const struct qp *qp)
{
	const struct activity *activity = &qp->activity;
	struct hindrance hindrance = {
		.is_paused = was_within(activity->paused_at, LATELY) ||
			     activity_paused_time(qp) != activity->paused,
	};

	if (nic_is_roce(qp->nic))
		hindrance.rate_limit = congestion_rate_limit(qp->transport);
	if (hindrance.is_paused)
		hindrance.by = pauser_of(&qp->nic->port);
	else if (hindrance.rate_limit)
		hindrance.by = marker_of(qp);
	return hindrance;
}

static struct reason throttled_reason(const struct qp *qp)
{
	const struct switch_port *by = marker_of(qp);
	/* Rounded, since rate_text() gives every digit. */
	uint64_t rate = congestion_rate_limit(qp->transport), unit = 1;

	while (rate / unit >= 1000)
		unit *= 10;
	rate -= rate % unit;
	if (!by)
		return reason_new(QPRNIC_REASON_THROTTLED,
				  "%s sends CNPs, so DCQCN has cut the rate to %s; no queue on the "
				  "way out of this qprnicd marks packets",
				  peer_text(qp->transport).text, rate_text(rate).text);
	return reason_about(
		reason_new(QPRNIC_REASON_THROTTLED,
			   "the queue of %s marks its packets, so DCQCN has cut the rate to %s%s",
			   port_label(by), rate_text(rate).text, filled_text(by).text),
		by->index);
}

struct reason hindrance_reason(const struct qp *qp)
{
	struct hindrance hindrance = qp_hindrance(qp);

	if (hindrance.is_paused)
		return paused_reason(&qp->nic->port, qp_peer(qp).qp);
	return hindrance.rate_limit ? throttled_reason(qp) : (struct reason){};
}

static bool may_have_entry(const struct qp *qp)
{
	struct journal *journal = &nic_records(qp->nic)->journal;
	unsigned int entries = 0;

	for (uint64_t index = journal_lost(journal); index < journal->added; index++) {
		const struct journal_entry *entry = journal_at(journal, index);

		if (entry->reason != QPRNIC_REASON_PAUSED &&
		    entry->reason != QPRNIC_REASON_THROTTLED)
			continue;
		if (entry->subject.qpn == qp->number && entry->subject.topic == qp->epoch)
			return true;
		entries++;
	}
	return entries < MAX_CONGESTED_ENTRIES;
}

static void journal_hindrance(const struct facts *facts)
{
	struct qp *qp = table_get(&facts_nic(facts)->qps, facts->qp->number);
	bool is_paused = facts->kind == NOTE_PAUSED;
	uint64_t *journalled_at = &qp->activity.journalled_at[is_paused];
	const char *how = is_paused ? "paused" : "throttled";
	struct reason reason;

	if (was_within(*journalled_at, LATELY))
		return;
	*journalled_at = clock_now();
	if (recording)
		trace_hindrance(qp);
	reason = is_paused ? paused_reason(facts->port, qp_peer(qp).qp) : throttled_reason(qp);
	if (may_have_entry(qp))
		qp_journal(qp, reason, "was %s", how);
	else
		journal_add(&nic_records(qp->nic)->journal, (struct journal_subject){}, reason,
			    "more QPs were %s, such as QP %u", how, qp->number);
}

/* The values are the bytes that wait, the buffer, the rate, and whether it is the egress queue. */
static struct reason buffer_full(const struct facts *facts)
{
	return reason_new(QPRNIC_REASON_BUFFER_FULL,
			  "%ju bytes were waiting for the link of %s, whose buffer is %s at %s%s",
			  (uintmax_t)facts->values[0], port_label(facts->port),
			  size_text(facts->values[1]).text, rate_text(facts->values[2]).text,
			  facts->values[3] ? filled_text(facts->port).text : "");
}

struct rank {
	bool is_troubled;
	uint64_t rate;
	uint64_t bytes;
};

static struct rank rank_of(const struct qp *qp)
{
	const struct activity *activity = &qp->activity;
	const uint64_t *useful = activity->counts.useful;
	struct hindrance hindrance = qp_hindrance(qp);

	return (struct rank){ hindrance.is_paused || hindrance.rate_limit ||
				      was_within(activity->resent_at, 2 * RATE_PERIOD),
			      activity_rate(activity), useful[QPRNIC_RX] + useful[QPRNIC_TX] };
}

static bool outranks(struct rank one, struct rank other)
{
	if (one.is_troubled != other.is_troubled)
		return one.is_troubled;
	return one.rate != other.rate ? one.rate > other.rate : one.bytes > other.bytes;
}

unsigned int busiest_qps(const struct nic *nic, const struct qp *qps[MAX_BUSIEST_QPS])
{
	struct rank ranks[MAX_BUSIEST_QPS];
	unsigned int count = 0;
	const struct qp *qp;

	table_for_each(&nic->qps, qp) {
		struct rank rank = rank_of(qp);
		unsigned int at = count;

		if (!outranks(rank, count == MAX_BUSIEST_QPS ? ranks[count - 1] : (struct rank){}))
			continue;
		if (count < MAX_BUSIEST_QPS)
			count++;
		else
			at--;
		for (; at && outranks(rank, ranks[at - 1]); at--) {
			ranks[at] = ranks[at - 1];
			qps[at] = qps[at - 1];
		}
		ranks[at] = rank;
		qps[at] = qp;
	}
	return count;
}

const struct wording congestion_wordings[FACT_KINDS] = {
	[WHY_BUFFER_FULL] = { .explain = buffer_full },
	[NOTE_PAUSED] = { .record = journal_hindrance },
	[NOTE_THROTTLED] = { .record = journal_hindrance },
};
