// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * With -R, perftest's two ends race each other; see Documentation/troubleshooting.md. This library
 * lets the lab put them in order. It changes no call, but at these points it runs the shell
 * command in the variable of that name, and waits for it:
 *
 *   QPRNIC_AFTER_LISTEN     the server listens for the connection that carries the data
 *   QPRNIC_BEFORE_CONNECT   the client is about to make that connection
 *   QPRNIC_BEFORE_CLOSE     this end is about to destroy its first QP
 */
#include <dlfcn.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAL(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

/* perftest calls rdma_getaddrinfo() for the data's connection, and not for the one before it. */
static bool connecting_for_data;

/* Each runs once. A command that fails has said why, and perftest goes on as it would alone. */
static void run_hook(const char *variable)
{
	char *words[] = { "sh", "-c", getenv(variable), NULL };
	pid_t child;

	/* A user's root may have no shell. */
	if (words[2] && !posix_spawn(&child, "/run/qprnic/busybox", NULL, NULL, words, environ))
		while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
			;
	unsetenv(variable);
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
		     struct rdma_addrinfo **res)
{
	/* On RoCE, rdma_resolve_route() makes a call of its own, which names no service. */
	if (service) {
		connecting_for_data = true;
		if (!hints || !(hints->ai_flags & RAI_PASSIVE))
			run_hook("QPRNIC_BEFORE_CONNECT");
	}
	return REAL(rdma_getaddrinfo)(node, service, hints, res);
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	int result = REAL(rdma_listen)(id, backlog);
	int error = errno;

	if (connecting_for_data)
		run_hook("QPRNIC_AFTER_LISTEN");
	errno = error;
	return result;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	run_hook("QPRNIC_BEFORE_CLOSE");
	REAL(rdma_destroy_qp)(id);
}
