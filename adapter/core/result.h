/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The one result of a translation, or of any other step of a work request. */
#ifndef QPRNIC_CORE_RESULT_H
#define QPRNIC_CORE_RESULT_H

#include "base/facts.h"
#include "qprnic_hw.h"

enum outcome {
	DONE,
	NOT_YET, /* nothing has changed, and the step may be tried again */
	FAILED,
};

struct result {
	union {
		struct {
			uint8_t outcome;
			uint8_t status;	  /* an enum qprnic_wc_status, if it has failed */
			uint16_t verdict; /* an enum key_verdict, if a key was refused */
			struct reason reason;
		};
		/* This makes GCC pass a result in two registers, and not through memory. */
		unsigned __int128 whole;
	};
};

static inline struct result done(void)
{
	return (struct result){ .whole = DONE };
}

static inline struct result not_yet(void)
{
	return (struct result){ .whole = NOT_YET };
}

static inline struct result failed(enum qprnic_wc_status status, struct reason reason)
{
	return (struct result){ .outcome = FAILED, .status = status, .reason = reason };
}

#endif
