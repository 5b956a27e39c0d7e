/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The provider's part in finding a program's bugs.
 *
 * A context is tracked if its card is strict, QPRNIC_EXPLAIN is set, or valgrind runs the program.
 * It then tells the card of each object that it makes. Its posts and polls are checked too if the
 * card is strict, under valgrind, and in the child of a fork. The tracked and the checked verbs
 * take the place of the plain ones, so the plain ones never test for any of this.
 */
#ifndef QPRNIC_PROVIDER_SANITIZER_H
#define QPRNIC_PROVIDER_SANITIZER_H

#include "provider.h"
#include "qprnic_note.h"

/* LeakSanitizer must not take our record of an object for a reference to it. */
typedef uintptr_t hidden_pointer;

static inline hidden_pointer hide(const void *pointer)
{
	return ~(uintptr_t)pointer;
}

static inline void *reveal(hidden_pointer hidden)
{
	return (void *)~hidden;
}

/* The memory of an MR. */
struct qprnic_region {
	hidden_pointer start;
	hidden_pointer pd;
	uint64_t iova;
	size_t length; /* zero if the memory has no address in the process */
	unsigned int access;
};

/* What is kept about one object of a tracked context. */
struct qprnic_record {
	hidden_pointer object;
	hidden_pointer context;
	enum qprnic_object_kind kind;
	uint32_t number; /* of a QP, the key of an MR or a window, and otherwise a handle */
	uint32_t id;	 /* the card's, for the record */
	uint16_t made_at;
	pid_t maker;
	bool is_vetted; /* a child of the maker has looked at whether it may use this MR */
	struct qprnic_region region;
	struct list_node link;
};

/* notes.c. These leave errno alone. A card that has failed takes no notes, and nobody minds. */
bool qprnic_send_note(struct ibv_context *context, struct qprnic_note *note);
void qprnic_sync_unmaps(struct ibv_context *context);
/* Puts a mistake into the journal. @format gives a line for what happened, and one for the facts. */
void qprnic_report(struct ibv_context *context, struct qprnic_note note, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* sites.c: the card's number for the place from which the program has called the provider. */
uint16_t qprnic_site(struct ibv_context *context);
void qprnic_free_sites(struct ibv_context *context);

/* Up to half of them are in the provider, libibverbs and librdmacm. */
enum {
	UNWOUND_CALLS = 14
};

/* unwind.c: the return addresses from the caller's outwards, and NULL where there are no more. */
void qprnic_unwind(void *calls[UNWOUND_CALLS]);

/* records.c */
/* The process's own pid, without a system call. It is set once a context is tracked. */
extern pid_t qprnic_pid;
/* Guards the records and the sites. A thread may ask whether it holds this lock itself. */
void qprnic_records_lock(void);
void qprnic_records_unlock(void);
bool qprnic_records_held(void);
void qprnic_records_start(void);
/* Takes over a record from malloc(), in place of any other for the same object. */
void qprnic_record_add(struct qprnic_record *record);
/* Hands the object's record to the caller. NULL if it has none. */
struct qprnic_record *qprnic_record_take(const void *object);
void qprnic_records_drop(struct ibv_context *context);
/* Copies the record of an MR. With @vet, the next caller finds it vetted. */
bool qprnic_find_mr(struct ibv_context *context, uint32_t lkey, bool vet,
		    struct qprnic_record *copy);
bool qprnic_is_registered(uintptr_t start, size_t length);

/* tracking.c */
void qprnic_start_tracking(struct ibv_context *verbs);
void qprnic_stop_tracking(struct ibv_context *context);

/* checks.c. The caller holds the queue's lock, and has not published the requests yet. */
void qprnic_check_sends(struct qprnic_qp *qp);
void qprnic_check_receives(struct ibv_context *context, struct qprnic_work_queue *rq);
/* The caller holds the CQ's lock, and has not retired the request yet. */
void qprnic_check_completion(struct ibv_context *context, struct qprnic_work_queue *wq,
			     const struct qprnic_cqe *cqe);

/* forks.c. Each reports the use of what a parent process has made, once. */
void qprnic_check_queue_owner(struct ibv_context *context, pid_t *owner, const char *verb,
			      uint32_t qpn);
void qprnic_check_mr_owner(struct ibv_context *context, const struct qprnic_record *mr,
			   uint32_t qpn);
void qprnic_check_destroyer(const struct qprnic_record *record, const char *verb);

/* asan.c */
void qprnic_asan_start(void);
bool qprnic_has_asan(void);
/* The first byte of the range that the program has freed, or that has left its scope, or NULL. */
void *qprnic_first_freed(void *start, size_t length);
/* Prints the stacks of that memory on stderr, as ASan's own reports do. */
void qprnic_describe_freed(void *byte);

/* post.c, post_ex.c and poll.c: each chooses between the plain and the checked verbs. */
void qprnic_set_post_checks(struct verbs_context *context, bool checked);
void qprnic_set_send_checks(struct ibv_qp_ex *qp, bool checked);
void qprnic_set_poll_checks(struct verbs_context *context, bool checked);
void qprnic_set_cq_checks(struct ibv_cq_ex *cq, bool checked);

#endif
