/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The record of a run, as qprnicctl has received it. */
#ifndef QPRNIC_CLI_TRACE_H
#define QPRNIC_CLI_TRACE_H

#include "base/text.h"
#include "cli/cli.h"
#include "observers/trace_format.h"

struct record {
	json_object *names; /* qprnicd's answer */
	struct trace_header header;
	struct track *tracks;
	struct trace_event *events;
	struct trace_mark *marks;
	struct trace_sample *samples;
	size_t event_count;
	size_t mark_count;
};

extern const char *const mark_names[MARK_KINDS];

/* @list is a key of the answer, such as "ports". */
const char *record_name(const struct record *record, const char *list, size_t number);
/* As "guest2 QP 18 (server, pid 412)". */
struct text track_text(const struct record *record, const struct track *track);

/* These two count from the oldest that was kept. */
static inline const struct trace_event *event_at(const struct record *record, size_t index)
{
	size_t dropped = record->header.events - record->event_count;

	return &record->events[(dropped + index) % record->header.event_room];
}

static inline const struct trace_mark *mark_at(const struct record *record, size_t index)
{
	return &record->marks[(record->header.marks - record->mark_count + index) %
			      MAX_TRACE_MARKS];
}

/* NULL for none, or if a later QP has taken its place. */
static inline const struct track *track_at(const struct record *record, uint32_t serial)
{
	uint32_t place = serial % MAX_TRACKS;

	if (place >= record->header.tracks || record->tracks[place].serial != serial)
		return NULL;
	return &record->tracks[place];
}

static inline const struct trace_sample *sample_at(const struct record *record, size_t index,
						   size_t port)
{
	return &record->samples[index * record->header.port_count + port];
}

/* A number in a track or a sample, which a table has named by its offset. */
static inline uint64_t field_at(const void *object, size_t offset)
{
	return *(const uint64_t *)((const char *)object + offset);
}

static inline double seconds_into(const struct record *record, uint64_t time)
{
	return (double)(time - record->header.start) / SECONDS;
}

/* summary.c. The first is a sentence about what the record lacks, or empty. */
struct text record_losses(const struct record *record);
json_object *record_summary(const struct record *record);

/* timeline.c: writes Trace Event JSON. */
void timeline_write(const struct record *record, FILE *out);

#endif
