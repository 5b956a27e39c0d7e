/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The switch's ports, as an operator names them. */
#ifndef QPRNIC_CONTROL_PORTS_H
#define QPRNIC_CONTROL_PORTS_H

#include "faults/faults.h"
#include "switch/tap.h"

/* An adapter or a tap. */
struct port {
	unsigned int number;	 /* from 1 */
	const char *name;	 /* optional */
	const char *pci_address; /* only a slot card has one */
	struct function *function;
	struct faults *faults;
	struct tap *tap;
};

struct ports {
	struct port *first;
	unsigned int count;
};

#define ports_for_each(ports, port) \
	for ((port) = (ports).first; (port) < (ports).first + (ports).count; (port)++)

static inline struct switch_port *port_on_switch(const struct port *port)
{
	return port->tap ? &port->tap->port : &port->function->nic.port;
}

static inline const char *port_kind(const struct port *port)
{
	return port->tap ? "tap" : port->function->nic.protocol->name;
}

/* What a tap puts into the switch is what qprnicd has received. */
static inline const struct port_traffic *port_traffic(const struct port *port,
						      enum qprnic_direction direction)
{
	return &port_on_switch(port)->traffic[port->tap ? !direction : direction];
}

/* Narrows @ports to the one with this number or name. NULL keeps them all. */
bool ports_select(struct ports *ports, const char *wanted, struct errmsg *errmsg);

#endif
