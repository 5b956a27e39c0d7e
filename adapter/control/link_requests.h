/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* "link set" and "link clear". Each answers with the links as they then are. */
#ifndef QPRNIC_CONTROL_LINK_REQUESTS_H
#define QPRNIC_CONTROL_LINK_REQUESTS_H

#include "control/answers.h"
#include "control/request.h"

json_object *handle_link_set(const struct request *request, struct ports ports);
json_object *handle_link_clear(struct ports ports);

#endif
