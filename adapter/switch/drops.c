// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/drops.h"

#include "switch/losses.h"

void switch_drop(struct switch_port *port, const struct frame *frame, struct cause cause)
{
	loss_note_frame(frame, cause);
	journal_add(&port->journal, (struct journal_subject){}, cause, "lost a packet");
}

struct cause switch_down_cause(const struct switch_port *port)
{
	const char *name = port->journal.port_name;
	struct cause cause;

	if (port->cut.reason)
		return port->cut;
	cause = port->outage.reason ?
			port->outage :
			cause_new(QPRNIC_REASON_LINK_DOWN, "the link of %s is down", name);
	return cause_about(cause_about_bytes(cause, name, strlen(name)), port->link.counters.downs);
}

struct cause switch_path_cause(struct switch_port *from, const uint8_t *address)
{
	struct switch_port *port;

	if (!from->up)
		return switch_down_cause(from);
	if (switch_find_port(from, address))
		return (struct cause){};
	TAILQ_FOREACH(port, &from->owner->ports, next)
		if (!port->uplink && switch_port_owns(port, address))
			return switch_down_cause(port);
	if (switch_has_uplink(from))
		return cause_new(
			QPRNIC_REASON_UNKNOWN_PEER,
			"%s is outside this qprnicd, so what became of the packets is unknown",
			phrase_mac(address).text);
	return cause_about_bytes(
		cause_new(QPRNIC_REASON_UNREACHABLE,
			  "no port of the switch has the address %s, and there is no tap",
			  phrase_mac(address).text),
		address, ETH_ALEN);
}

void switch_drop_if_undeliverable(struct switch_port *from, const struct frame *frame)
{
	struct cause cause;
	struct loss loss;

	if ((from->up && mac_is_group(frame->head)) || !loss_identify(frame, &loss))
		return;
	cause = switch_path_cause(from, frame->head);
	if (!cause.reason || cause.reason == QPRNIC_REASON_UNKNOWN_PEER)
		return;
	/* TCP may be the guest's own. Ours tells of the loss if a connection fails for it. */
	if (loss.key.kind == LOSS_TCP)
		loss_note(loss.key, loss.sequence, cause);
	else
		switch_drop(from, frame, cause);
}
