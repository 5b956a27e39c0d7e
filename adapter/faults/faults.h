/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Faults on demand. They outlast a reset of the card, and stay listed once they are spent. */
#ifndef QPRNIC_FAULTS_FAULTS_H
#define QPRNIC_FAULTS_FAULTS_H

#include "faults/set.h"

void faults_init(struct faults *faults, struct function *function);

/* @added is NULL for link-up, which only clears. */
bool faults_add(struct faults *faults, const struct fault_spec *spec, struct fault **added,
		struct errmsg *errmsg);
/* NULL if there is none. */
struct fault *faults_find(struct faults *faults, uint64_t id);
void fault_clear(struct fault *fault);
void faults_clear(struct faults *faults);

#endif
