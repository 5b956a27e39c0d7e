// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A QP on a slow or congested path: when it may send, and the CNPs that it sends and gets. */
#include "roce/transport.h"

#define CNP_INTERVAL (50 * MICROSECONDS)

static struct link_clock *clock_of(const struct roce_qp *roce)
{
	return &roce->qp->nic->port.owner->clock;
}

/* The turn comes at once and not among the tasks, so that it is on time by the links' clock. */
static void take_turn(struct timer *timer)
{
	struct task *task = &container_of(timer, struct roce_qp, congestion.timer)->qp->task;

	if (task->run(task))
		task_wake(task);
}

static void take_turn_after(struct roce_qp *roce, uint64_t delay)
{
	roce->congestion.timer.expired = take_turn;
	link_timer_start(clock_of(roce), &roce->congestion.timer, delay);
}

uint64_t congestion_rate_limit(const struct roce_qp *roce)
{
	return roce->congestion.dcqcn.limited ?
		       dcqcn_limit(roce->congestion.dcqcn, roce_now(roce)) :
		       0;
}

bool congestion_admits(struct roce_qp *roce)
{
	struct switch_port *port = &roce->qp->nic->port;
	uint64_t wait = dcqcn_wait(&roce->congestion.dcqcn, roce_now(roce));

	tell_trace(qp_event, roce->qp, TRACE_RATE_LIMIT, congestion_rate_limit(roce));
	if (wait)
		take_turn_after(roce, wait);
	return !wait && link_admits(port, roce->path.head, &roce->qp->waiter);
}

void congestion_marked(struct roce_qp *roce, uint32_t packets)
{
	struct congestion *congestion = &roce->congestion;

	count(&roce->qp->counters->np_ecn_marked_roce_packets, packets);
	/* A datagram QP has no one sender to slow down. */
	if (roce->qp->type == QPRNIC_QP_UD || roce_now(roce) < congestion->next_cnp)
		return;
	congestion->next_cnp = roce_now(roce) + CNP_INTERVAL;
	congestion->cnp_due = true;
	take_turn_after(roce, 0);
}

void congestion_send_cnp(struct roce_qp *roce)
{
	struct packet cnp = { .opcode = OPCODE_CNP,
			      .qpn = roce->attr.peer_qpn,
			      .payload = &no_pieces };
	struct path path = roce->path;
	struct frame frame;

	roce->congestion.cnp_due = false;
	path_set_traffic_class(&path, CNP_TRAFFIC_CLASS);
	qp_count_packets(roce->qp, QPRNIC_TX, OPCODE_CNP, 1, path_frame(&path, &cnp, &frame));
	count(&roce->qp->counters->np_cnp_sent, 1);
	frame.urgent = true;
	path_send(roce->qp->nic, &path, &frame);
}

void congestion_notified(struct roce_qp *roce)
{
	count(&roce->qp->counters->rp_cnp_handled, 1);
	dcqcn_notified(&roce->congestion.dcqcn, roce_link_path(roce), roce->attr.mtu,
		       roce_now(roce));
	tell_trace(qp_event, roce->qp, TRACE_RATE_LIMIT, congestion_rate_limit(roce));
	qp_observe(roce->qp, NOTE_THROTTLED);
}

void congestion_abandon(struct roce_qp *roce)
{
	link_timer_cancel(clock_of(roce), &roce->congestion.timer);
}
