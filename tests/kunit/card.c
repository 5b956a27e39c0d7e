// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/module.h>

#include "card.h"

static char *pci;
module_param(pci, charp, 0444);
MODULE_PARM_DESC(pci, "PCI address of the adapter to test (default: the first)");

/* A client's callbacks get no context, and tests run one at a time. */
static struct card *wanted;

static int device_added(struct ib_device *ibdev)
{
	struct device *parent = ibdev->dev.parent;

	if (wanted->ibdev || !parent || strcmp(dev_driver_string(parent), "qprnic") ||
	    (pci && strcmp(dev_name(parent), pci)))
		return -EOPNOTSUPP;
	wanted->ibdev = ibdev;
	complete(&wanted->added);
	return 0;
}

static void device_removed(struct ib_device *ibdev, void *data)
{
	wait_for_completion(&wanted->released);
}

static void release(void *data)
{
	struct card *card = data;

	if (!IS_ERR_OR_NULL(card->pd))
		ib_dealloc_pd(card->pd);
	complete_all(&card->released);
	ib_unregister_client(&card->client);
}

void defer(struct kunit *test, kunit_action_t *action, void *object)
{
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, action, object), 0);
}

struct card *card_get(struct kunit *test)
{
	struct card *card = kunit_kzalloc(test, sizeof(*card), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, card);
	card->client.name = KBUILD_MODNAME;
	card->client.add = device_added;
	card->client.remove = device_removed;
	init_completion(&card->added);
	init_completion(&card->released);
	wanted = card;
	KUNIT_ASSERT_EQ(test, ib_register_client(&card->client), 0);
	defer(test, release, card);

	KUNIT_ASSERT_TRUE_MSG(test, wait_for_completion_timeout(&card->added, WAIT_TIMEOUT),
			      "there is no qprnic adapter");
	card->pd = ib_alloc_pd(card->ibdev, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, card->pd);
	return card;
}

void card_put(struct kunit *test, struct card *card)
{
	kunit_release_action(test, release, card);
}
