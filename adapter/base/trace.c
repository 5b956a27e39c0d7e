// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/trace.h"

const struct trace_hooks *trace_hooks;
