/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* MPA's framing (RFC 5044 and 6581), as functions of bytes alone. We always use the CRC. */
#ifndef QPRNIC_IWARP_MPA_H
#define QPRNIC_IWARP_MPA_H

#include "iwarp/wire.h"

enum {
	MPA_HEADER_LENGTH = 20,
	MPA_MAX_PRIVATE_DATA = 512,
	MPA_MAX_STARTUP = MPA_HEADER_LENGTH + MPA_MAX_PRIVATE_DATA,
	/* The length field and the CRC. */
	MPA_OVERHEAD = 6,
	MPA_MAX_FPDU = 65544,
	/* Even the shortest segments are more payload than overhead. */
	MPA_MAX_TRAIN = 2 * SHORT_TRAIN,
	/* As an IRD or ORD: the programs settle it between themselves. */
	MPA_UNSTATED = 0x3fff,
};

enum mpa_kind {
	MPA_REQUEST,
	MPA_REPLY
};

/* A request or a reply. */
struct mpa_startup {
	uint8_t revision;
	bool markers;
	bool rejected;

	bool enhanced; /* it states the next four */
	bool peer_to_peer;
	uint8_t rtr_opcodes; /* a bit for each RDMAP opcode that may say "ready to receive" */
	uint16_t ird;
	uint16_t ord;

	const uint8_t *private_data;
	size_t length;
};

enum mpa_verdict {
	MPA_WHOLE,
	MPA_INCOMPLETE,
	MPA_MALFORMED,
	MPA_BAD_CRC,
};

/* Each reads the start of @bytes. If that is whole, it sets @used, and points into @bytes. */
enum mpa_verdict mpa_parse_startup(const uint8_t *bytes, size_t length, enum mpa_kind kind,
				   struct mpa_startup *startup, size_t *used);
enum mpa_verdict mpa_parse_fpdu(const uint8_t *bytes, size_t length, struct segment *segment,
				size_t *used);

/* Each returns the length that it wrote. */
size_t mpa_build_startup(uint8_t *bytes, enum mpa_kind kind, const struct mpa_startup *startup);
size_t mpa_build_fpdu(uint8_t *bytes, const struct segment *segment);
size_t mpa_build_train(uint8_t *bytes, const struct segment *train, uint32_t max_segment);

/* The longest DDP segment whose FPDU fits into one TCP segment with timestamps. */
uint32_t mpa_max_segment(uint32_t mss);

#endif
