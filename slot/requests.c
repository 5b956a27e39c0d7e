// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The driver's accesses on their way to the daemon, and cutting off a daemon that ignores them.
 *
 * The ring is the kernel's own, so the daemon cannot corrupt it. Whoever adds a request wakes the
 * daemon directly, and allocates nothing.
 */
#include "slot.h"

#include <linux/hash.h>
#include <linux/poll.h>

#define RING_SIZE	32768
/* While fewer requests wait, clients add theirs freely. Beyond it, each may have only one. */
#define FREE_BACKLOG	64
/* Clients that come and go leave the rest to the driver, which cannot wait. */
#define CLIENT_BACKLOG	(RING_SIZE / 4)

/* Waits count rounds and not time, so that a pause of the whole machine is only one round. */
#define ROUND_MS	250
#define ROUNDS		(QPRNIC_SLOT_TIMEOUT_MS / ROUND_MS)

struct pending_read {
	struct list_head link;
	struct completion done;
	u64 value;
	u32 id;
};

static void wake_daemon(struct slot *slot)
{
	struct slot_daemon *daemon;

	guard(rcu)();

	daemon = rcu_dereference(slot->daemon);
	if (daemon)
		wake_up_interruptible_poll(&daemon->wait, EPOLLIN | EPOLLRDNORM);
}

/* Wakes the daemon for the holder of a raw spinlock, who may not do that itself. */
static void wake_work(struct irq_work *work)
{
	wake_daemon(container_of(work, struct slot, requests.wake_work));
}

static void begin_cut_off(struct slot_requests *requests, const char *cause)
{
	lockdep_assert_held(&requests->lock);

	if (requests->state != SLOT_CONNECTED)
		return;
	WRITE_ONCE(requests->state, SLOT_CUTTING_OFF);
	WRITE_ONCE(requests->taken, requests->added);
	requests->cut_off_cause = cause;
	queue_work(slot_urgent_wq, &requests->cut_off_work);
}

static void cut_off(struct slot_requests *requests, const char *cause)
{
	scoped_guard(raw_spinlock_irqsave, &requests->lock)
		begin_cut_off(requests, cause);
}

static void finish_read(struct pending_read *read, u64 value)
{
	list_del(&read->link);
	read->value = value;
	complete(&read->done);
}

/* The driver takes a read of all ones to mean that DMA has ended, so the window goes first. */
static void cut_off_work(struct work_struct *work)
{
	struct slot *slot = container_of(work, struct slot, requests.cut_off_work);
	struct slot_requests *requests = &slot->requests;
	struct pending_read *read, *next;

	slot_window_empty(slot);
	if (requests->cut_off_cause)
		pr_warn("%s is cut off: %s\n", slot->name, requests->cut_off_cause);
	scoped_guard(raw_spinlock_irqsave, &requests->lock) {
		WRITE_ONCE(requests->state, SLOT_CUT_OFF);
		__set_bit(QPRNIC_SLOT_CUT_OFF, &requests->notices);
		list_for_each_entry_safe(read, next, &requests->reads, link)
			finish_read(read, U64_MAX);
	}
	wake_up_all(&requests->clients);
	wake_daemon(slot);
}

static void add_request(struct slot_requests *requests, struct qprnic_slot_request request)
{
	lockdep_assert_held(&requests->lock);

	if (requests->added - requests->taken == RING_SIZE)
		begin_cut_off(requests, "too many requests wait for its daemon");
	if (requests->state != SLOT_CONNECTED)
		return;
	requests->ring[requests->added % RING_SIZE] = request;
	WRITE_ONCE(requests->added, requests->added + 1);
}

static bool has_turn(const struct slot_requests *requests, const struct qprnic_slot_client *client)
{
	u64 taken = READ_ONCE(requests->taken);
	s64 backlog = READ_ONCE(requests->added) - taken;

	return backlog < FREE_BACKLOG || (client->ticket <= taken && backlog < CLIENT_BACKLOG);
}

/* Returns with the client's lock held, unless the process is killed first. */
static int begin_turn(struct slot_requests *requests, struct qprnic_slot_client *client)
{
	int idle_rounds = 0;

	if (mutex_lock_killable(&client->lock))
		return -EINTR;
	for (;;) {
		u64 taken = READ_ONCE(requests->taken);
		long left = wait_event_killable_timeout(requests->clients,
							has_turn(requests, client),
							msecs_to_jiffies(ROUND_MS));

		if (left > 0)
			return 0;
		if (left < 0) {
			mutex_unlock(&client->lock);
			return -EINTR;
		}
		/* A daemon that serves others is not to blame for this wait. */
		idle_rounds = taken == READ_ONCE(requests->taken) ? idle_rounds + 1 : 0;
		if (idle_rounds == ROUNDS)
			cut_off(requests, "its daemon takes no requests");
	}
}

static void end_turn(struct slot_requests *requests, struct qprnic_slot_client *client)
{
	client->ticket = READ_ONCE(requests->added);
	mutex_unlock(&client->lock);
}

static bool is_within_bar(const struct slot *slot, u8 bar, u32 offset, u8 size)
{
	return !WARN_ON_ONCE(bar >= QPRNIC_SLOT_BARS || (size != 4 && size != 8)) &&
	       IS_ALIGNED(offset, size) && offset < slot->card.bar_sizes[bar];
}

static u64 read_register(struct slot *slot, struct qprnic_slot_request request)
{
	struct slot_requests *requests = &slot->requests;
	struct pending_read read = { .done = COMPLETION_INITIALIZER_ONSTACK(read.done) };
	int round;

	scoped_guard(raw_spinlock_irqsave, &requests->lock) {
		if (requests->state == SLOT_CUT_OFF)
			return U64_MAX;
		read.id = ++requests->last_read_id;
		list_add_tail(&read.link, &requests->reads);
		request.id = read.id;
		add_request(requests, request);
	}
	wake_daemon(slot);
	for (round = 0; round < ROUNDS; round++)
		if (wait_for_completion_timeout(&read.done, msecs_to_jiffies(ROUND_MS)))
			return read.value;
	cut_off(requests, "its daemon does not answer");
	wait_for_completion(&read.done);
	return read.value;
}

static u64 io_read(struct qprnic_slot_io *io, struct qprnic_slot_client *client, u8 bar, u32 offset,
		   u8 size)
{
	struct qprnic_slot_request request = {
		.type = QPRNIC_SLOT_READ, .bar = bar, .size = size, .offset = offset,
	};
	struct slot *slot = slot_of_io(io);
	u64 value;

	might_sleep();
	if (!is_within_bar(slot, bar, offset, size) ||
	    (client && begin_turn(&slot->requests, client)))
		return U64_MAX;
	value = read_register(slot, request);
	if (client)
		end_turn(&slot->requests, client);
	return value;
}

static struct qprnic_slot_request write_request(u8 bar, u32 offset, u32 value)
{
	return (struct qprnic_slot_request){
		.type = QPRNIC_SLOT_WRITE, .bar = bar, .size = sizeof(value), .offset = offset,
		.value = value, .cpu = raw_smp_processor_id(),
	};
}

static void io_write(struct qprnic_slot_io *io, u8 bar, u32 offset, u32 value)
{
	struct slot *slot = slot_of_io(io);

	if (!is_within_bar(slot, bar, offset, sizeof(value)))
		return;
	scoped_guard(raw_spinlock_irqsave, &slot->requests.lock)
		add_request(&slot->requests, write_request(bar, offset, value));
	wake_daemon(slot);
}

/*
 * Returns false if an equal doorbell still waits. The daemon will take that one under the lock, and
 * so will see whatever the caller has written to memory by now.
 */
static bool add_doorbell(struct slot_requests *requests, struct qprnic_slot_request doorbell)
{
	u64 key = (u64)doorbell.offset << 32 | doorbell.value;
	u16 *index = &requests->doorbells[hash_64(key, SLOT_DOORBELL_HASH_BITS)];

	lockdep_assert_held(&requests->lock);

	if ((*index - requests->taken) % RING_SIZE < requests->added - requests->taken &&
	    !memcmp(&requests->ring[*index], &doorbell, offsetof(typeof(doorbell), cpu)))
		return false;
	*index = requests->added % RING_SIZE;
	add_request(requests, doorbell);
	return true;
}

static void io_ring(struct qprnic_slot_io *io, struct qprnic_slot_client *client, u8 bar,
		    u32 offset, u32 value)
{
	struct slot *slot = slot_of_io(io);
	bool added;

	if (!is_within_bar(slot, bar, offset, sizeof(value)) ||
	    (client && begin_turn(&slot->requests, client)))
		return;
	scoped_guard(raw_spinlock_irqsave, &slot->requests.lock)
		added = add_doorbell(&slot->requests, write_request(bar, offset, value));
	if (client)
		end_turn(&slot->requests, client);
	if (added)
		wake_daemon(slot);
}

static void add_bus_master(struct slot_requests *requests)
{
	struct qprnic_slot_request request = {
		.type = QPRNIC_SLOT_BUS_MASTER, .value = requests->bus_master,
	};

	add_request(requests, request);
	irq_work_queue(&requests->wake_work);
}

void slot_set_bus_master(struct slot *slot, bool on)
{
	struct slot_requests *requests = &slot->requests;

	scoped_guard(raw_spinlock_irqsave, &requests->lock) {
		if (requests->bus_master != on) {
			requests->bus_master = on;
			add_bus_master(requests);
		}
	}
}

void slot_reset_function(struct slot *slot)
{
	struct slot_requests *requests = &slot->requests;

	scoped_guard(raw_spinlock_irqsave, &requests->lock) {
		requests->bus_master = false;
		add_request(requests, (struct qprnic_slot_request){ .type = QPRNIC_SLOT_RESET });
	}
	irq_work_queue(&requests->wake_work);
}

void slot_notify(struct slot *slot, enum qprnic_slot_request_type type, int err)
{
	scoped_guard(raw_spinlock_irqsave, &slot->requests.lock) {
		__set_bit(type, &slot->requests.notices);
		if (type == QPRNIC_SLOT_PLUGGED)
			slot->requests.plug_error = -err;
	}
	wake_daemon(slot);
}

bool slot_has_requests(struct slot *slot)
{
	struct slot_requests *requests = &slot->requests;
	bool has;

	scoped_guard(raw_spinlock_irqsave, &requests->lock)
		has = requests->added != requests->taken || requests->notices;
	return has;
}

static struct qprnic_slot_request take_notice(struct slot_requests *requests)
{
	u8 type = __ffs(requests->notices);

	__clear_bit(type, &requests->notices);
	return (struct qprnic_slot_request){
		.type = type,
		.value = type == QPRNIC_SLOT_PLUGGED ? requests->plug_error : 0,
	};
}

size_t slot_take_requests(struct slot *slot, struct qprnic_slot_request *to, size_t room)
{
	struct slot_requests *requests = &slot->requests;
	size_t count = 0;

	scoped_guard(raw_spinlock_irqsave, &requests->lock) {
		while (count < room && requests->taken != requests->added) {
			to[count++] = requests->ring[requests->taken % RING_SIZE];
			WRITE_ONCE(requests->taken, requests->taken + 1);
		}
		while (count < room && requests->notices)
			to[count++] = take_notice(requests);
	}
	if (count && wq_has_sleeper(&requests->clients))
		wake_up_all(&requests->clients);
	return count;
}

static void answer_read(struct slot_requests *requests, u32 id, u64 value)
{
	struct pending_read *read;

	lockdep_assert_held(&requests->lock);

	if (requests->state != SLOT_CONNECTED)
		return;
	list_for_each_entry(read, &requests->reads, link) {
		if (read->id == id) {
			finish_read(read, value);
			return;
		}
	}
}

void slot_reply(struct slot *slot, u32 id, u64 value)
{
	scoped_guard(raw_spinlock_irqsave, &slot->requests.lock)
		answer_read(&slot->requests, id, value);
}

static int end_cut_off(struct slot_requests *requests)
{
	lockdep_assert_held(&requests->lock);

	if (requests->state != SLOT_CUT_OFF || test_bit(QPRNIC_SLOT_CUT_OFF, &requests->notices))
		return -EINVAL;
	WRITE_ONCE(requests->state, SLOT_CONNECTED);
	if (requests->bus_master)
		add_bus_master(requests);
	return 0;
}

/* Fails unless the daemon knows that it was cut off, for only then has it ended its DMA. */
int slot_connect(struct slot *slot)
{
	int err;

	scoped_guard(raw_spinlock_irqsave, &slot->requests.lock)
		err = end_cut_off(&slot->requests);
	return err;
}

/* For a daemon that has closed its file. The next daemon gets nothing that was meant for it. */
void slot_disconnect(struct slot *slot)
{
	struct slot_requests *requests = &slot->requests;

	cut_off(requests, NULL);
	flush_work(&requests->cut_off_work);
	scoped_guard(raw_spinlock_irqsave, &requests->lock)
		requests->notices = 0;
}

int slot_requests_init(struct slot *slot)
{
	struct slot_requests *requests = &slot->requests;

	requests->ring = kvcalloc(RING_SIZE, sizeof(*requests->ring), GFP_KERNEL);
	if (!requests->ring)
		return -ENOMEM;
	raw_spin_lock_init(&requests->lock);
	INIT_LIST_HEAD(&requests->reads);
	init_waitqueue_head(&requests->clients);
	init_irq_work(&requests->wake_work, wake_work);
	INIT_WORK(&requests->cut_off_work, cut_off_work);
	slot->io.read = io_read;
	slot->io.write = io_write;
	slot->io.ring = io_ring;
	return 0;
}

void slot_requests_cleanup(struct slot *slot)
{
	irq_work_sync(&slot->requests.wake_work);
	kvfree(slot->requests.ring);
}
