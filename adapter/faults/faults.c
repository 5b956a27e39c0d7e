// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Adding and clearing faults. */
#include "faults/faults.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"

static uint64_t last_id;

void faults_init(struct faults *faults, struct function *function)
{
	*faults = (struct faults){
		.function = function,
		.hooks = card_hooks,
		.filter.intercept = packets_intercept,
	};
	TAILQ_INIT(&faults->all);
	held_init(&faults->held, &function->nic.port);
}

struct fault *faults_find(struct faults *faults, uint64_t id)
{
	struct fault *fault;

	TAILQ_FOREACH(fault, &faults->all, link)
		if (fault->id == id)
			break;
	return fault;
}

void fault_clear(struct fault *fault)
{
	struct faults *faults = fault->set;

	timer_cancel(&fault->start_timer);
	card_release(fault);
	TAILQ_REMOVE(&faults->all, fault, link);
	faults->count--;
	free(fault);
	faults_attach(faults);
}

static void clear_some(struct faults *faults, bool (*wanted)(const struct fault *), size_t most)
{
	struct fault *fault = TAILQ_FIRST(&faults->all);

	while (fault && most) {
		struct fault *next = TAILQ_NEXT(fault, link);

		if (!wanted || wanted(fault)) {
			fault_clear(fault);
			most--;
		}
		fault = next;
	}
}

void faults_clear(struct faults *faults)
{
	clear_some(faults, NULL, MAX_FAULTS);
}

static bool cuts_link(const struct fault *fault)
{
	return fault->spec.kind == FAULT_LINK_DOWN;
}

/* The seed is shown with the settings, so that the same run can be asked for again. */
static void seed(struct fault *fault)
{
	struct fault_spec *spec = &fault->spec;

	if (!(spec->given & SET_SEED) &&
	    ((spec->given & SET_PROBABILITY) || spec->kind == FAULT_CORRUPT)) {
		spec->seed = arc4random();
		fault_spec_note(spec, "seed", text_of("%" PRIu64, spec->seed).text);
	}
	fault->random = spec->seed;
}

static bool can_take(struct faults *faults, const struct fault_spec *spec, struct errmsg *errmsg)
{
	if (spec->trigger == ON_PACKET && (spec->given & SET_OPCODE) &&
	    !nic_is_roce(&faults->function->nic))
		return errmsg_set(errmsg, "iWARP's frames are pieces of a TCP stream and have no "
					  "opcode; pick them by qp or direction");
	if (spec->trigger == ON_PAGE_FAULT && !nic_is_roce(&faults->function->nic))
		return errmsg_set(errmsg, "an iWARP card has no on-demand paging");
	if (faults->count == MAX_FAULTS)
		clear_some(faults, fault_is_over, 1);
	return faults->count < MAX_FAULTS ||
	       errmsg_set(errmsg, "an adapter has at most %d faults; clear some", MAX_FAULTS);
}

/* One that strikes at once is spent afterwards, even if there was nothing to strike. */
static bool start(struct fault *fault, struct errmsg *errmsg)
{
	bool struck;

	if (!fault_spec_is_immediate(&fault->spec))
		return true;
	struck = card_inject_now(fault, errmsg);
	fault->hits = fault->seen;
	fault->spec.count = fault->hits;
	if (struck)
		fault_journal(fault);
	return struck;
}

static void start_late(struct timer *timer)
{
	struct fault *fault = container_of(timer, struct fault, start_timer);
	struct errmsg errmsg;

	if (!start(fault, &errmsg))
		log_error("%s: fault %" PRIu64 " has started in vain: %s",
			  fault->set->function->nic.name, fault->id, errmsg.text);
	faults_attach(fault->set);
}

bool faults_add(struct faults *faults, const struct fault_spec *spec, struct fault **added,
		struct errmsg *errmsg)
{
	struct fault *fault;

	*added = NULL;
	if (spec->kind == FAULT_LINK_UP) {
		clear_some(faults, cuts_link, MAX_FAULTS);
		return true;
	}
	if (!can_take(faults, spec, errmsg))
		return false;
	fault = malloc(sizeof(*fault));
	if (!fault)
		return errmsg_set(errmsg, "qprnicd is out of memory");
	*fault = (struct fault){ .set = faults, .spec = *spec, .id = last_id + 1 };
	seed(fault);
	TAILQ_INSERT_TAIL(&faults->all, fault, link);
	faults->count++;

	fault->start_timer.expired = start_late;
	if (spec->after) {
		timer_start(&fault->start_timer, spec->after);
	} else if (!start(fault, errmsg)) {
		fault_clear(fault);
		return false;
	}
	last_id = fault->id;
	faults_attach(faults);
	*added = fault;
	return true;
}
