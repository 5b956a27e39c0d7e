// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The places in a program's code from which it calls verbs. qprnicctl finds their source lines. */
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "sanitizer.h"

enum {
	NAMED_CALLS = 6
};

struct site {
	void *calls[UNWOUND_CALLS];
	uint16_t number;
};

static int compare(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(((struct site *)0)->calls));
}

static const struct link_map *module_of(const void *code)
{
	struct link_map *module;
	Dl_info info;

	return code && dladdr1(code, &info, (void **)&module, RTLD_DL_LINKMAP) ? module : NULL;
}

static bool is_named(const struct link_map *module, const char *start)
{
	return module && strncmp(basename(module->l_name), start, strlen(start)) == 0;
}

static int first_of_the_program(const struct site *site)
{
	const struct link_map *ours = module_of(first_of_the_program);
	int call = 0;

	for (; call < UNWOUND_CALLS; call++) {
		const struct link_map *module = module_of(site->calls[call]);

		if (module != ours && !is_named(module, "libibverbs") &&
		    !is_named(module, "librdmacm"))
			break;
	}
	return call;
}

/* The file's size and time tell it from another of the same name. */
static int describe_file(char *text, size_t room, const struct link_map *module)
{
	char *path = realpath(*module->l_name ? module->l_name : "/proc/self/exe", NULL);
	struct stat status = {};
	int length;

	if (path)
		stat(path, &status);
	length = snprintf(text, room, " %jx.%jx %s", (uintmax_t)status.st_size,
			  (uintmax_t)status.st_mtime,
			  path ?: (*module->l_name ? module->l_name : program_invocation_name));
	free(path);
	return length;
}

/* Stops at the C library, which has only started the thread, or when a line does not fit. */
static void describe(const struct site *site, char *text, size_t room)
{
	int first = first_of_the_program(site);
	const struct link_map *previous = NULL;

	for (int call = first; call < UNWOUND_CALLS && call < first + NAMED_CALLS; call++) {
		const struct link_map *module = module_of(site->calls[call]);
		size_t length;

		if (!module || is_named(module, "libc.so"))
			return;
		/* A call returns to its next instruction, which may be of the next line. */
		length = snprintf(text, room, "%s%" PRIxPTR, previous ? "\n" : "",
				  (uintptr_t)site->calls[call] - 1 - module->l_addr);
		if (module != previous && length < room)
			length += describe_file(text + length, room - length, module);
		if (length >= room) {
			*text = '\0';
			return;
		}
		text += length;
		room -= length;
		previous = module;
	}
}

static bool look_up(struct qprnic_context *context, struct site *site)
{
	struct site **known;

	qprnic_records_lock();
	known = tfind(site, &context->sites, compare);
	if (known)
		site->number = (*known)->number;
	qprnic_records_unlock();
	return known;
}

static void remember(struct qprnic_context *context, const struct site *site)
{
	struct site *copy = malloc(sizeof(*copy)), **kept;

	if (!copy)
		return;
	*copy = *site;
	qprnic_records_lock();
	kept = tsearch(copy, &context->sites, compare);
	if (!kept || *kept != copy)
		free(copy);
	qprnic_records_unlock();
}

uint16_t qprnic_site(struct ibv_context *context)
{
	struct qprnic_note note = { .kind = QPRNIC_NOTE_SITE };
	int saved_errno = errno;
	struct site site = {};

	qprnic_unwind(site.calls);
	if (!look_up(to_context(context), &site)) {
		describe(&site, (char *)note.text, sizeof(note.text));
		if (qprnic_send_note(context, &note))
			site.number = le16toh(note.site);
		remember(to_context(context), &site);
	}
	errno = saved_errno;
	return site.number;
}

void qprnic_free_sites(struct ibv_context *context)
{
	tdestroy(to_context(context)->sites, free);
}
