// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The records of all objects in the process's tracked contexts. */
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "sanitizer.h"

pid_t qprnic_pid;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pthread_t holder;
static void *by_object;
static void *by_lkey;
static LIST_HEAD(regions);
static LIST_HEAD(others);
/* The process is the child of one that had tracked objects, and so has the checked verbs. */
static bool has_inherited;

void qprnic_records_lock(void)
{
	pthread_mutex_lock(&lock);
	holder = pthread_self();
}

void qprnic_records_unlock(void)
{
	holder = 0;
	pthread_mutex_unlock(&lock);
}

bool qprnic_records_held(void)
{
	return holder == pthread_self();
}

static int order(uintptr_t one, uintptr_t other)
{
	return (one > other) - (one < other);
}

static int compare_objects(const void *one, const void *other)
{
	const struct qprnic_record *a = one, *b = other;

	return order(a->object, b->object);
}

static int compare_lkeys(const void *one, const void *other)
{
	const struct qprnic_record *a = one, *b = other;

	return order(a->context, b->context) ?: order(a->number, b->number);
}

static struct qprnic_record *find(const struct qprnic_record *like, void **tree,
				  __compar_fn_t compare)
{
	struct qprnic_record **found = tfind(like, tree, compare);

	return found ? *found : NULL;
}

/* Accepts NULL, and returns @record. */
static struct qprnic_record *unlink_record(struct qprnic_record *record)
{
	if (!record)
		return NULL;
	tdelete(record, &by_object, compare_objects);
	if (record->kind == QPRNIC_OBJECT_MR)
		tdelete(record, &by_lkey, compare_lkeys);
	list_del(&record->link);
	return record;
}

/* An object that was unimported, or destroyed by another process, has left its record behind. */
void qprnic_record_add(struct qprnic_record *record)
{
	bool is_mr = record->kind == QPRNIC_OBJECT_MR;

	qprnic_records_lock();
	free(unlink_record(find(record, &by_object, compare_objects)));
	if (is_mr)
		free(unlink_record(find(record, &by_lkey, compare_lkeys)));
	list_add(is_mr ? &regions : &others, &record->link);
	if (!tsearch(record, &by_object, compare_objects) ||
	    (is_mr && !tsearch(record, &by_lkey, compare_lkeys)))
		free(unlink_record(record));
	qprnic_records_unlock();
}

struct qprnic_record *qprnic_record_take(const void *object)
{
	struct qprnic_record *record, like = { .object = hide(object) };

	qprnic_records_lock();
	record = unlink_record(find(&like, &by_object, compare_objects));
	qprnic_records_unlock();
	return record;
}

static void drop_from(struct list_head *list, struct ibv_context *context)
{
	struct qprnic_record *record, *next;

	list_for_each_safe(list, record, next, link)
		if (record->context == hide(context))
			free(unlink_record(record));
}

void qprnic_records_drop(struct ibv_context *context)
{
	qprnic_records_lock();
	drop_from(&regions, context);
	drop_from(&others, context);
	qprnic_records_unlock();
}

bool qprnic_find_mr(struct ibv_context *context, uint32_t lkey, bool vet,
		    struct qprnic_record *copy)
{
	struct qprnic_record *record, like = { .context = hide(context), .number = lkey };

	qprnic_records_lock();
	record = find(&like, &by_lkey, compare_lkeys);
	if (record) {
		*copy = *record;
		record->is_vetted |= vet && record->maker != qprnic_pid;
	}
	qprnic_records_unlock();
	return record;
}

bool qprnic_is_registered(uintptr_t start, size_t length)
{
	const struct qprnic_record *record;
	bool found = false;

	qprnic_records_lock();
	list_for_each(&regions, record, link) {
		uintptr_t first = (uintptr_t)reveal(record->region.start);

		found = first < start ? start - first < record->region.length :
					record->region.length && first - start < length;
		if (found)
			break;
	}
	qprnic_records_unlock();
	return found;
}

/* With @for_child, every tracked object gets the checked verbs, and otherwise its own again. */
static void choose_verbs(bool for_child)
{
	const struct qprnic_record *record;

	if (has_inherited)
		return;
	list_for_each(&others, record, link) {
		struct qprnic_context *context = to_context(reveal(record->context));
		bool checked = for_child || context->is_checked;

		if (record->kind == QPRNIC_OBJECT_CONTEXT) {
			qprnic_set_post_checks(&context->verbs, checked);
			qprnic_set_poll_checks(&context->verbs, checked);
		} else if (record->kind == QPRNIC_OBJECT_QP) {
			qprnic_set_send_checks(&to_qp(reveal(record->object))->verbs.qp_ex,
					       checked);
		} else if (record->kind == QPRNIC_OBJECT_CQ) {
			qprnic_set_cq_checks(reveal(record->object), checked);
		}
	}
}

/*
 * The parent does this for its child, which may lack parts of the heap: programs keep registered
 * pages from their children, and an object can lie in such a page.
 */
static void before_fork(void)
{
	qprnic_records_lock();
	choose_verbs(true);
}

static void in_parent(void)
{
	choose_verbs(false);
	qprnic_records_unlock();
}

static void in_child(void)
{
	qprnic_pid = getpid();
	has_inherited = !list_empty_nocheck(&others);
	qprnic_records_unlock();
}

static void start_once(void)
{
	qprnic_pid = getpid();
	pthread_atfork(before_fork, in_parent, in_child);
}

void qprnic_records_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_once);
}
