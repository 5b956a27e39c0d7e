// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The choice of the events at which faults fire, and of the hooks that they need. */
#include "faults/faults.h"

#include <inttypes.h>

/* SplitMix64, whose streams differ at once even for seeds that are neighbours. */
uint64_t fault_random(struct fault *fault)
{
	uint64_t mixed = fault->random += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

static bool is_sampled(struct fault *fault)
{
	return (double)(fault_random(fault) >> 11) * 0x1p-53 < fault->spec.probability;
}

struct reason fault_reason(const struct fault *fault)
{
	const struct fault_spec *spec = &fault->spec;

	return reason_about(
		reason_new(QPRNIC_REASON_INJECTED, "fault %" PRIu64 " of %s struck: %s%s%s",
			   fault->id, nic_label(&fault->set->function->nic),
			   fault_kind_name(spec->kind), *spec->text ? " " : "", spec->text),
		fault->id);
}

void fault_journal(const struct fault *fault)
{
	journal_add(&nic_records(&fault->set->function->nic)->journal,
		    (struct journal_subject){ .is_fault = true }, fault_reason(fault),
		    "a fault was injected");
}

bool fault_fires(struct fault *fault)
{
	if (fault_is_spent(fault) || fault_is_waiting(fault) || ++fault->seen < fault->spec.nth ||
	    ((fault->spec.given & SET_PROBABILITY) && !is_sampled(fault)))
		return false;
	fault->hits++;
	fault_journal(fault);
	if (fault_is_spent(fault))
		faults_attach(fault->set);
	return true;
}

static bool needs_filter(struct fault *fault)
{
	const struct held_frames *held = &fault->set->held;

	/* RoCE's connections are made by the guests, so only their frames can be got at. */
	if (fault->spec.trigger == ON_CONNECTION)
		return nic_is_roce(&fault->set->function->nic) &&
		       (!fault_is_spent(fault) || clock_now() < fault_last_stalled(fault)->until);
	return fault->spec.trigger == ON_PACKET &&
	       (!fault_is_spent(fault) || (fault->spec.kind == FAULT_REORDER && held->count));
}

static bool needs_hooks(const struct fault *fault)
{
	/* Only the next command shows that a reset has ended a stall. */
	return !fault_is_spent(fault) ||
	       (fault->spec.kind == FAULT_STALL_COMMAND && fault->holding);
}

void faults_attach(struct faults *faults)
{
	struct nic *nic = &faults->function->nic;
	struct fault *fault;

	nic->faults = faults->injected_errors.used ? &faults->hooks : NULL;
	nic->port.filter = NULL;
	TAILQ_FOREACH(fault, &faults->all, link) {
		if (fault_is_waiting(fault))
			continue;
		if (needs_filter(fault))
			nic->port.filter = &faults->filter;
		else if (needs_hooks(fault))
			nic->faults = &faults->hooks;
	}
}
