/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The live card, held as any consumer holds a device. */
#ifndef QPRNIC_KUNIT_CARD_H
#define QPRNIC_KUNIT_CARD_H

#include <kunit/test.h>

#include "../../ib_verbs.h"

#define WAIT_TIMEOUT	(20 * HZ)

/* Polls, for conditions that nothing announces. */
#define ASSERT_EVENTUALLY(test, condition) \
	do { \
		unsigned long deadline = jiffies + WAIT_TIMEOUT; \
		bool met; \
		while (!(met = (condition)) && time_before(jiffies, deadline)) \
			schedule_timeout_uninterruptible(1); \
		KUNIT_ASSERT_TRUE_MSG(test, met, "waited in vain for %s", #condition); \
	} while (0)

struct card {
	struct ib_client client;
	struct ib_device *ibdev;
	struct ib_pd *pd;
	struct completion added;
	/* Holds the device's removal back until the test has freed what it made. */
	struct completion released;
};

/* Waits for the card to be registered. It is held until card_put() or the end of the test. */
struct card *card_get(struct kunit *test);
void card_put(struct kunit *test, struct card *card);

/* @action runs at the end of the test, before those that were deferred earlier. */
void defer(struct kunit *test, kunit_action_t *action, void *object);

#endif
