// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "observers/wording.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/values.h"
#include "iwarp/connection.h"
#include "observers/trace.h"

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static struct short_text number_text(uint64_t value, const char *style)
{
	if (starts_with(style, ":x}"))
		return text_of("%#" PRIx64, value);
	if (starts_with(style, ":size}"))
		return size_text(value);
	if (starts_with(style, ":rate}"))
		return rate_text(value);
	if (starts_with(style, ":state}"))
		return text_of("%s", qprnic_state_name(value));
	return starts_with(style, ":access}") ? access_text(value) : text_of("%" PRIu64, value);
}

static struct short_text placeholder_text(const char *name, const struct facts *facts)
{
	if (isdigit((unsigned char)*name))
		return number_text(facts->values[*name - '0'], name + 1);
	if (starts_with(name, "qp}"))
		return qp_text(facts->qp);
	if (starts_with(name, "type}"))
		return text_of("%s", qprnic_type_name(facts->qp->type));
	if (starts_with(name, "peer}"))
		return peer_text(facts->qp->transport);
	if (starts_with(name, "sender}"))
		return mac_text(facts->frame->head + ETH_ALEN);
	if (starts_with(name, "local}"))
		return endpoint_text(&facts_connection(facts)->route.local);
	if (starts_with(name, "remote}"))
		return endpoint_text(&facts_connection(facts)->route.remote);
	assert(starts_with(name, "port}"));
	return text_of("%s", facts->port->records->journal.port_name);
}

static const char *fill_in(char out[MAX_FACTS], const char *template, const struct facts *facts)
{
	char *at = out, *end = out + MAX_FACTS - 1;

	while (*template && at < end) {
		const char *name = template + 1;
		struct short_text part;

		if (*template != '{') {
			*at++ = *template ++;
			continue;
		}
		template = strchr(name, '}') + 1;
		part = placeholder_text(name, facts);
		at = mempcpy(at, part.text, strnlen(part.text, end - at));
	}
	*at = '\0';
	return out;
}

static const struct wording *wording_of(enum fact kind)
{
	static const struct wording *const tables[] = { card_wordings,	     qp_wordings,
							key_wordings,	     drop_wordings,
							congestion_wordings, roce_wordings,
							iwarp_wordings };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		const struct wording *row = &tables[i][kind];

		if (row->sentence || row->explain || row->what || row->record)
			return row;
	}
	abort();
}

static void add_to_journal(const struct facts *facts, const char *what)
{
	/* These entries share one format, so the kind must keep them from counting as repeats. */
	struct reason reason = reason_about(facts->reason, facts->kind);

	if (facts->qp)
		qp_journal(facts->qp, reason, "%s", what);
	else
		journal_add(&facts->port->records->journal, (struct journal_subject){}, reason,
			    "%s", what);
}

static struct reason observe(const struct facts *given)
{
	const struct wording *row = wording_of(given->kind);
	struct facts facts = *given;
	char text[MAX_FACTS];

	if (row->sentence)
		facts.reason = reason_new(row->number, "%s", fill_in(text, row->sentence, given));
	if (row->explain)
		facts.reason = row->explain(given);
	if (row->record)
		row->record(&facts);
	if (row->what)
		add_to_journal(&facts, fill_in(text, row->what, given));
	if (recording)
		trace_facts(&facts);
	return facts.reason;
}

void records_attach(struct records *records, struct switch_port *port, const char *port_name)
{
	snprintf(records->journal.port_name, sizeof(records->journal.port_name), "%s", port_name);
	records->port = port;
	port->records = records;
	port->observe = observe;
}
