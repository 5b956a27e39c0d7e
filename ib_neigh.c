// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Works around a race in rdma_resolve_ip(), which sends its ARP or ND request before it starts to
 * listen for the neighbour. If the reply comes in between, the caller waits for its whole timeout.
 * A real wire is slower than that, but this adapter is not. So each update is replayed twice.
 */
#include <net/neighbour.h>
#include <net/netevent.h>

#include "ib_neigh.h"

/* The second replay is for a caller that was preempted within the race window. */
static const unsigned int repeat_after_ms[] = { 10, 300 };

static struct neighbour *swap_latest(struct qprnic_neigh_echo *echo, struct neighbour *neighbour)
{
	lockdep_assert_held(&echo->lock);

	swap(echo->latest, neighbour);
	echo->repeats = 0;
	return neighbour;
}

static void queue_repeat(struct qprnic_neigh_echo *echo)
{
	schedule_delayed_work(&echo->work, msecs_to_jiffies(repeat_after_ms[echo->repeats]));
}

/* Any valid neighbour makes the core try all its requests again, so the latest will do. */
static void repeat(struct work_struct *work)
{
	struct qprnic_neigh_echo *echo = container_of(work, typeof(*echo), work.work);
	struct neighbour *neighbour;

	scoped_guard(spinlock_bh, &echo->lock) {
		if (!echo->latest)
			return;
		if (++echo->repeats < ARRAY_SIZE(repeat_after_ms)) {
			neighbour = neigh_clone(echo->latest);
			queue_repeat(echo);
		} else {
			neighbour = swap_latest(echo, NULL);
		}
	}
	if (!READ_ONCE(neighbour->dead))
		call_netevent_notifiers(NETEVENT_NEIGH_UPDATE, neighbour);
	neigh_release(neighbour);
}

/* True for any device's replay. Two devices in one bond would otherwise trigger each other. */
static bool is_repeating(void)
{
	const struct work_struct *work = in_task() ? current_work() : NULL;

	return work && work->func == repeat;
}

static int neighbour_changed(struct notifier_block *block, unsigned long event, void *data)
{
	struct qprnic_neigh_echo *echo = container_of(block, typeof(*echo), notifier);
	struct neighbour *neighbour = data;

	if (event != NETEVENT_NEIGH_UPDATE || !(READ_ONCE(neighbour->nud_state) & NUD_VALID) ||
	    is_repeating())
		return NOTIFY_DONE;
	/* The chain is called under RCU. */
	if (neighbour->dev != echo->netdev &&
	    !netdev_has_upper_dev_all_rcu(echo->netdev, neighbour->dev))
		return NOTIFY_DONE;
	scoped_guard(spinlock_bh, &echo->lock) {
		bool waits_long = echo->repeats;

		neighbour = swap_latest(echo, neigh_clone(neighbour));
		/* Do not postpone a first replay, or steady updates would starve it. */
		if (waits_long)
			cancel_delayed_work(&echo->work);
		queue_repeat(echo);
	}
	if (neighbour)
		neigh_release(neighbour);
	return NOTIFY_DONE;
}

void qprnic_neigh_echo_start(struct qprnic_neigh_echo *echo, struct net_device *netdev)
{
	echo->netdev = netdev;
	echo->notifier.notifier_call = neighbour_changed;
	spin_lock_init(&echo->lock);
	INIT_DELAYED_WORK(&echo->work, repeat);
	register_netevent_notifier(&echo->notifier);
}

void qprnic_neigh_echo_stop(struct qprnic_neigh_echo *echo)
{
	unregister_netevent_notifier(&echo->notifier);
	disable_delayed_work_sync(&echo->work);
	if (echo->latest)
		neigh_release(echo->latest);
}
