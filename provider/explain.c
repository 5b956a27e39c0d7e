// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "explain.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	MAX_FACTS = 256,
	NAME_SIZE = 16,
	/* After this many times, a reason is logged only at each power of ten. */
	ALWAYS_LOGGED = 10,
};

/* NULL if QPRNIC_EXPLAIN is off. An absolute path names a file, and any other value stderr. */
static const char *destination(void)
{
	const char *asked = secure_getenv("QPRNIC_EXPLAIN");

	return asked && *asked && strcmp(asked, "0") != 0 ? asked : NULL;
}

bool qprnic_explains(void)
{
	return destination();
}

/* Limits the rate: a correct program may find its queue full millions of times. */
static bool is_logged(uint64_t times)
{
	uint64_t rest = times;

	while (rest % 10 == 0)
		rest /= 10;
	return times <= ALWAYS_LOGGED || rest == 1;
}

static void log_reason(const char *path, int error, enum qprnic_reason reason, const char *verb,
		       const char *facts, uint64_t times)
{
	int fd = *path == '/' ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
	char name[NAME_SIZE] = {}, repeats[sizeof(" (18446744073709551615 times)")] = "";
	char line[4 * MAX_FACTS];
	int length;

	prctl(PR_GET_NAME, name);
	for (char *letter = name; *letter; letter++)
		*letter = isascii(*letter) && isprint(*letter) ? *letter : '?';
	if (times > ALWAYS_LOGGED)
		snprintf(repeats, sizeof(repeats), " (%" PRIu64 " times)", times);
	length = snprintf(line, sizeof(line),
			  "qprnic: (%s, pid %d): %s failed: %s%s; %s: %s; cure: %s\n", name,
			  getpid(), verb, strerrorname_np(error) ?: "an unknown error", repeats,
			  qprnic_reason_name(reason), facts, qprnic_reason_cure(reason));
	/* One write, so that threads and /dev/kmsg keep the line whole. */
	if (fd < 0 || write(fd, line, length) < 0)
		fputs(line, stderr);
	if (fd >= 0)
		close(fd);
}

int qprnic_refuse_from(int error, enum qprnic_reason reason, const char *verb, const char *format,
		       va_list arguments)
{
	static _Atomic uint64_t counts[QPRNIC_REASON_LIMIT];
	uint64_t times = ++counts[reason];
	const char *path = is_logged(times) ? destination() : NULL;
	int saved_errno = errno;
	char facts[MAX_FACTS];

	if (!path)
		return error;
	vsnprintf(facts, sizeof(facts), format, arguments);
	log_reason(path, error, reason, verb, facts, times);
	errno = saved_errno;
	return error;
}

int qprnic_refuse(int error, enum qprnic_reason reason, const char *verb, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	qprnic_refuse_from(error, reason, verb, format, arguments);
	va_end(arguments);
	return error;
}

int qprnic_refuse_dead(int error, const char *verb)
{
	return qprnic_refuse(error, QPRNIC_REASON_CARD_FAILED, verb,
			     "the card has stopped, or was taken from this process");
}

int qprnic_refuse_port(int error, const char *verb, const char *prefix, unsigned int port)
{
	return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
			     "%sport_num is %u, and the card has only port 1", prefix, port);
}

int qprnic_explain_error(int error, const char *verb)
{
	if (!error)
		return 0;
	if (error == EIO)
		return qprnic_refuse_dead(error, verb);
	return qprnic_refuse(error, QPRNIC_REASON_KERNEL_REFUSED, verb,
			     "the RDMA core, the driver or the card refused it");
}

static int explain_handles(int error, const char *verb)
{
	if (error == ENOENT)
		return qprnic_refuse(error, QPRNIC_REASON_WRONG_CONTEXT, verb,
				     "it names an object that its context does not have any more");
	return qprnic_explain_error(error, verb);
}

int qprnic_explain_create(int error, const char *verb)
{
	if (error == EAGAIN)
		return qprnic_refuse(error, QPRNIC_REASON_OVER_LIMIT, verb,
				     "the process's cgroup has reached hca_object in rdma.max");
	return explain_handles(error, verb);
}

int qprnic_explain_destroy(int error, const char *verb, const char *users)
{
	if (error == EBUSY)
		return qprnic_refuse(error, QPRNIC_REASON_IN_USE, verb, "%s", users);
	return explain_handles(error, verb);
}

int qprnic_explain_import(int error, const char *verb, const char *name, uint32_t handle)
{
	if (error == ENOENT || error == EINVAL)
		return qprnic_refuse(error, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
				     "%s is %u, and the context has no such object", name, handle);
	return qprnic_explain_error(error, verb);
}

int qprnic_check_context(const char *verb, const char *name, const struct ibv_context *its,
			 const struct ibv_context *ours)
{
	if (its == ours)
		return 0;
	return qprnic_refuse(EINVAL, QPRNIC_REASON_WRONG_CONTEXT, verb,
			     "%s belongs to another ibv_context, of the device %s", name,
			     its->device->name);
}

int qprnic_refuse_limit(const char *verb, const char *name, unsigned long long value,
			unsigned long long min, unsigned long long max)
{
	return qprnic_refuse(EINVAL, QPRNIC_REASON_OVER_LIMIT, verb, QPRNIC_LIMIT_FACTS, name,
			     value, min, max);
}

int qprnic_refuse_comp_mask(const char *verb, uint32_t comp_mask)
{
	return qprnic_refuse(EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
			     "comp_mask is %#x, and must be 0", comp_mask);
}
