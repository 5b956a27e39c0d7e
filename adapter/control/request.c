// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/request.h"

#include <ctype.h>
#include <string.h>

#include "observers/trace_format.h"

enum number_setting {
	COUNT = 1 << 0,
	SNAPLEN = 1 << 1,
	QP = 1 << 2,
	AFTER = 1 << 3,
	EVENTS = 1 << 4,
};

static bool parse_number(struct request *request, struct words *words, char *word,
			 const struct named *settings, uint32_t *given)
{
	struct errmsg *errmsg = words->errmsg;
	uint32_t setting;
	const char *key;
	char *value;

	if (!words_setting(words, word, &key, &value) ||
	    !read_setting(errmsg, key, settings, given, &setting))
		return false;
	if (setting == COUNT)
		return read_number(errmsg, "count", value, 1, INT64_MAX, &request->capture.count);
	if (setting == SNAPLEN)
		return read_number(errmsg, "snaplen", value, 1, MAX_SNAPLEN,
				   &request->capture.snaplen);
	if (setting == EVENTS)
		return read_number(errmsg, "events", value, 1, MAX_TRACE_EVENTS,
				   &request->trace_events);
	if (setting == QP)
		return read_number(errmsg, "qp", value, 1, QPRNIC_MAX_QPS - 1,
				   &request->selection.qpn);
	return read_number(errmsg, "after", value, 0, INT64_MAX, &request->selection.after);
}

static bool parse_capture(struct request *request, struct words *words)
{
	static const struct named settings[] = { { "count", COUNT }, { "snaplen", SNAPLEN }, {} };
	uint32_t given = 0;
	char *word;

	request->capture = (struct capture_limits){ UINT64_MAX, MAX_SNAPLEN };
	request->port = words_next(words);
	if (!request->port)
		return errmsg_set(words->errmsg, "capture needs a port; 'list' shows them");
	while ((word = words_next(words)))
		if (!parse_number(request, words, word, settings, &given))
			return false;
	return true;
}

static bool parse_trace(struct request *request, struct words *words)
{
	static const struct named settings[] = { { "events", EVENTS }, {} };
	uint32_t given = 0;
	char *word;

	request->trace_events = DEFAULT_TRACE_EVENTS;
	while ((word = words_next(words)))
		if (!parse_number(request, words, word, settings, &given))
			return false;
	return true;
}

static bool parse_fault(struct request *request, struct words *words)
{
	static const struct named verbs[] = {
		{ "add", REQUEST_FAULT_ADD },
		{ "list", REQUEST_FAULT_LIST },
		{ "clear", REQUEST_FAULT_CLEAR },
		{ "events", REQUEST_FAULT_EVENTS },
		{},
	};
	const char *word = words_next(words);
	uint32_t verb;

	if (!read_name(words->errmsg, "fault command", word ? word : "list", verbs, &verb))
		return false;
	request->verb = verb;
	request->port = words_next(words);
	if (verb == REQUEST_FAULT_ADD && !*words->rest)
		return errmsg_set(words->errmsg,
				  "give a port and a fault, as in: fault add 1 drop 1%%");
	if (verb == REQUEST_FAULT_ADD)
		return fault_spec_parse(&request->fault, words);
	word = verb == REQUEST_FAULT_CLEAR ? words_next(words) : NULL;
	if (word && !read_number(words->errmsg, "the id", word, 1, INT64_MAX, &request->fault_id))
		return false;
	return words_expect_end(words);
}

/* A port may be named "qp", which is the setting only if a number follows. */
static bool is_selector(const char *word, const char *rest)
{
	return *word == '-' || strchr(word, '=') ||
	       (same_name(word, "qp") && isdigit((unsigned char)rest[strspn(rest, BLANKS)]));
}

static bool parse_selection(struct request *request, struct words *words)
{
	static const struct named selectors[] = { { "after", AFTER }, { "qp", QP }, {} };
	/* "qps" takes no "after", since QPs have no order in time. */
	const struct named *settings = selectors + (request->verb == REQUEST_QPS);
	uint32_t given = 0;
	char *word;

	while ((word = words_next(words))) {
		bool is_setting = is_selector(word, words->rest);

		if (!is_setting && request->port)
			return errmsg_set(words->errmsg, "unexpected word '%.40s'", word);
		if (!is_setting)
			request->port = word;
		else if (!parse_number(request, words, word, settings, &given))
			return false;
	}
	return true;
}

static bool parse_expectation(struct expectation *expectation, struct words *words)
{
	const char *word;

	while ((word = words_next(words))) {
		enum qprnic_reason reason = QPRNIC_REASON_LIMIT - 1;

		while (reason && !same_name(word, qprnic_reason_name(reason) ?: " "))
			reason--;
		if (reason)
			expectation->adds[reason] = true;
		else if (same_name(word, "none"))
			*expectation = (struct expectation){ .forgets = true };
		else
			return errmsg_set(words->errmsg,
					  "there is no reason '%.40s'; give names such as "
					  "buffer-changed, or none",
					  word);
	}
	return true;
}

static bool parse_link(struct request *request, struct words *words)
{
	static const struct named verbs[] = {
		{ "set", REQUEST_LINK_SET },
		{ "show", REQUEST_LINK_SHOW },
		{ "clear", REQUEST_LINK_CLEAR },
		{},
	};
	const char *word = words_next(words);
	uint32_t verb;

	if (!read_name(words->errmsg, "link command", word ? word : "show", verbs, &verb))
		return false;
	request->verb = verb;
	request->port = words_next(words);
	if (verb != REQUEST_LINK_SET)
		return words_expect_end(words);
	if (!request->port || strchr(request->port, '=') ||
	    !words->rest[strspn(words->rest, BLANKS)])
		return errmsg_set(words->errmsg,
				  "give a port and settings, as in: link set 1 rate=1gbit");
	return link_change_parse(&request->link, words);
}

static bool parse_words(struct request *request, struct words *words)
{
	static const struct named verbs[] = {
		{ "list", REQUEST_LIST },
		{ "stats", REQUEST_STATS },
		/* qprnicctl's own, but whoever misspells a command should be told of it. */
		{ "top", REQUEST_STATS },
		{ "metrics", REQUEST_METRICS },
		{ "capture", REQUEST_CAPTURE },
		{ "trace", REQUEST_TRACE },
		{ "fault", REQUEST_FAULT_LIST },
		{ "why", REQUEST_WHY },
		{ "qps", REQUEST_QPS },
		{ "objects", REQUEST_OBJECTS },
		{ "expect", REQUEST_EXPECT },
		{ "link", REQUEST_LINK_SHOW },
		{},
	};
	const char *word = words_next(words);
	uint32_t verb;

	if (!read_name(words->errmsg, "command", word ? word : "", verbs, &verb))
		return false;
	request->verb = verb;
	if (verb == REQUEST_CAPTURE)
		return parse_capture(request, words);
	if (verb == REQUEST_TRACE)
		return parse_trace(request, words);
	if (verb == REQUEST_FAULT_LIST)
		return parse_fault(request, words);
	if (verb == REQUEST_WHY || verb == REQUEST_QPS)
		return parse_selection(request, words);
	if (verb == REQUEST_EXPECT)
		return parse_expectation(&request->expectation, words);
	if (verb == REQUEST_LINK_SHOW)
		return parse_link(request, words);
	request->port = words_next(words);
	return words_expect_end(words);
}

bool request_parse(struct request *request, const char *bytes, size_t length, struct errmsg *errmsg)
{
	struct words words;

	*request = (struct request){};
	if (length >= MAX_REQUEST)
		return errmsg_set(errmsg, "a request has at most %d bytes", MAX_REQUEST - 1);
	if (memchr(bytes, '\0', length))
		return errmsg_set(errmsg, "a request is text, and this one holds a zero byte");
	memcpy(request->line, bytes, length);
	words = words_of(request->line, errmsg);
	return parse_words(request, &words);
}
