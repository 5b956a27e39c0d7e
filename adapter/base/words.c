// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/words.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool errmsg_set(struct errmsg *errmsg, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(errmsg->text, sizeof(errmsg->text), format, arguments);
	va_end(arguments);
	return false;
}

/* A comma between two digits may be part of a number, and is left to be refused as one. */
static bool separates_words(const char *comma)
{
	char next = comma[1 + strspn(comma + 1, BLANKS)];

	if (strchr(BLANKS "=,", comma[-1]) || !next || next == ',')
		return false;
	return !isdigit((unsigned char)comma[-1]) || !isdigit((unsigned char)comma[1]);
}

struct words words_of(char *line, struct errmsg *errmsg)
{
	for (char *at = line; *at; at++)
		if (*at == ',' && at > line && separates_words(at))
			*at = ' ';
	return (struct words){ line, errmsg };
}

char *words_next(struct words *words)
{
	return strtok_r(words->rest, BLANKS, &words->rest);
}

bool words_expect_end(struct words *words)
{
	const char *word = words_next(words);

	return !word || errmsg_set(words->errmsg, "unexpected word '%.40s'", word);
}

bool words_setting(struct words *words, char *word, const char **key, char **value)
{
	*value = word + strspn(word, "-");
	*key = strsep(value, "=");
	if (!*value)
		*value = words_next(words);
	if (*value && **value)
		return true;
	return errmsg_set(words->errmsg, "'%.40s' needs a value, as in %.40s=VALUE", *key, *key);
}

bool same_name(const char *typed, const char *name)
{
	for (; *typed && *name; typed++, name++)
		if ((*typed == '_' ? '-' : tolower((unsigned char)*typed)) != (unsigned char)*name)
			return false;
	return *typed == *name;
}

bool read_name(struct errmsg *errmsg, const char *what, const char *text, const struct named *table,
	       uint32_t *value)
{
	for (const struct named *entry = table; entry->name; entry++) {
		if (same_name(text, entry->name)) {
			*value = entry->value;
			return true;
		}
	}
	errmsg_set(errmsg, "there is no %s '%.40s'; use one of", what, text);
	for (const struct named *entry = table; entry->name; entry++) {
		size_t used = strlen(errmsg->text);

		snprintf(errmsg->text + used, sizeof(errmsg->text) - used, "%s %s",
			 entry == table ? "" : ",", entry->name);
	}
	return false;
}

bool read_setting(struct errmsg *errmsg, const char *key, const struct named *table,
		  uint32_t *given, uint32_t *setting)
{
	if (!read_name(errmsg, "setting", key, table, setting))
		return false;
	if (*given & *setting)
		return errmsg_set(errmsg, "%s is given twice", key);
	*given |= *setting;
	return true;
}

bool read_number(struct errmsg *errmsg, const char *what, const char *text, uint64_t least,
		 uint64_t most, uint64_t *value)
{
	char *end;

	if (text[0] == '0' && isdigit((unsigned char)text[1]))
		return errmsg_set(
			errmsg, "%s '%.40s' is ambiguous; drop the leading zeros, or start with 0x",
			what, text);
	errno = 0;
	*value = strtoull(text, &end, 0);
	if (isdigit((unsigned char)text[0]) && !*end && !errno && *value >= least && *value <= most)
		return true;
	return errmsg_set(errmsg,
			  "%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%.40s'",
			  what, least, most, text);
}

bool read_switch(struct errmsg *errmsg, const char *what, const char *text, bool *on)
{
	static const struct named states[] = { { "on", true }, { "off", false }, {} };
	uint32_t state;

	if (!read_name(errmsg, what, text, states, &state))
		return errmsg_set(errmsg, "%s must be on or off, not '%s'", what, text);
	*on = state;
	return true;
}
