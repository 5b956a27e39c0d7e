// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * File handles that need no privilege, for virtiofsd, into which the lab preloads this library.
 *
 * virtiofsd holds a descriptor for each file that its guest remembers, and so runs out of them in
 * a large tree. It can hold a file handle instead, but Linux lets only the host's root open one,
 * and only on some file systems. A handle of this library stands for the folder and the name under
 * which the file was last seen, which it learns by watching virtiofsd's lookups and renames.
 *
 * A descriptor also follows a file that the host moves, so files get no handle while descriptors
 * are plentiful. A handle that leads nowhere gives ESTALE, on which the guest looks its path up
 * again.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef AT_HANDLE_FID
#define AT_HANDLE_FID 0x200
#endif

/* Moves on the host can leave folders recorded as each other's parents. */
#define MOST_ANCESTORS 2048
/* Remembered files may take one descriptor in this many. The rest are for open files. */
#define DESCRIPTOR_SHARE 8
#define PATH_ONLY (O_PATH | O_NOFOLLOW | O_CLOEXEC)

/* The contents of a handle. */
struct identity {
	struct {
		uint64_t mount, device, inode;
	} key;
	/* Tells a file from an earlier one that had its inode number. */
	uint64_t generation;
};

struct node {
	struct identity identity;
	struct node *parent;
	char *name;
	/* A file never loses its handle, or virtiofsd would take it for another file. */
	bool has_handle;
};

/* Guards the nodes and highest_descriptor. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Every folder that was looked up, and every other file that may have a handle. */
static void *nodes;
static struct node *root;
static int highest_descriptor;
/* /proc/self/fd, which has no path once virtiofsd is in its sandbox. */
static int own_descriptors = -1;
static struct rlimit limit;

/* virtiofsd raises its limit and forks, and its sandbox then forbids both of these. */
static void inspect_process(void)
{
	getrlimit(RLIMIT_NOFILE, &limit);
	if (own_descriptors >= 0)
		close(own_descriptors);
	own_descriptors = open("/proc/self/fd", O_PATH | O_CLOEXEC);
}

__attribute__((constructor)) static void start(void)
{
	inspect_process();
	pthread_atfork(NULL, NULL, inspect_process);
}

/* Other libraries' constructors make system calls before start() runs. */
static long real_syscall(long number, const long arguments[6])
{
	static long (*_Atomic real)(long, ...);

	if (!real)
		real = dlsym(RTLD_NEXT, "syscall");
	return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
		    arguments[5]);
}

/* From the kernel's own handle, which anyone may ask for, where the file system has one. */
static uint64_t generation_of(int descriptor, mode_t mode)
{
	union {
		struct file_handle handle;
		char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
	} kernels = { .handle.handle_bytes = MAX_HANDLE_SZ };
	int mount;
	long arguments[6] = { descriptor, (long)"", (long)&kernels, (long)&mount,
			      AT_EMPTY_PATH | AT_HANDLE_FID };
	long failed = real_syscall(SYS_name_to_handle_at, arguments);
	uint64_t generation = mode & S_IFMT;

	if (failed && errno == EINVAL) {
		arguments[4] = AT_EMPTY_PATH;
		failed = real_syscall(SYS_name_to_handle_at, arguments);
	}
	for (unsigned int i = 0; !failed && i < kernels.handle.handle_bytes; i++)
		generation = generation * 257 + kernels.handle.f_handle[i];
	return generation;
}

/* The file's mode, or 0 if it cannot be identified. */
static mode_t identify(int descriptor, struct identity *identity)
{
	struct statx status;

	if (statx(descriptor, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_MNT_ID, &status) ||
	    !(status.stx_mask & STATX_MNT_ID))
		return 0;
	identity->key.mount = status.stx_mnt_id;
	identity->key.device = (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor;
	identity->key.inode = status.stx_ino;
	identity->generation = generation_of(descriptor, status.stx_mode);
	return status.stx_mode;
}

static bool is_file(int descriptor, const struct identity *wanted)
{
	struct identity found;

	return identify(descriptor, &found) && !memcmp(&found, wanted, sizeof(found));
}

static int compare_keys(const void *left, const void *right)
{
	const struct identity *a = left, *b = right;

	return memcmp(&a->key, &b->key, sizeof(a->key));
}

static struct node *find_node(const struct identity *identity)
{
	struct node **found = (struct node **)tfind(identity, &nodes, compare_keys);

	return found ? *found : NULL;
}

static struct node *node_of(int descriptor)
{
	struct identity identity;

	return identify(descriptor, &identity) ? find_node(&identity) : NULL;
}

static struct node *add_node(const struct identity *identity)
{
	struct node *node = calloc(1, sizeof(*node));

	if (!node)
		return NULL;
	node->identity = *identity;
	if (tsearch(node, &nodes, compare_keys))
		return node;
	free(node);
	return NULL;
}

/* Linux gives the lowest number that is free, so a high one shows that many are in use. */
static bool is_scarce(int descriptor)
{
	return (rlim_t)descriptor >= limit.rlim_cur / DESCRIPTOR_SHARE;
}

static void note_descriptor(int descriptor)
{
	if (descriptor > highest_descriptor)
		highest_descriptor = descriptor;
}

/* If memory runs out here, the file gets no handle and virtiofsd keeps its descriptor. */
static void note_place(int folder, const char *name, int descriptor)
{
	struct identity identity;
	mode_t mode = identify(descriptor, &identity);
	struct node *node, *parent;
	char *copy;

	note_descriptor(descriptor);
	if (!mode || !strcmp(name, ".") || !strcmp(name, ".."))
		return;
	node = find_node(&identity);
	if (!node && !S_ISDIR(mode) && !is_scarce(descriptor))
		return;
	parent = node_of(folder);
	if (!parent || !(copy = strdup(name)))
		return;
	if (!node && !(node = add_node(&identity))) {
		free(copy);
		return;
	}
	free(node->name);
	node->name = copy;
	node->parent = parent;
	node->identity = identity;
}

static void note_name(int folder, const char *name)
{
	int descriptor = openat(folder, name, PATH_ONLY);

	if (descriptor >= 0) {
		note_place(folder, name, descriptor);
		close(descriptor);
	}
}

/* virtiofsd looks files up with openat2 and renames them with renameat2, both by this function. */
long syscall(long sysno, ...)
{
	long arguments[6], result;
	va_list list;

	va_start(list, sysno);
	for (int i = 0; i < 6; i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	result = real_syscall(sysno, arguments);
	if (result < 0 || (sysno != SYS_openat2 && sysno != SYS_renameat2))
		return result;

	pthread_mutex_lock(&lock);
	if (sysno == SYS_openat2) {
		note_place(arguments[0], (const char *)arguments[1], result);
	} else {
		note_name(arguments[2], (const char *)arguments[3]);
		if (arguments[4] & RENAME_EXCHANGE)
			note_name(arguments[0], (const char *)arguments[1]);
	}
	pthread_mutex_unlock(&lock);
	return result;
}

/* virtiofsd names each file by a descriptor alone, and asks for its root's handle first. */
int name_to_handle_at(int dfd, const char *name, struct file_handle *handle, int *mnt_id, int flags)
{
	struct identity identity;
	struct node *node = NULL;
	bool has_handle;

	pthread_mutex_lock(&lock);
	if (!*name && flags == AT_EMPTY_PATH && identify(dfd, &identity)) {
		if (!root)
			root = add_node(&identity);
		node = find_node(&identity);
	}
	has_handle = node && (node->has_handle || node == root || is_scarce(dfd));
	if (has_handle) {
		node->has_handle = true;
		handle->handle_type = 0;
		handle->handle_bytes = sizeof(identity);
		memcpy(handle->f_handle, &identity, sizeof(identity));
		/* So that open_by_handle_at() is given the root, whichever mount the file is on. */
		*mnt_id = root->identity.key.mount;
	}
	pthread_mutex_unlock(&lock);
	errno = EOPNOTSUPP;
	return has_handle ? 0 : -1;
}

/* Whatever has the node's path now. It follows no link, and so stays beneath the root. */
static int open_place(int top, const struct node *node, int depth)
{
	int folder, descriptor, error;

	if (node == root)
		return fcntl(top, F_DUPFD_CLOEXEC, 0);
	if (!node || depth > MOST_ANCESTORS) {
		errno = ENOENT;
		return -1;
	}
	folder = open_place(top, node->parent, depth + 1);
	if (folder < 0)
		return -1;
	descriptor = openat(folder, node->name, PATH_ONLY);
	error = errno;
	close(folder);
	errno = error;
	return descriptor;
}

static int reopen(int descriptor, int flags)
{
	char number[16];

	snprintf(number, sizeof(number), "%d", descriptor);
	return openat(own_descriptors, number, flags & ~O_NOFOLLOW);
}

/* A file that has lost its name lives on while the guest has it open. */
static int reopen_nameless(const struct identity *identity, int flags)
{
	for (int descriptor = highest_descriptor; descriptor >= 0; descriptor--)
		if (is_file(descriptor, identity))
			return reopen(descriptor, flags);
	errno = ESTALE;
	return -1;
}

static int open_file(int top, const struct identity *identity, int flags)
{
	int place = open_place(top, find_node(identity), 0);
	int descriptor, error;

	if (place < 0)
		return errno == ENOENT || errno == ENOTDIR ? reopen_nameless(identity, flags) : -1;
	/* Before it is opened, since O_TRUNC would harm a file that has taken its name. */
	if (!is_file(place, identity))
		descriptor = reopen_nameless(identity, flags);
	else if (flags & O_PATH)
		return place;
	else
		descriptor = reopen(place, flags);
	error = errno;
	close(place);
	errno = error;
	return descriptor;
}

int open_by_handle_at(int mountdirfd, struct file_handle *handle, int flags)
{
	struct identity identity;
	int descriptor;

	memcpy(&identity, handle->f_handle, sizeof(identity));
	pthread_mutex_lock(&lock);
	descriptor = open_file(mountdirfd, &identity, flags);
	note_descriptor(descriptor);
	pthread_mutex_unlock(&lock);
	return descriptor;
}
