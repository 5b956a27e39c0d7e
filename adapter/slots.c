// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "slots.h"

#include <stdlib.h>

#include "base/log.h"

enum {
	PLUG_SECONDS = 60,
	UNPLUG_SECONDS = 30,
};

static struct slot_card *cards[MAX_ADAPTERS];
static const struct function_config *configs[MAX_ADAPTERS];
static unsigned int card_count;
static void (*when_plugged)(void);
static bool unplugging, failed;

static bool all_are(enum slot_card_state state)
{
	for (unsigned int i = 0; i < card_count; i++)
		if (cards[i]->state != state)
			return false;
	return true;
}

static void fail(void)
{
	failed = true;
	if (!unplugging)
		slots_unplug();
}

static void deadline_passed(struct timer *timer)
{
	if (unplugging) {
		log_error("the driver still uses a slot card after %d s; pulling the card out",
			  UNPLUG_SECONDS);
		loop_quit();
	} else {
		log_error("a slot card is not on the bus after %d s; see the kernel's log",
			  PLUG_SECONDS);
		fail();
	}
}

static struct timer deadline = { .expired = deadline_passed };

static void check_progress(void)
{
	if (unplugging && all_are(SLOT_CARD_UNPLUGGED)) {
		loop_quit();
	} else if (!unplugging && all_are(SLOT_CARD_PLUGGED)) {
		timer_cancel(&deadline);
		when_plugged();
	}
}

static void card_changed(struct slot_card *card)
{
	if (card->state == SLOT_CARD_UNPLUGGED && !unplugging)
		fail();
	else
		check_progress();
}

struct slot_card *slots_add(const struct function_config *config, struct ethernet_switch *ethernet)
{
	struct slot_card *card = calloc(1, sizeof(*card));

	if (!card) {
		log_error("%s: out of memory", config->name);
		return NULL;
	}
	card->changed = card_changed;
	configs[card_count] = config;
	cards[card_count++] = card;
	return slot_card_open(card, config, ethernet) ? card : NULL;
}

void slots_plug(void (*plugged)(void))
{
	when_plugged = plugged;
	clock_update();
	timer_start(&deadline, PLUG_SECONDS * SECONDS);
	for (unsigned int i = 0; i < card_count && !failed; i++)
		if (!slot_card_plug(cards[i], configs[i]))
			fail();
	check_progress();
}

void slots_unplug(void)
{
	if (unplugging)
		loop_quit();
	unplugging = true;
	timer_start(&deadline, UNPLUG_SECONDS * SECONDS);
	for (unsigned int i = 0; i < card_count; i++)
		slot_card_unplug(cards[i]);
	check_progress();
}

bool slots_close(void)
{
	timer_cancel(&deadline);
	for (unsigned int i = 0; i < card_count; i++)
		slot_card_close(cards[i]);
	return !failed;
}
