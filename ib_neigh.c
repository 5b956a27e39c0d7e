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
static const unsigned int delays_ms[] = { 10, 300 };

static struct neighbour *swap_latest(struct qprnic_neigh_replay *replay,
				     struct neighbour *neighbour)
{
	lockdep_assert_held(&replay->lock);

	swap(replay->latest, neighbour);
	replay->count = 0;
	return neighbour;
}

static void queue_replay(struct qprnic_neigh_replay *replay)
{
	schedule_delayed_work(&replay->work, msecs_to_jiffies(delays_ms[replay->count]));
}

/* Any valid neighbour makes the core try all its requests again, so the latest will do. */
static void replay_work(struct work_struct *work)
{
	struct qprnic_neigh_replay *replay = container_of(work, typeof(*replay), work.work);
	struct neighbour *neighbour;

	scoped_guard(spinlock_bh, &replay->lock) {
		if (!replay->latest)
			return;
		if (++replay->count < ARRAY_SIZE(delays_ms)) {
			neighbour = neigh_clone(replay->latest);
			queue_replay(replay);
		} else {
			neighbour = swap_latest(replay, NULL);
		}
	}
	if (!READ_ONCE(neighbour->dead))
		call_netevent_notifiers(NETEVENT_NEIGH_UPDATE, neighbour);
	neigh_release(neighbour);
}

/* True for any device's replay. Two devices in one bond would otherwise trigger each other. */
static bool is_replaying(void)
{
	const struct work_struct *work = in_task() ? current_work() : NULL;

	return work && work->func == replay_work;
}

static int neighbour_changed(struct notifier_block *block, unsigned long event, void *data)
{
	struct qprnic_neigh_replay *replay = container_of(block, typeof(*replay), notifier);
	struct neighbour *neighbour = data;

	if (event != NETEVENT_NEIGH_UPDATE || !(READ_ONCE(neighbour->nud_state) & NUD_VALID) ||
	    is_replaying())
		return NOTIFY_DONE;
	/* The chain is called under RCU. */
	if (neighbour->dev != replay->netdev &&
	    !netdev_has_upper_dev_all_rcu(replay->netdev, neighbour->dev))
		return NOTIFY_DONE;
	scoped_guard(spinlock_bh, &replay->lock) {
		bool has_replayed = replay->count;

		neighbour = swap_latest(replay, neigh_clone(neighbour));
		/* Do not postpone a first replay, or steady updates would starve it. */
		if (has_replayed)
			cancel_delayed_work(&replay->work);
		queue_replay(replay);
	}
	if (neighbour)
		neigh_release(neighbour);
	return NOTIFY_DONE;
}

void qprnic_neigh_replay_start(struct qprnic_neigh_replay *replay, struct net_device *netdev)
{
	replay->netdev = netdev;
	replay->notifier.notifier_call = neighbour_changed;
	spin_lock_init(&replay->lock);
	INIT_DELAYED_WORK(&replay->work, replay_work);
	register_netevent_notifier(&replay->notifier);
}

void qprnic_neigh_replay_stop(struct qprnic_neigh_replay *replay)
{
	unregister_netevent_notifier(&replay->notifier);
	disable_delayed_work_sync(&replay->work);
	if (replay->latest)
		neigh_release(replay->latest);
}
