// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What each QP has got done, and what holds it and its port back, for "qps" and "stats". */
#include "control/answers.h"
#include "control/json.h"
#include "observers/congestion.h"
#include "observers/records.h"

static void put_payload(json_object *row, const struct payload_counts *counts)
{
	put_number(row, "rx_useful_bytes", counts->useful[QPRNIC_RX]);
	put_number(row, "tx_useful_bytes", counts->useful[QPRNIC_TX]);
	put_number(row, "resent_packets", counts->resent_packets);
}

static void put_unless_zero(json_object *row, const char *key, uint64_t number)
{
	put(row, key, number ? json_object_new_uint64(number) : NULL);
}

void put_activity(json_object *row, const struct qp *qp)
{
	struct hindrance hindrance = qp_hindrance(qp);

	put_payload(row, &qp->activity.counts);
	put_number(row, "paused_us", activity_paused_time(qp) / MICROSECONDS);
	put_number(row, "bytes_per_s", activity_rate(&qp->activity));
	put_unless_zero(row, "limit_bytes_per_s", hindrance.rate_limit / 8);
	put_unless_zero(row, "latency_ns", qp->activity.latency);
	put_text(row, "held_by", hindrance.by ? port_label(hindrance.by) : NULL);
}

void put_card_activity(json_object *row, const struct nic *nic)
{
	const struct qp *qps[MAX_BUSIEST_QPS];
	unsigned int count = busiest_qps(nic, qps);
	json_object *group;

	put_payload(row, &nic->payload);
	group = put(row, "busiest_qps", json_object_new_object());
	for (unsigned int i = 0; i < count; i++) {
		json_object *entry =
			put(group, text_of("%u", qps[i]->number).text, json_object_new_object());

		put_owner(entry, &qps[i]->process->owner);
		put_activity(entry, qps[i]);
	}
}

void put_pausers(json_object *row, struct switch_port *port)
{
	json_object *group = put(row, "paused_us_by", json_object_new_object());
	const struct switch_port *by;

	TAILQ_FOREACH(by, &port->owner->ports, next)
		if (link_paused_time_by(port, by))
			put_number(group, port_label(by),
				   link_paused_time_by(port, by) / MICROSECONDS);
}
