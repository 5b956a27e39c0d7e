// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Usage: qprnic-agent [--from-now] <>CHANNEL, in /run/qprnic
 *
 * A node's agent: it runs the lab's commands, any number at once, and relays their streams, the
 * connections to its sockets, and the kernel's log. --from-now leaves out the log's past.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "command.h"

enum {
	LONGEST_RECORD = 8192
};

enum own_watch {
	CONTROL,
	LAB,
	PROVIDERS,
	LISTENERS,
	KERNEL_LOG = LISTENERS,
	CHANNEL,
	OWN_WATCHES
};

static const char *const socket_names[LISTENERS] = { "control", "lab", "providers/socket" };
static struct pollfd own[OWN_WATCHES];
static int taint;

static int open_to_read(const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		err(EXIT_FAILURE, "cannot open %s", path);
	return fd;
}

/* The helpers work for every user. */
static int listen_at(const char *name)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	strlcpy(address.sun_path, name, sizeof(address.sun_path));
	if (fd < 0 || bind(fd, &address, sizeof(address)) || chmod(name, 0666) ||
	    listen(fd, SOMAXCONN))
		err(EXIT_FAILURE, "cannot listen at %s", name);
	return fd;
}

static void accept_from(enum own_watch listener)
{
	int fd = accept4(own[listener].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0)
		commands_add_connection(fd, socket_names[listener]);
}

/* Sends a batch of records, and returns whether there may be more. */
static bool relay_kernel_log(void)
{
	static char records[MAX_PAYLOAD];
	bool has_more = true;
	size_t length = 0;

	while (has_more && length + LONGEST_RECORD <= sizeof(records)) {
		ssize_t got = read(own[KERNEL_LOG].fd, records + length, LONGEST_RECORD);

		if (got > 0)
			length += got;
		else if (got < 0 && errno == EPIPE)
			frame_send(FRAME_KERNEL_LOG, 0, "", 0);
		else
			has_more = false;
	}
	if (length)
		frame_send(FRAME_KERNEL_LOG, 0, records, length);
	return has_more;
}

/* The taint flags are read first, so that the log then has the warning for each that is set. */
static void sync_kernel_log(uint32_t number)
{
	char flags[32];
	ssize_t length = pread(taint, flags, sizeof(flags), 0);

	if (length < 0)
		err(EXIT_FAILURE, "cannot read the taint flags");
	while (relay_kernel_log())
		;
	frame_send(FRAME_EXIT, number, flags, length);
}

static void take_frame(void)
{
	struct frame *frame = frame_receive();

	if (frame->kind != FRAME_SYNC) {
		commands_take(frame);
		return;
	}
	sync_kernel_log(frame->number);
	free(frame);
}

static void serve_once(void)
{
	size_t count = OWN_WATCHES + commands_watch_count();
	struct pollfd *watches = calloc(count, sizeof(*watches));

	if (!watches)
		err(EXIT_FAILURE, "cannot wait");
	memcpy(watches, own, sizeof(own));
	commands_watch(watches + OWN_WATCHES);
	if (poll(watches, count, -1) < 0)
		err(EXIT_FAILURE, "cannot wait");
	if (watches[KERNEL_LOG].revents)
		relay_kernel_log();
	commands_serve(watches + OWN_WATCHES);
	for (enum own_watch listener = 0; listener < LISTENERS; listener++)
		if (watches[listener].revents)
			accept_from(listener);
	if (watches[CHANNEL].revents)
		take_frame();
	free(watches);
}

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	for (enum own_watch watch = 0; watch < OWN_WATCHES; watch++)
		own[watch].events = POLLIN;
	own[CONTROL].fd = listen_at(socket_names[CONTROL]);
	own[LAB].fd = listen_at(socket_names[LAB]);
	own[PROVIDERS].fd = access("providers", F_OK) ? -1 : listen_at(socket_names[PROVIDERS]);
	own[KERNEL_LOG].fd = open_to_read("/dev/kmsg");
	own[CHANNEL].fd = STDIN_FILENO;
	taint = open_to_read("/proc/sys/kernel/tainted");
	if (argc > 1 && !strcmp(argv[1], "--from-now"))
		lseek(own[KERNEL_LOG].fd, 0, SEEK_END);

	frame_send(FRAME_READY, 0, "", 0);
	for (;;)
		serve_once();
}
