// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <linux/if_tun.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/util.h"

#define TUN_DEVICE "/dev/net/tun"

enum {
	FRAMES_PER_TURN = 32
};

/* As on any congested link, a frame that cannot go now is lost. */
static void send_to_host(struct switch_port *port, const struct frame *frame)
{
	struct tap *tap = container_of(port, struct tap, port);
	uint8_t bytes[MAX_FRAME];

	if (write(tap->fd, bytes, frame_assemble(frame, bytes)) < 0)
		tap->refused++;
}

static void lose_device(struct tap *tap)
{
	log_error("the tap %s is gone (%s); restart qprnicd to have that uplink again", tap->name,
		  strerror(errno));
	switch_set_link(&tap->port, false);
	loop_unwatch(tap->fd);
	close(tap->fd);
}

static void receive_from_host(struct watch *watch)
{
	struct tap *tap = container_of(watch, struct tap, watch);
	/* A longer frame is cut to fit, and the spare byte shows that. */
	uint8_t bytes[MAX_FRAME + 1];

	for (int i = 0; i < FRAMES_PER_TURN; i++) {
		ssize_t length = read(tap->fd, bytes, sizeof(bytes));
		struct frame frame = frame_of(bytes, length);

		if (length < 0) {
			if (errno != EAGAIN && errno != EINTR)
				lose_device(tap);
			return;
		}
		if (length < ETH_HLEN || length > MAX_FRAME)
			tap->bad_lengths++;
		else
			switch_forward(&tap->port, &frame);
	}
}

static const char *advice(int error)
{
	switch (error) {
	case EPERM:
		return "; have it made first, with: ip tuntap add NAME mode tap user USER";
	case EBUSY:
		return "; another program has it open";
	case EINVAL:
		return "; an interface of that name must be a tap with a single queue";
	default:
		return "";
	}
}

bool tap_open(struct tap *tap, const char *name, struct ethernet_switch *ethernet)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI };

	*tap = (struct tap){
		.name = name,
		.port = { .receive = send_to_host, .uplink = true },
		.fd = open(TUN_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC),
		.watch.ready = receive_from_host,
	};
	if (tap->fd < 0) {
		log_error("cannot open " TUN_DEVICE " for the tap %s: %s", name, strerror(errno));
		return false;
	}
	memcpy(request.ifr_name, name, strnlen(name, IFNAMSIZ - 1));
	/* An earlier user of the device may have asked for frames without checksums. */
	if (ioctl(tap->fd, TUNSETIFF, &request) || ioctl(tap->fd, TUNSETOFFLOAD, 0) ||
	    !loop_watch(tap->fd, EPOLLIN, &tap->watch)) {
		log_error("cannot use the tap %s: %s%s", name, strerror(errno), advice(errno));
		close(tap->fd);
		return false;
	}
	switch_plug(ethernet, &tap->port);
	switch_set_link(&tap->port, true);
	return true;
}
