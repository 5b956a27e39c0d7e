// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "switch/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <linux/if_tun.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/log.h"

#define TUN_DEVICE "/dev/net/tun"

/* The headers of Linux have these from 6.2 on. An older kernel refuses them as it runs. */
#ifndef TUN_F_USO4
#define TUN_F_USO4 0x20
#define TUN_F_USO6 0x40
#endif

enum {
	FRAMES_PER_TURN = 32,
	TCP_OFFLOADS = TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6,
	UDP_OFFLOADS = TUN_F_USO4 | TUN_F_USO6,
	MAX_UDP_SEGMENTS = 64,
	/* With their BTHs and ICRCs, that much fits into one datagram. */
	LONGEST_TRAIN = 60 << 10,
};

/* As on any congested link, a frame that cannot go now is lost. */
static void write_frame(struct tap *tap, const struct frame *frame)
{
	struct virtio_net_hdr header = {};
	struct iovec parts[2 + MAX_PIECES] = {
		{ &header, sizeof(header) },
		{ (void *)frame->head, frame->head_length },
	};
	int count = 2;

	if (frame->offload)
		header = offload_to_virtio(frame->offload, 0);
	for (unsigned int i = 0; i < frame->payload->count; i++)
		parts[count++] = (struct iovec){ frame->payload->piece[i].data,
						 frame->payload->piece[i].length };
	if (pieces_are_lost(frame->payload) || writev(tap->fd, parts, count) < 0)
		tap->refused += offload_segments(frame);
}

/* The packets of a train go as one UDP datagram, which Linux cuts up wherever it must. */
static void write_train(struct tap *tap, const struct frame *train, uint32_t first, uint32_t count)
{
	uint8_t bytes[QPRNIC_MAX_OFFLOAD_FRAME];
	struct offload offload;
	struct frame datagram = offload_join_train(train, first, count, bytes, &offload);

	write_frame(tap, &datagram);
}

/*
 * The ICRC covers IPv4's identification, so a train's ICRCs are right only if the host raises that
 * by one a segment. Linux does, but a card that cuts up a tunnel's datagrams may leave it alone.
 */
static uint32_t packets_per_write(const struct tap *tap, const struct frame *train)
{
	struct headers headers;

	headers_parse(&headers, train->head, train->head_length);
	if (headers.ipv4 && !tap->trains)
		return 1;
	return MIN(LONGEST_TRAIN / payload_of_each(train->payload, train->extra_packets),
		   MAX_UDP_SEGMENTS);
}

static void send_to_host(struct switch_port *port, const struct frame *frame)
{
	struct tap *tap = container_of(port, struct tap, port);
	uint8_t bytes[MAX_FRAME];

	if (frame->extra_packets) {
		uint32_t most = packets_per_write(tap, frame);

		for (uint32_t done = 0; done < frame_packets(frame); done += most)
			write_train(tap, frame, done, MIN(most, frame_packets(frame) - done));
	} else if (frame->offloaded) {
		struct frame whole = frame_copy(frame, bytes);

		write_frame(tap, &whole);
	} else {
		write_frame(tap, frame);
	}
}

static void lose_device(struct tap *tap)
{
	log_error("the tap %s is gone (%s); restart qprnicd to have that uplink again", tap->name,
		  strerror(errno));
	switch_set_link(&tap->port, false);
	/* Closing it would wait for RTNL, whose holder may be waiting for a slot card. */
	loop_unwatch(tap->fd);
}

/* Returns how many frames of a wire it was. */
static uint32_t take_frame(struct tap *tap, const struct virtio_net_hdr *header, uint8_t *bytes,
			   size_t length)
{
	struct offload offload = offload_from_virtio(header);
	bool unfinished = header->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM;
	struct frame frame = frame_of(bytes, length);

	if (length < ETH_HLEN ||
	    (unfinished ? !offload_attach(&frame, &offload) : length > MAX_FRAME)) {
		tap->bad_lengths++;
		return 1;
	}
	if (unfinished && !offload.is_tcp)
		offload_finish_in_place(bytes, length, &offload, switch_forward, &tap->port);
	else
		switch_forward(&tap->port, &frame);
	return offload_segments(&frame);
}

static void receive_from_host(struct watch *watch)
{
	struct tap *tap = container_of(watch, struct tap, watch);
	struct {
		struct virtio_net_hdr header;
		/* A longer frame is cut to fit, and the spare byte shows that. */
		uint8_t bytes[QPRNIC_MAX_OFFLOAD_FRAME + 1];
	} packet;

	for (uint32_t frames = 0; frames < FRAMES_PER_TURN;) {
		ssize_t length = read(tap->fd, &packet, sizeof(packet));

		if (length < 0) {
			if (errno != EAGAIN && errno != EINTR)
				lose_device(tap);
			return;
		}
		frames += take_frame(tap, &packet.header, packet.bytes,
				     length - sizeof(packet.header));
	}
}

/* An earlier user of the device may have left other settings. */
static bool set_offloads(struct tap *tap)
{
	int header_length = sizeof(struct virtio_net_hdr);

	if (ioctl(tap->fd, TUNSETVNETHDRSZ, &header_length))
		return false;
	if (ioctl(tap->fd, TUNSETOFFLOAD, TCP_OFFLOADS | UDP_OFFLOADS))
		return !ioctl(tap->fd, TUNSETOFFLOAD, TCP_OFFLOADS);
	tap->port.longest_train = LONGEST_TRAIN;
	return true;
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

bool tap_open(struct tap *tap, const struct tap_config *config, struct ethernet_switch *ethernet)
{
	const char *name = config->name;
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };

	*tap = (struct tap){
		.name = name,
		.trains = config->trains,
		.port = { .receive = send_to_host, .uplink = true },
		.fd = open(TUN_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC),
		.watch.ready = receive_from_host,
	};
	if (tap->fd < 0) {
		log_error("cannot open " TUN_DEVICE " for the tap %s: %s", name, strerror(errno));
		return false;
	}
	memcpy(request.ifr_name, name, strnlen(name, IFNAMSIZ - 1));
	if (ioctl(tap->fd, TUNSETIFF, &request) || !set_offloads(tap) ||
	    !loop_watch(tap->fd, EPOLLIN, &tap->watch)) {
		log_error("cannot use the tap %s: %s%s", name, strerror(errno), advice(errno));
		close(tap->fd);
		return false;
	}
	switch_plug(ethernet, &tap->port);
	switch_set_link(&tap->port, true);
	return true;
}
