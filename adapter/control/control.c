// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/control.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "base/socket_path.h"

static void accept_client(struct watch *watch)
{
	struct control *control = container_of(watch, struct control, watch);
	int fd = accept4(control->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 && errno == EAGAIN)
		return;
	if (fd < 0) {
		log_error("%s: cannot accept a client: %s", control->path, strerror(errno));
		loop_unwatch(control->fd);
		timer_start(&control->retry, ACCEPT_RETRY_DELAY);
		return;
	}
	for (size_t i = 0; i < MAX_CLIENTS; i++) {
		if (!control->clients[i].connected) {
			client_open(&control->clients[i], fd, control->ports);
			return;
		}
	}
	dprintf(fd, "{\"error\":\"qprnicd has %d clients, its limit; end a capture first\"}\n",
		MAX_CLIENTS);
	close(fd);
}

static void listen_again(struct timer *timer)
{
	struct control *control = container_of(timer, struct control, retry);

	if (!loop_watch(control->fd, EPOLLIN, &control->watch))
		timer_start(timer, ACCEPT_RETRY_DELAY);
}

bool control_start(struct control *control, const char *path, struct ports ports)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!socket_path_claim(path))
		return false;
	memcpy(address.sun_path, path, strlen(path));
	control->ports = ports;
	control->watch.ready = accept_client;
	control->retry.expired = listen_again;
	control->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (control->fd < 0 || bind(control->fd, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(control->fd, SOMAXCONN)) {
		log_error("cannot listen on %s: %s", path, strerror(errno));
		return false;
	}
	control->path = path;
	return true;
}

void control_answer(struct control *control)
{
	if (control->path)
		listen_again(&control->retry);
}

void control_stop(struct control *control)
{
	if (!control->path)
		return;
	for (size_t i = 0; i < MAX_CLIENTS; i++)
		client_close(&control->clients[i]);
	timer_cancel(&control->retry);
	close(control->fd);
	unlink(control->path);
}
