// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/link_settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/timer.h"
#include "base/util.h"
#include "base/values.h"

#define MIN_RATE (MBIT / 10)
#define MAX_RATE (400000 * MBIT)
#define MAX_DELAY (10 * SECONDS)

enum {
	LONGEST_VALUE = 32,
	/* Room for one frame of any size behind the one that is leaving. */
	MIN_BUFFER = 32 << 10,
	MAX_BUFFER = 64 << 20,
	/* By default it holds 10 ms of traffic, which is well within the usual ACK timeouts. */
	BUFFERS_PER_SECOND = 100,
	MAX_DEFAULT_BUFFER = 4 << 20,
};

uint64_t link_settings_buffer(const struct link_settings *settings)
{
	uint64_t suitable = link_settings_rate(settings) / 8 / BUFFERS_PER_SECOND / 1024 * 1024;

	return settings->buffer ?: MIN(MAX(suitable, MIN_BUFFER), MAX_DEFAULT_BUFFER);
}

static bool read_delay(struct errmsg *errmsg, const char *what, const char *text, uint64_t *delay)
{
	/* Zero is the same in any unit. */
	const char *unit = text + strspn(text, "0");

	*delay = 0;
	return same_name(text, "off") || (unit > text && !*unit) ||
	       (strtod(text, NULL) == 0 && read_quantity(errmsg, what, text, UNIT_TIME, delay)) ||
	       read_time(errmsg, what, text, MAX_DELAY, delay);
}

static bool read_link_rate(struct errmsg *errmsg, const char *text, uint64_t *rate)
{
	*rate = 0;
	return same_name(text, "off") ||
	       (read_quantity(errmsg, "rate", text, UNIT_RATE, rate) &&
		((*rate >= MIN_RATE && *rate <= MAX_RATE) ||
		 errmsg_set(errmsg, "rate '%s' must be from 100kbit to 400gbit, or off", text)));
}

static bool read_buffer(struct errmsg *errmsg, const char *text, uint64_t *size)
{
	*size = 0;
	return same_name(text, "auto") ||
	       (read_quantity(errmsg, "buffer", text, UNIT_SIZE, size) &&
		((*size >= MIN_BUFFER && *size <= MAX_BUFFER) ||
		 errmsg_set(errmsg, "buffer '%s' must be from 32kib to 64mib, or auto", text)));
}

bool link_setting_read(struct link_settings *settings, enum link_setting setting, const char *text,
		       struct errmsg *errmsg)
{
	char value[LONGEST_VALUE + 1];

	if (strlen(text) > LONGEST_VALUE)
		return errmsg_set(errmsg, "'%.32s...' has more than %d characters", text,
				  LONGEST_VALUE);
	memcpy(value, text, strlen(text) + 1);
	join_units(value);
	switch (setting) {
	case LINK_RATE:
		return read_link_rate(errmsg, value, &settings->rate);
	case LINK_DELAY:
		return read_delay(errmsg, "delay", value, &settings->delay);
	case LINK_JITTER:
		return read_delay(errmsg, "jitter", value, &settings->jitter);
	case LINK_BUFFER:
		return read_buffer(errmsg, value, &settings->buffer);
	case LINK_ECN:
		return read_switch(errmsg, "ecn", value, &settings->ecn);
	default:
		return read_switch(errmsg, "pfc", value, &settings->pfc);
	}
}

bool link_settings_check(const struct link_settings *settings, struct errmsg *errmsg)
{
	return settings->jitter <= settings->delay ||
	       errmsg_set(errmsg, "jitter %s needs a delay of at least as much, to vary around",
			  time_text(settings->jitter).text);
}

bool link_change_parse(struct link_change *change, struct words *words)
{
	static const struct named names[] = { LINK_SETTING_NAMES, {} };
	char *word, *value;
	uint32_t setting;
	const char *key;

	*change = (struct link_change){};
	join_units(words->rest);
	while ((word = words_next(words)))
		if (!words_setting(words, word, &key, &value) ||
		    !read_setting(words->errmsg, key, names, &change->given, &setting) ||
		    !link_setting_read(&change->settings, setting, value, words->errmsg))
			return false;
	return true;
}

struct link_settings link_change_apply(const struct link_change *change, struct link_settings old)
{
	const struct link_settings *new = &change->settings;

	return (struct link_settings){
		.rate = change->given & LINK_RATE ? new->rate : old.rate,
		.delay = change->given &LINK_DELAY ? new->delay : old.delay,
		.jitter = change->given &LINK_JITTER ? new->jitter : old.jitter,
		.buffer = change->given &LINK_BUFFER ? new->buffer : old.buffer,
		.ecn = change->given &LINK_ECN ? new->ecn : old.ecn,
		.pfc = change->given &LINK_PFC ? new->pfc : old.pfc,
	};
}
