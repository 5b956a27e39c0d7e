/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The answer to "metrics": Prometheus' text format, under the key "metrics". */
#ifndef QPRNIC_CONTROL_METRICS_H
#define QPRNIC_CONTROL_METRICS_H

#include "control/answers.h"

json_object *answer_metrics(struct ports ports);

#endif
