// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "faults/spec.h"

#include <ctype.h>
#include <stdio.h>

#include "base/timer.h"
#include "base/values.h"
#include "qprnic_cmd.h"
#include "qprnic_counters.h"

#define LONGEST_TIME (3600 * SECONDS)
#define REORDER_TIMEOUT (10 * MILLISECONDS)

enum {
	WHEN = SET_PROBABILITY | SET_SEED | SET_COUNT | SET_NTH,
	WORK = WHEN | SET_QP | SET_OPCODE,
	PACKET = WORK | SET_DIRECTION | SET_PEER,
	REQUEST = WORK | SET_TYPE,
	COMMAND = WORK | SET_STATE,
};

static const struct {
	const char *name;
	enum trigger trigger;
	unsigned int takes;
	unsigned int needs;
} kinds[FAULT_KINDS] = {
	[FAULT_DROP] = { "drop", ON_PACKET, PACKET, 0 },
	[FAULT_DELAY] = { "delay", ON_PACKET, PACKET | SET_TIME, SET_TIME },
	[FAULT_REORDER] = { "reorder", ON_PACKET, PACKET | SET_TIME, 0 },
	[FAULT_DUPLICATE] = { "duplicate", ON_PACKET, PACKET, 0 },
	[FAULT_CORRUPT] = { "corrupt", ON_PACKET, PACKET, 0 },
	[FAULT_LINK_DOWN] = { "link-down", ON_WORK_REQUEST, REQUEST | COMMAND | SET_TIME, 0 },
	[FAULT_LINK_UP] = { "link-up", ON_WORK_REQUEST, 0, 0 },
	[FAULT_FAIL_WR] = { "fail-wr", ON_WORK_REQUEST, REQUEST | SET_PEER | SET_STATUS,
			    SET_STATUS },
	[FAULT_RNR] = { "rnr", ON_RECEIVE, WHEN | SET_QP | SET_PEER, 0 },
	[FAULT_QP_ERROR] = { "qp-error", ON_WORK_REQUEST, REQUEST | SET_PEER, 0 },
	[FAULT_CQ_OVERRUN] = { "cq-overrun", ON_WORK_REQUEST, REQUEST | SET_PEER, 0 },
	[FAULT_REFUSE_CONNECTION] = { "refuse-connection", ON_CONNECTION, WHEN | SET_PEER, 0 },
	[FAULT_STALL_CONNECTION] = { "stall-connection", ON_CONNECTION, WHEN | SET_PEER | SET_TIME,
				     0 },
	[FAULT_FAIL_COMMAND] = { "fail-command", ON_COMMAND, COMMAND | SET_STATUS, 0 },
	[FAULT_STALL_COMMAND] = { "stall-command", ON_COMMAND, COMMAND | SET_TIME, 0 },
	[FAULT_LOSE_INTERRUPT] = { "lose-interrupt", ON_INTERRUPT, WHEN | SET_VECTOR, 0 },
	[FAULT_FATAL] = { "fatal", ON_WORK_REQUEST, REQUEST | COMMAND, 0 },
	[FAULT_VANISH] = { "vanish", ON_WORK_REQUEST, REQUEST | COMMAND | SET_TIME, 0 },
	[FAULT_DELAY_PAGE_FAULT] = { "delay-page-fault", ON_PAGE_FAULT,
				     WHEN | SET_QP | SET_PEER | SET_TIME, SET_TIME },
	[FAULT_FAIL_PAGE_FAULT] = { "fail-page-fault", ON_PAGE_FAULT, WHEN | SET_QP | SET_PEER, 0 },
	[FAULT_TALLY] = { "tally", ON_NOTHING, 0, 0 },
};

static const struct named settings[] = {
	{ "probability", SET_PROBABILITY },
	{ "seed", SET_SEED },
	{ "count", SET_COUNT },
	{ "nth", SET_NTH },
	{ "qp", SET_QP },
	{ "opcode", SET_OPCODE },
	{ "direction", SET_DIRECTION },
	{ "time", SET_TIME },
	{ "status", SET_STATUS },
	{ "vector", SET_VECTOR },
	{ "peer", SET_PEER },
	{ "after", SET_AFTER },
	{ "type", SET_TYPE },
	{ "state", SET_STATE },
	{},
};

const char *fault_kind_name(enum fault_kind kind)
{
	return kinds[kind].name;
}

static const char *setting_name(unsigned int some)
{
	const struct named *setting = settings;

	while (!(setting->value & some))
		setting++;
	return setting->name;
}

void fault_spec_note(struct fault_spec *spec, const char *key, const char *value)
{
	size_t used = strlen(spec->text);

	snprintf(spec->text + used, sizeof(spec->text) - used, "%s%s=%s", used ? " " : "", key,
		 value);
}

static bool read_value(struct fault_spec *spec, enum setting setting, const char *text,
		       struct errmsg *errmsg)
{
	static const struct named directions[] = { { "rx", QPRNIC_RX }, { "tx", QPRNIC_TX }, {} };
	const char *name = setting_name(setting);

	switch (setting) {
	case SET_PROBABILITY:
		return read_probability(errmsg, text, &spec->probability);
	case SET_SEED:
		return read_number(errmsg, name, text, 0, UINT64_MAX, &spec->seed);
	case SET_COUNT:
		return read_number(errmsg, name, text, 1, INT64_MAX, &spec->count);
	case SET_NTH:
		return read_number(errmsg, name, text, 1, INT64_MAX, &spec->nth);
	case SET_QP:
		return read_number(errmsg, name, text, 1, QPRNIC_MAX_QPS - 1, &spec->qp);
	case SET_OPCODE:
		return read_opcode(errmsg, spec, text);
	case SET_TYPE:
		return read_name(errmsg, name, text, qp_types, &spec->type);
	case SET_STATE:
		return read_name(errmsg, name, text, qp_states, &spec->state);
	case SET_DIRECTION:
		return read_name(errmsg, name, text, directions, &spec->direction);
	case SET_TIME:
		return read_time(errmsg, name, text, LONGEST_TIME, &spec->time);
	case SET_AFTER:
		return read_time(errmsg, name, text, LONGEST_TIME, &spec->after);
	case SET_PEER:
		snprintf(spec->peer_name, sizeof(spec->peer_name), "%s", text);
		return true;
	case SET_STATUS:
		return read_status(errmsg, spec->trigger, text, &spec->status);
	default:
		return read_number(errmsg, name, text, 0, QPRNIC_MAX_NQS, &spec->vector);
	}
}

/*
 * A value alone is known by its unit. With none, as in "link-down 0.5", it may well be a time.
 * NULL if it could be either.
 */
static const char *key_for(const struct fault_spec *spec, const char *value)
{
	bool takes_time = kinds[spec->kind].takes & SET_TIME;

	switch (unit_kind_of(value)) {
	case UNIT_NONE:
		return takes_time && spec->time == NEVER ? "time" : "probability";
	case UNIT_TIME:
		return "time";
	case UNIT_PERCENT:
		return "probability";
	default:
		return takes_time ? NULL : "probability";
	}
}

/* Any fault can wait for its start, but link-up is only a way to clear others. */
static bool takes(enum fault_kind kind, enum setting setting)
{
	return setting == SET_AFTER ? kind != FAULT_LINK_UP : kinds[kind].takes & setting;
}

static bool parse_setting(struct fault_spec *spec, struct words *words, char *word)
{
	struct errmsg *errmsg = words->errmsg;
	char *value = word;
	uint32_t setting;
	const char *key;

	if (isdigit((unsigned char)*word) || *word == '.')
		key = key_for(spec, word);
	else if (!words_setting(words, word, &key, &value))
		return false;
	if (!key)
		return errmsg_set(
			errmsg,
			"'%.40s' is not like 200us, 5ms, 1.5s or 2min for a time, nor like 1%% or 0.01 for a probability",
			word);
	if (!read_setting(errmsg, key, settings, &spec->given, &setting))
		return false;
	key = setting_name(setting);
	if (!takes(spec->kind, setting))
		return errmsg_set(errmsg, "%s takes no %s%s", kinds[spec->kind].name, key,
				  spec->kind == FAULT_LINK_DOWN && setting == SET_PEER ?
					  "; drop cuts one pair off" :
					  "");
	if (strlen(value) > LONGEST_FAULT_VALUE)
		return errmsg_set(errmsg, "%s has more than %d characters", key,
				  LONGEST_FAULT_VALUE);
	fault_spec_note(spec, key, value);
	return read_value(spec, setting, value, errmsg);
}

static bool parse_kind(struct fault_spec *spec, struct words *words)
{
	struct named names[FAULT_KINDS + 1] = {};
	const char *word = words_next(words);
	uint32_t kind;

	for (kind = 0; kind < FAULT_KINDS; kind++)
		names[kind] = (struct named){ kinds[kind].name, kind };
	if (!read_name(words->errmsg, "fault", word ? word : "", names, &kind))
		return false;
	*spec = (struct fault_spec){
		.kind = kind,
		.trigger = kinds[kind].trigger,
		.count = UINT64_MAX,
		.time = kind == FAULT_REORDER ? REORDER_TIMEOUT : NEVER,
		.status = QPRNIC_CMD_NO_RESOURCES,
	};
	return true;
}

static bool settings_agree(const struct fault_spec *spec, struct errmsg *errmsg)
{
	bool on_command = spec->trigger == ON_COMMAND;

	if ((spec->given & SET_SEED) && !(spec->given & SET_PROBABILITY) &&
	    spec->kind != FAULT_CORRUPT)
		return errmsg_set(errmsg, "a seed needs a probability, such as 1%%");
	if ((spec->given & SET_STATE) && !(on_command && spec->opcode == QPRNIC_CMD_MODIFY_QP))
		return errmsg_set(errmsg, "a state needs opcode=modify-qp");
	if ((spec->given & SET_TYPE) && on_command)
		return errmsg_set(errmsg, "a type picks work requests, and not commands");
	if (spec->trigger == ON_RECEIVED && spec->kind == FAULT_FAIL_WR &&
	    spec->status != QPRNIC_WC_LOCAL_LENGTH && spec->status != QPRNIC_WC_LOCAL_OPERATION &&
	    spec->status != QPRNIC_WC_LOCAL_PROTECTION)
		return errmsg_set(
			errmsg,
			"a receive can fail with loc-len-err, loc-qp-op-err or loc-prot-err");
	return true;
}

bool fault_spec_parse(struct fault_spec *spec, struct words *words)
{
	unsigned int missing;
	char *word;

	join_units(words->rest);
	if (!parse_kind(spec, words))
		return false;
	while ((word = words_next(words)))
		if (!parse_setting(spec, words, word))
			return false;

	missing = kinds[spec->kind].needs & ~spec->given;
	if (missing)
		return errmsg_set(words->errmsg, "%s needs %s", kinds[spec->kind].name,
				  missing & SET_TIME ? "a time, such as 5ms" :
						       "a status, such as status=retry-exc-err");
	if ((spec->given & SET_NTH) && !(spec->given & (SET_COUNT | SET_PROBABILITY)))
		spec->count = 1;
	return settings_agree(spec, words->errmsg);
}

bool fault_spec_is_immediate(const struct fault_spec *spec)
{
	bool targets_qp = spec->kind == FAULT_QP_ERROR || spec->kind == FAULT_CQ_OVERRUN;

	return spec->trigger == ON_WORK_REQUEST && spec->kind != FAULT_FAIL_WR &&
	       !(spec->given & (targets_qp ? REQUEST & ~SET_QP : REQUEST));
}
