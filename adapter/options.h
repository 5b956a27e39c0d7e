/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The command line of qprnicd. */
#ifndef QPRNIC_OPTIONS_H
#define QPRNIC_OPTIONS_H

#include "pci/function.h"
#include "switch/tap.h"

enum {
	MAX_ADAPTERS = 64,
	MAX_TAPS = 8,
};

static_assert(MAX_ADAPTERS + MAX_TAPS <= SWITCH_PORTS);

struct options {
	const char *control;
	unsigned int adapter_count;
	unsigned int slot_count; /* how many of the adapters are slot cards */
	struct function_config adapters[MAX_ADAPTERS];
	const char *adapter_names[MAX_ADAPTERS];
	unsigned int tap_count;
	struct tap_config taps[MAX_TAPS];
};

/* Exits for --help and --version, and with status 2 and the cause for a mistake. */
void options_parse(struct options *options, int argc, char **argv);

#endif
