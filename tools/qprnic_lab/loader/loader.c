// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * A libibverbs of any release opens this library as if it were a provider, under the name
 * STORE/libqprnic-rdmavN.so. It loads the real provider for that libibverbs, and asks the lab for
 * one if there is none yet. provider_store.py describes the store, and remote/providers.py answers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "uapi/qprnic-abi.h"

#define MAX_COPIES 16
#define MAX_TEXT 4096
/* The lab may have to fetch rdma-core's source first. */
#define ANSWER_SECONDS 900

/* Only glibc has it. */
extern const char *gnu_get_libc_version(void) __attribute__((weak));

struct loader {
	char store[PATH_MAX]; /* with a slash at its end */
	const char *file;     /* libqprnic-rdmavN.so */
};

struct copies {
	const char *paths[MAX_COPIES];
	int count;
};

static const char *name_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* Returns NULL once the provider has registered itself, or else why not. A missing file is "". */
static const char *load(const char *path)
{
	const int *abi;
	void *provider;

	if (access(path, F_OK))
		return "";
	provider = dlopen(path, RTLD_NOW);
	if (!provider)
		return dlerror();
	abi = dlsym(provider, "qprnic_registered_abi");
	return abi && *abi == QPRNIC_ABI_VERSION ? NULL : "it was built for another release";
}

/* libibverbs may open the same file later, which then does nothing. */
static const char *load_installed(const struct loader *loader, const char *libibverbs)
{
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), "%.*slibibverbs/%s",
			      (int)(name_of(libibverbs) - libibverbs), libibverbs, loader->file);

	return length < PATH_MAX ? load(path) : "";
}

static const char *load_stored(const struct loader *loader, const char *libibverbs)
{
	char path[PATH_MAX];
	int length = snprintf(path, sizeof(path), "%s%s/%s", loader->store, name_of(libibverbs),
			      loader->file);

	/* The store's providers are linked with glibc. */
	return length < PATH_MAX && gnu_get_libc_version ? load(path) : "";
}

static int connect_to_lab(const struct loader *loader)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t room = sizeof(address.sun_path);
	int lab;

	if ((size_t)snprintf(address.sun_path, room, "%ssocket", loader->store) >= room)
		return -1;
	lab = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	while (lab >= 0 && connect(lab, (struct sockaddr *)&address, sizeof(address))) {
		if (errno != EINTR) {
			close(lab);
			return -1;
		}
	}
	return lab;
}

/* Reads until the lab hangs up. */
static bool receive(int lab, char answer[MAX_TEXT])
{
	struct pollfd readable = { .fd = lab, .events = POLLIN };
	time_t deadline = time(NULL) + ANSWER_SECONDS;
	size_t length = 0;

	while (time(NULL) < deadline) {
		ssize_t got;

		if (poll(&readable, 1, 1000) <= 0)
			continue;
		got = read(lab, answer + length, MAX_TEXT - 1 - length);
		if (got <= 0) {
			answer[length] = '\0';
			return true;
		}
		length += got;
	}
	return false;
}

/* The answer is empty if the provider is now in the store. Returns false if no lab answers. */
static bool ask(const struct loader *loader, const char *libibverbs, const char *failure,
		char answer[MAX_TEXT])
{
	char request[PATH_MAX + MAX_TEXT];
	int length = snprintf(request, sizeof(request), "%.4095s%c%.32s%c%.2048s", libibverbs, '\0',
			      gnu_get_libc_version ? gnu_get_libc_version() : "", '\0', failure);
	int lab = connect_to_lab(loader);
	bool answered;

	if (lab < 0)
		return false;
	answered = send(lab, request, length + 1, MSG_NOSIGNAL) > length && receive(lab, answer);
	close(lab);
	return answered;
}

static void serve(const struct loader *loader, const char *libibverbs)
{
	char answer[MAX_TEXT];
	const char *failure;

	if (!load_installed(loader, libibverbs))
		return;
	/* The first request is for the provider. A second one tells the lab that it did not load. */
	for (int requests = 0; (failure = load_stored(loader, libibverbs)); requests++) {
		/* libibverbs also looks for providers when it has only found other devices. */
		if (access("/sys/bus/pci/drivers/qprnic", F_OK))
			return;
		if (requests && !*failure)
			failure = "the store has no file with its private ABI number";
		if (requests == 2 || !ask(loader, libibverbs, failure, answer)) {
			fprintf(stderr,
				"qprnic: %s has no provider for the card%s%s\n"
				"  cure: run `qprnic-lab provider --for PATH` on the prefix, root or image that holds it\n",
				libibverbs, *failure ? ": " : "", failure);
			return;
		}
		if (*answer) {
			fprintf(stderr, "qprnic: %s\n", answer);
			return;
		}
	}
}

/* A Python wheel may bring a copy with a name such as libibverbs-1a2b3c4d.so.1.14.56.1. */
static int collect(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *data)
{
	const char *name = name_of(object->dlpi_name ?: "");
	struct copies *copies = data;

	if (!strncmp(name, "libibverbs.so", 13) || !strncmp(name, "libibverbs-", 11))
		copies->paths[copies->count++] = object->dlpi_name;
	return copies->count == MAX_COPIES;
}

/* Whether this copy has the private ABI whose number is in the loader's file name. */
static bool may_have_opened(const struct loader *loader, const char *libibverbs)
{
	const char *number = loader->file + strcspn(loader->file, "0123456789");
	void *library = dlopen(libibverbs, RTLD_LAZY | RTLD_NOLOAD);
	char symbol[64];
	bool found;

	if (!library)
		return false;
	snprintf(symbol, sizeof(symbol), "verbs_register_driver_%.*s", (int)strcspn(number, "."),
		 number);
	found = dlsym(library, symbol);
	dlclose(library);
	return found;
}

static __attribute__((constructor)) void load_providers(void)
{
	struct copies copies = {};
	struct loader loader;
	char real[PATH_MAX];
	Dl_info self;

	if (!dladdr(load_providers, &self))
		return;
	loader.file = name_of(self.dli_fname);
	snprintf(loader.store, sizeof(loader.store), "%.*s", (int)(loader.file - self.dli_fname),
		 self.dli_fname);
	dl_iterate_phdr(collect, &copies);
	for (int i = 0; i < copies.count; i++) {
		if (copies.count == 1 || may_have_opened(&loader, copies.paths[i]))
			serve(&loader, realpath(copies.paths[i], real) ?: copies.paths[i]);
	}
}
