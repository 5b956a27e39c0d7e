// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Watches the processes of one run of a sweep, in one node. sweep/watcher.py is its client.
 *
 *   qprnic-watch join COMMAND...   has itself watched, and then becomes COMMAND
 *   qprnic-watch strict            watches; a fault is a crash even if the program has a handler
 *   qprnic-watch lenient           watches; a program may handle its faults
 *
 * The watcher takes one letter on its input for each request: "s" for a sample, and "r" to release
 * the processes. At the end of its input it kills them all. It prints these lines:
 *
 *   ready
 *   crash PID TID SIGNAL NAME
 *   handled                        a program has handled a fault, which is said only once
 *   ended PID                      a process that uses RDMA has ended
 *   process PID RDMA STATE ACCEPTS CPU_NANOSECONDS NAME
 *   share FRACTION                 the last line of a sample
 *   released
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "watch.h"

enum {
	CANNOT_RUN = 126,
	NOT_FOUND = 127,
};

/* An abstract name belongs to the network namespace, so each node has its own. */
static const struct sockaddr_un address = { AF_UNIX, "\0qprnic-watch" };

static int join(char **command)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int error = 0;

	if (fd < 0)
		err(CANNOT_RUN, "cannot reach the sweep's watcher");
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) ||
	    read(fd, &error, sizeof(error)) != sizeof(error))
		errx(CANNOT_RUN, "this case of the sweep is over");
	if (error)
		errx(CANNOT_RUN, "cannot trace the command: %s", strerror(error));
	execvp(command[0], command);
	err(errno == ENOENT ? NOT_FOUND : CANNOT_RUN, "%s", command[0]);
}

static void admit(int listener)
{
	int fd = accept(listener, NULL, NULL);
	struct ucred peer;
	socklen_t size = sizeof(peer);
	int error = 0;

	if (fd < 0)
		return;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || !tracer_attach(peer.pid))
		error = errno;
	send(fd, &error, sizeof(error), MSG_NOSIGNAL);
	close(fd);
}

static int open_listener(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd >= 0 && !bind(fd, (const struct sockaddr *)&address, sizeof(address)) &&
	    !listen(fd, SOMAXCONN))
		return fd;
	if (errno == EADDRINUSE)
		errx(EXIT_FAILURE, "another sweep is using this lab");
	err(EXIT_FAILURE, "cannot listen");
}

static int open_child_signals(void)
{
	sigset_t signals;
	int fd;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, 0);
	if (fd < 0)
		err(EXIT_FAILURE, "cannot wait for signals");
	return fd;
}

/* Each process takes a descriptor. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* Says false at the end of the input. */
static bool serve_request(void)
{
	char request;

	if (read(STDIN_FILENO, &request, 1) != 1)
		return false;
	if (request == 's')
		sample_print();
	else if (request == 'r')
		tracer_release();
	return true;
}

static int watch(bool lenient)
{
	struct pollfd fds[] = {
		{ .fd = open_child_signals(), .events = POLLIN },
		{ .fd = open_listener(), .events = POLLIN },
		{ .fd = STDIN_FILENO, .events = POLLIN },
	};
	struct signalfd_siginfo info;

	raise_file_limit();
	tracer_init(lenient);
	puts("ready");
	do {
		fflush(stdout);
		if (poll(fds, sizeof(fds) / sizeof(fds[0]), -1) < 0)
			err(EXIT_FAILURE, "poll");
		if (fds[0].revents && read(fds[0].fd, &info, sizeof(info)) > 0)
			tracer_run();
		if (fds[1].revents)
			admit(fds[1].fd);
	} while (!fds[2].revents || serve_request());
	close(fds[1].fd);
	tracer_kill_all();
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "join") == 0)
		return join(argv + 2);
	if (argc == 2 && (strcmp(argv[1], "strict") == 0 || strcmp(argv[1], "lenient") == 0))
		return watch(strcmp(argv[1], "lenient") == 0);
	errx(EXIT_FAILURE, "this program is a part of qprnic-lab sweep");
}
