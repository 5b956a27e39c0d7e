/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/*
 * The software slot's character device, through which a process (the daemon) plays a PCI card.
 *
 * Each open file is one slot for one card. Opening takes CAP_SYS_RAWIO and a kernel that is not
 * locked down. Nothing else takes a privilege, so the daemon can give them up after open().
 *
 * 1. QPRNIC_SLOT_PLUG describes the card. The slot makes its configuration space and MSI-X table.
 * 2. mmap() with MAP_SHARED maps the DMA window and the card's memory.
 * 3. poll() and read() give requests, and write() takes responses. Neither call ever blocks.
 * 4. QPRNIC_SLOT_UNPLUG, and serving on until QPRNIC_SLOT_UNPLUGGED, lets the driver leave in
 *    good order. Closing the file without it is a surprise removal.
 *
 * Numbers are in the machine's byte order, and reserved fields must be zero.
 */
#ifndef QPRNIC_SLOT_USER_H
#define QPRNIC_SLOT_USER_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define QPRNIC_SLOT_DEVICE		"qprnic_slot"	/* in /dev */
#define QPRNIC_SLOT_VERSION		1

/* A daemon that lets the driver wait this long is cut off. */
#define QPRNIC_SLOT_TIMEOUT_MS		3000

#define QPRNIC_SLOT_BARS		6
#define QPRNIC_SLOT_MAX_VECTORS		128
#define QPRNIC_SLOT_MAX_MEMORY		(1 << 20)
#define QPRNIC_SLOT_NAME_SIZE		64

/*
 * Every BAR has 64 bits, so only the even ones exist. A size is zero or a power of two, and at
 * least a page. BAR 0 holds the MSI-X table and its pending bits, and has at most
 * QPRNIC_SLOT_MAX_MEMORY bytes, as the memory BAR has. The driver's accesses to every BAR but the
 * memory BAR become requests.
 */
struct qprnic_slot_card {
	/* Anything that must not change under a bound driver. The slot only compares it. */
	__u8 identity[32];
	__u16 vendor;
	__u16 device;
	__u32 class_code;	/* 24 bits: class, subclass and programming interface */
	__u32 bar_sizes[QPRNIC_SLOT_BARS];
	__u32 memory_bar;	/* the BAR that is plain memory; zero if there is none */
	__u32 vectors;
	__u32 msix_table;	/* an offset in BAR 0, and a multiple of 8 */
	__u32 msix_pba;		/* the same */
};

enum qprnic_slot_plug_flags {
	/*
	 * If the file is closed without QPRNIC_SLOT_UNPLUG, the card stays on the bus, cut off, and
	 * so its driver keeps its settings. The next QPRNIC_SLOT_PLUG with the same name takes the
	 * card over if it describes an equal card, and replaces it if not. Unloading the module
	 * removes such cards.
	 */
	QPRNIC_SLOT_KEEP		= 1 << 0,
};

struct qprnic_slot_plug {
	__u32 version;		/* QPRNIC_SLOT_VERSION */
	__u32 flags;
	char name[QPRNIC_SLOT_NAME_SIZE];	/* visible ASCII characters, then a NUL */
	struct qprnic_slot_card card;

	/* The slot fills in the rest. */
	__aligned_u64 window_size;
	__u32 domain;		/* the card's PCI address is DOMAIN:00:00.0 */
	__u32 taken_over;	/* 1 if the card was a kept one */
};

#define QPRNIC_SLOT_IOCTL		0xb9

/*
 * Returns at once, since the driver's probe needs the daemon's answers. QPRNIC_SLOT_PLUGGED
 * follows. The errors are EPROTO for another version, EINVAL for a bad description, EBUSY if this
 * file has had a card, and EEXIST if the card is to be kept and another daemon keeps one of that
 * name.
 */
#define QPRNIC_SLOT_PLUG		_IOWR(QPRNIC_SLOT_IOCTL, 0x40, struct qprnic_slot_plug)
/* Returns at once. QPRNIC_SLOT_UNPLUGGED follows. */
#define QPRNIC_SLOT_UNPLUG		_IO(QPRNIC_SLOT_IOCTL, 0x41)
/*
 * Ends a cut-off. The daemon must have reset the card first, so that it goes on with no DMA from
 * before. The error is EINVAL unless the daemon has read a QPRNIC_SLOT_CUT_OFF that still holds.
 */
#define QPRNIC_SLOT_RECONNECT		_IO(QPRNIC_SLOT_IOCTL, 0x42)

/*
 * Offsets for mmap().
 *
 * In the DMA window, which has @window_size bytes, the offset is the bus address. A page is there
 * only while the driver has it mapped for DMA, and for some milliseconds more. Touching any other
 * page raises SIGBUS, or fails a system call with EFAULT. The window can be mapped again at any
 * time. The memory BAR stays within reach during a cut-off.
 */
#define QPRNIC_SLOT_WINDOW_OFFSET	0ULL
#define QPRNIC_SLOT_MEMORY_OFFSET	(1ULL << 60)

enum qprnic_slot_request_type {
	/* The driver waits for a QPRNIC_SLOT_REPLY with this @id. @size is 4 or 8. */
	QPRNIC_SLOT_READ		= 1,
	/*
	 * A posted write of @value, whose @size is 4. A doorbell is left out while an equal one is
	 * still waiting for read().
	 */
	QPRNIC_SLOT_WRITE		= 2,
	/* @value is the bus master bit. It is off after a plug or a cut-off until this comes. */
	QPRNIC_SLOT_BUS_MASTER		= 3,
	/* A function-level reset. It turns bus mastering off too. */
	QPRNIC_SLOT_RESET		= 4,
	/* The card is on the bus, and a loaded driver has probed it; or @value is an errno. */
	QPRNIC_SLOT_PLUGGED		= 5,
	/* The card has left the bus. Only close() remains. */
	QPRNIC_SLOT_UNPLUGGED		= 6,
	/*
	 * The daemon has kept the driver waiting for too long. The requests that it had not read
	 * are lost. Until QPRNIC_SLOT_RECONNECT the DMA window is empty, the driver reads all ones,
	 * and its writes and the daemon's responses are dropped. A daemon that was stopped in the
	 * middle of a copy gets its SIGBUS before it can read this request.
	 */
	QPRNIC_SLOT_CUT_OFF		= 7,
};

/*
 * read() gives as many whole requests as wait and fit, in the driver's order, or fails with
 * EAGAIN. @offset is a multiple of @size, and within the BAR.
 */
struct qprnic_slot_request {
	__u8 type;
	__u8 bar;
	__u8 size;
	__u8 reserved;
	__u32 offset;
	__u32 value;
	union {
		__u32 id;	/* of a read */
		__u32 cpu;	/* on which a write was made */
	};
};

enum qprnic_slot_response_type {
	/* @value answers the read that has this @id. A reply that nobody waits for is dropped. */
	QPRNIC_SLOT_REPLY		= 1,
	/* Raises the MSI-X vector @id. It is dropped if the driver has not set the vector up. */
	QPRNIC_SLOT_INTERRUPT		= 2,
};

/*
 * write() takes one or more whole responses. It stops before one with an unknown type or vector,
 * and fails with EINVAL if that is the first.
 */
struct qprnic_slot_response {
	__u32 type;
	__u32 id;
	__aligned_u64 value;
};

#endif
