/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a program can do to its own QPs, as the input directs. */
#ifndef QPRNIC_FUZZ_PROCESS_H
#define QPRNIC_FUZZ_PROCESS_H

#include "support/input.h"
#include "support/testbed.h"

/* A small testbed. The three low bits of @choice select RoCE, and with it paging and XRC. */
struct testbed_options process_testbed(uint8_t choice);
/* Picks any kind of QP except the neighbour's. */
enum testbed_qp_kind process_pick(const struct testbed *testbed, struct input *input);

/* Gives each QP a first receive. */
void process_start(struct testbed *testbed);

/* Posts a send or a receive, which may be nonsense, or polls, or lets the adapters work. */
void process_act(struct testbed *testbed, struct input *input);

#endif
