// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pci/server.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/socket_path.h"

/* Far more than any message to this device needs, and well within a socket's buffer. */
enum {
	MAX_MESSAGE = 16384
};

static const char *name_of(const struct server *server)
{
	return server->device.function.nic.name;
}

static void watch_socket(struct server *server, enum server_state state)
{
	/* Edge-triggered, or half a message would keep waking us. */
	uint32_t events = state == SERVER_CONNECTED ? EPOLLIN | EPOLLRDHUP | EPOLLET : EPOLLIN;

	server->state = state;
	server->fd = vfu_get_poll_fd(server->device.context);
	if (!loop_watch(server->fd, events, &server->socket_watch))
		log_error("%s: cannot wait on the socket: %s", name_of(server), strerror(errno));
}

static void listen_again(struct timer *timer)
{
	watch_socket(container_of(timer, struct server, retry), SERVER_LISTENING);
}

static void listen_later(struct server *server, int error)
{
	log_error("%s: cannot accept a client: %s", name_of(server), strerror(error));
	server->state = SERVER_LISTENING;
	timer_start(&server->retry, ACCEPT_RETRY_DELAY);
}

static void *negotiate(void *argument)
{
	struct server *server = argument;

	server->handshake_error = vfu_attach_ctx(server->device.context) ? errno : 0;
	eventfd_write(server->handshake_done, 1);
	return NULL;
}

static void handshake_ended(struct watch *watch)
{
	struct server *server = container_of(watch, struct server, handshake_watch);
	int fd, error;
	eventfd_t ignored;

	eventfd_read(server->handshake_done, &ignored);
	pthread_join(server->handshake_thread, NULL);
	error = server->handshake_error;
	if (error == EMFILE || error == ENFILE || error == ENOMEM) {
		listen_later(server, error);
		return;
	}
	if (error && error != EAGAIN && error != ENOMSG)
		log_error("%s: a client did not speak vfio-user: %s", name_of(server),
			  strerror(error));
	fd = vfu_get_poll_fd(server->device.context);
	if (fd == server->fd) {
		watch_socket(server, SERVER_LISTENING);
		return;
	}
	/* Otherwise a client that reads no replies would block the data thread. */
	fcntl(fd, F_SETFL, O_NONBLOCK);
	watch_socket(server, SERVER_CONNECTED);
}

static void socket_ready(struct watch *watch)
{
	struct server *server = container_of(watch, struct server, socket_watch);
	int error;

	if (server->state == SERVER_CONNECTED) {
		task_wake(&server->task);
		return;
	}
	loop_unwatch(server->fd);
	server->state = SERVER_HANDSHAKE;
	error = pthread_create(&server->handshake_thread, NULL, negotiate, server);
	if (error)
		listen_later(server, error);
}

/* Drops the client. libvfio-user then reads end of file, and cleans up as for any disconnect. */
static void hang_up(int fd)
{
	char unread[MAX_MESSAGE];

	shutdown(fd, SHUT_RDWR);
	while (recv(fd, unread, sizeof(unread), 0) > 0)
		;
}

static bool peer_has_hung_up(int fd)
{
	return send(fd, "", 0, MSG_NOSIGNAL) < 0 && errno == EPIPE;
}

static bool can_serve_without_blocking(struct server *server, struct message_start *start)
{
	ssize_t peeked = recv(server->fd, start, sizeof(*start), MSG_PEEK);
	int queued = 0;

	if (peeked <= 0)
		return peeked == 0 || errno != EAGAIN;
	if (peeked >= (ssize_t)sizeof(start->header)) {
		uint32_t size = start->header.msg_size;

		if (size < sizeof(start->header) || size > MAX_MESSAGE) {
			log_error("%s: dropping a client that sent a message of %u bytes",
				  name_of(server), size);
			hang_up(server->fd);
			return true;
		}
		if (size <= peeked ||
		    (!ioctl(server->fd, FIONREAD, &queued) && size <= (uint32_t)queued))
			return true;
	}
	if (!peer_has_hung_up(server->fd))
		return false;
	hang_up(server->fd);
	return true;
}

static bool serve(struct task *task)
{
	struct server *server = container_of(task, struct server, task);
	struct message_start start = {};

	if (server->state != SERVER_CONNECTED || !can_serve_without_blocking(server, &start))
		return false;
	/* Closing the client's socket, as the library has done, takes it out of the loop. */
	if (!vfio_device_serve(&server->device, &start))
		watch_socket(server, SERVER_LISTENING);
	return true;
}

bool server_start(struct server *server, const struct function_config *config,
		  struct ethernet_switch *ethernet)
{
	function_init(&server->device.function, config, ethernet);
	server->socket_watch.ready = socket_ready;
	server->handshake_watch.ready = handshake_ended;
	server->retry.expired = listen_again;
	server->task.run = serve;

	if (!socket_path_claim(config->name))
		return false;
	server->handshake_done = eventfd(0, EFD_CLOEXEC);
	if (server->handshake_done < 0 ||
	    !loop_watch(server->handshake_done, EPOLLIN, &server->handshake_watch) ||
	    !vfio_device_create(&server->device, config->name)) {
		log_error("cannot listen on %s: %s", config->name, strerror(errno));
		return false;
	}
	watch_socket(server, SERVER_LISTENING);
	return true;
}

/*
 * QEMU holds a guest in an unanswered read until its timeout, and QEMU 11.1 aborts on the
 * ECONNRESET that comes of closing a socket with requests unread.
 */
static void answer_last_requests(struct server *server)
{
	shutdown(server->fd, SHUT_RD);
	while (serve(&server->task))
		;
	if (server->state == SERVER_CONNECTED)
		hang_up(server->fd);
}

void server_stop(struct server *server)
{
	if (server->state == SERVER_CONNECTED)
		answer_last_requests(server);
	if (server->state == SERVER_HANDSHAKE) {
		pthread_cancel(server->handshake_thread);
		pthread_join(server->handshake_thread, NULL);
	}
	timer_cancel(&server->retry);
	vfio_device_destroy(&server->device);
	close(server->handshake_done);
}
