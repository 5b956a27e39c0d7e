/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What an operator asks of a port's link. Parsing it touches nothing but its arguments. */
#ifndef QPRNIC_SWITCH_LINK_SETTINGS_H
#define QPRNIC_SWITCH_LINK_SETTINGS_H

#include "base/words.h"

#define MBIT UINT64_C(1000000)
/* The rate of a link that has other settings, but no rate. */
#define NOMINAL_RATE (100000 * MBIT)

/* The low bits are left to a table that has other settings as well. */
enum link_setting {
	LINK_RATE = 1 << 16,
	LINK_DELAY = 1 << 17,
	LINK_JITTER = 1 << 18,
	LINK_BUFFER = 1 << 19,
	LINK_ECN = 1 << 20,
	LINK_PFC = 1 << 21,
};

#define LINK_SETTING_NAMES                                                         \
	{ "rate", LINK_RATE }, { "delay", LINK_DELAY }, { "jitter", LINK_JITTER }, \
		{ "buffer", LINK_BUFFER }, { "ecn", LINK_ECN },                    \
	{                                                                          \
		"pfc", LINK_PFC                                                    \
	}

/* Zero is off. */
struct link_settings {
	uint64_t rate;	/* bits a second, each way */
	uint64_t delay; /* nanoseconds, each way */
	uint64_t jitter;
	uint64_t buffer; /* bytes that may wait in the switch for this port */
	bool ecn;
	bool pfc;
};

/* Some settings, to replace the same ones of a link. */
struct link_change {
	struct link_settings settings;
	uint32_t given;
};

static inline bool link_settings_any(const struct link_settings *settings)
{
	return settings->rate || settings->delay || settings->buffer || settings->ecn ||
	       settings->pfc;
}

static inline uint64_t link_settings_rate(const struct link_settings *settings)
{
	return settings->rate ?: NOMINAL_RATE;
}

/* The buffer's size in bytes: the one that was set, or else one that suits the rate. */
uint64_t link_settings_buffer(const struct link_settings *settings);

bool link_setting_read(struct link_settings *settings, enum link_setting setting, const char *text,
		       struct errmsg *errmsg);
/* Refuses settings that contradict each other. */
bool link_settings_check(const struct link_settings *settings, struct errmsg *errmsg);

/* Reads to the end of the line. */
bool link_change_parse(struct link_change *change, struct words *words);
struct link_settings link_change_apply(const struct link_change *change, struct link_settings old);

#endif
