// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Explains why rdma_cm has refused a call. rdma_cm refuses before it calls a driver, and has no
 * tracepoint there, so this file probes its functions while the parameter "explain" is set. It
 * reads only the public part of an rdma_cm_id, and logs nothing where it would have to guess.
 */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#include "ib_explain.h"

/* What rdma_cm puts in front of a request's private data. */
#define CM_HEADER_SIZE	36
#define RESOLVERS	64

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_storage storage;
};

/* The arguments of a probed call. What they point to stays valid until the call returns. */
struct call {
	struct rdma_cm_id *id;
	union {
		const union address *address;
		const struct rdma_conn_param *param;
		const struct rdma_cm_event *event;
		unsigned long number;
	};
	const union address *destination;
};

struct probe {
	struct kretprobe kretprobe;
	void (*explain)(const struct call *call, int err);
};

/* Address resolution fails in a worker, so remember the last callers of rdma_resolve_addr(). */
static struct resolver {
	const struct rdma_cm_id *id;
	struct qprnic_caller caller;
} resolvers[RESOLVERS];
static unsigned int resolver_count;
static DEFINE_RAW_SPINLOCK(resolvers_lock);	/* protects the two above */

static bool is_ip(const union address *address)
{
	return address && (address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6);
}

static bool is_wildcard(const union address *address)
{
	return address->any.sa_family == AF_INET ? !address->v4.sin_addr.s_addr :
						   ipv6_addr_any(&address->v6.sin6_addr);
}

/* As a destination, rdma_cm takes a wildcard for loopback too. */
static bool is_loopback(const union address *address)
{
	return is_wildcard(address) ||
	       (address->any.sa_family == AF_INET ? ipv4_is_loopback(address->v4.sin_addr.s_addr) :
						    ipv6_addr_loopback(&address->v6.sin6_addr));
}

static bool lacks_scope(const union address *address)
{
	return address->any.sa_family == AF_INET6 && !address->v6.sin6_scope_id &&
	       (ipv6_addr_type(&address->v6.sin6_addr) & IPV6_ADDR_LINKLOCAL);
}

static const union address *source_of(const struct rdma_cm_id *id)
{
	return (const union address *)&id->route.addr.src_addr;
}

static void refuse_scope(const char *verb, const union address *address)
{
	qprnic_refuse(-EINVAL, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
		      "%pISc is link-local, and sin6_scope_id is 0", address);
}

static void refuse_loopback(int err, const char *verb, const union address *address)
{
	qprnic_refuse(err, QPRNIC_REASON_NO_RDMA_DEVICE, verb,
		      "dst_addr %pISc means loopback, which neither RoCE nor iWARP has", address);
}

static void refuse_taken(int err, const char *verb, const union address *address)
{
	qprnic_refuse(err, QPRNIC_REASON_ADDRESS_IN_USE, verb,
		      "the port of %pISpc is taken, on that address or by a wildcard", address);
}

static void explain_source(const struct rdma_cm_id *id, const union address *address, int err,
			   const char *verb)
{
	struct rdma_dev_addr found = { .net = id->route.addr.dev_addr.net };
	bool exists = is_wildcard(address) || !rdma_translate_ip(&address->any, &found);
	/* sin_port and sin6_port are at the same offset. */
	u16 port = ntohs(address->v4.sin_port);

	if (err == -EADDRNOTAVAIL && !exists)
		qprnic_refuse(err, QPRNIC_REASON_NO_RDMA_DEVICE, verb,
			      "no interface has the address %pISc", address);
	else if ((err == -EADDRNOTAVAIL || err == -EADDRINUSE) && port)
		refuse_taken(err, verb, address);
	else if (err == -ENODEV && !id->device)
		qprnic_refuse(err, QPRNIC_REASON_NO_RDMA_DEVICE, verb,
			      "no RDMA device has the address %pISc", address);
	else if (err == -EACCES && port && port < PROT_SOCK)
		qprnic_refuse(err, QPRNIC_REASON_NOT_PERMITTED, verb,
			      "the port is %u, and one below %d needs CAP_NET_BIND_SERVICE", port,
			      PROT_SOCK);
	else if (err == -EINVAL && lacks_scope(address))
		refuse_scope(verb, address);
}

static void explain_bind(const struct call *call, int err)
{
	const union address *address = call->address;

	if (!is_ip(address))
		return;
	if (err != -EINVAL || lacks_scope(address))
		explain_source(call->id, address, err, "rdma_bind_addr");
	/* A wildcard with no port may be rdma_listen()'s own implicit bind. */
	else if (!is_wildcard(address) || address->v4.sin_port)
		qprnic_refuse(err, QPRNIC_REASON_CM_ORDER, "rdma_bind_addr",
			      "the id is bound already, to %pISpc", source_of(call->id));
}

static void explain_resolve_addr(const struct call *call, int err)
{
	const union address *source = is_ip(call->address) ? call->address : source_of(call->id);
	const union address *destination = call->destination;
	const char *verb = "rdma_resolve_addr";

	if (!is_ip(destination) || !is_ip(source))
		return;
	if (err == -ENETUNREACH || err == -EHOSTUNREACH)
		qprnic_refuse(err, QPRNIC_REASON_UNREACHABLE, verb,
			      "there is no route to dst_addr %pISc", destination);
	else if (err == -EINVAL && source->any.sa_family != destination->any.sa_family)
		qprnic_refuse(err, QPRNIC_REASON_BAD_ATTRIBUTE, verb,
			      "the source %pISc and dst_addr %pISc differ in their IP version",
			      source, destination);
	else if (err == -EINVAL && !call->id->device && is_loopback(destination))
		refuse_loopback(err, verb, destination);
	else if (is_ip(call->address))
		explain_source(call->id, source, err, verb);
}

static void explain_resolve_route(const struct call *call, int err)
{
	const union address *destination = (const void *)&call->id->route.addr.dst_addr;
	const char *verb = "rdma_resolve_route";

	if (err == -EINVAL && !call->number)
		qprnic_refuse(err, QPRNIC_REASON_BAD_ATTRIBUTE, verb, "timeout_ms is 0");
	else if (err == -ENODEV && is_ip(destination) && is_loopback(destination))
		refuse_loopback(err, verb, destination);
}

static void explain_listen(const struct call *call, int err)
{
	const union address *address = source_of(call->id);

	/* Skip the per-device copies of a wildcard listener: their parent fails too. */
	if (!is_ip(address) || (call->id->device && is_wildcard(address)))
		return;
	if ((err == -EADDRINUSE || err == -EADDRNOTAVAIL) && address->v4.sin_port)
		refuse_taken(err, "rdma_listen", address);
}

/* iWARP takes private data of any length, and its EINVAL may come from the adapter. */
static bool is_invalid_on_roce(const struct call *call, int err)
{
	return err == -EINVAL && call->id->device && call->id->device->node_type == RDMA_NODE_IB_CA;
}

static void check_private_data(const struct call *call, const char *verb, u32 max)
{
	if (call->param)
		qprnic_check_limit(verb, "private_data_len", call->param->private_data_len, 0,
				   max);
}

static void explain_connect(const struct call *call, int err)
{
	u32 room = call->id->qp_type == IB_QPT_UD ? IB_CM_SIDR_REQ_PRIVATE_DATA_SIZE :
						    IB_CM_REQ_PRIVATE_DATA_SIZE;

	if (!is_invalid_on_roce(call, err))
		return;
	if (call->id->route.num_pri_alt_paths)
		check_private_data(call, "rdma_connect", room - CM_HEADER_SIZE);
	else
		qprnic_refuse(err, QPRNIC_REASON_CM_ORDER, "rdma_connect",
			      "the id's route is not resolved");
}

static void explain_accept(const struct call *call, int err)
{
	u32 room = call->id->qp_type == IB_QPT_UD ? IB_CM_SIDR_REP_PRIVATE_DATA_SIZE :
						    IB_CM_REP_PRIVATE_DATA_SIZE;

	if (is_invalid_on_roce(call, err))
		check_private_data(call, "rdma_accept", room);
}

static void remember_resolver(const struct rdma_cm_id *id)
{
	struct resolver resolver = { id, qprnic_current_caller() };
	unsigned long flags;

	raw_spin_lock_irqsave(&resolvers_lock, flags);
	resolvers[resolver_count++ % RESOLVERS] = resolver;
	raw_spin_unlock_irqrestore(&resolvers_lock, flags);
}

static struct qprnic_caller resolver_of(const struct rdma_cm_id *id)
{
	struct qprnic_caller caller = { .name = "rdma_cm" };
	unsigned long flags;
	unsigned int i;

	raw_spin_lock_irqsave(&resolvers_lock, flags);
	/* The newest match wins, since a later id may have the address of a freed one. */
	for (i = 0; i < RESOLVERS; i++) {
		const struct resolver *resolver = &resolvers[(resolver_count + i) % RESOLVERS];

		if (resolver->id == id)
			caller = resolver->caller;
	}
	raw_spin_unlock_irqrestore(&resolvers_lock, flags);
	return caller;
}

static void explain_address_error(const struct rdma_cm_id *id, int err)
{
	const struct rdma_addr *addr = &id->route.addr;
	struct qprnic_caller caller = resolver_of(id);
	const char *verb = "rdma_resolve_addr";
	const struct net_device *netdev;

	guard(rcu)();

	netdev = dev_get_by_index_rcu(addr->dev_addr.net, addr->dev_addr.bound_dev_if);
	if (!netdev)
		return;
	if (!netif_carrier_ok(netdev))
		qprnic_refuse_for(&caller, err, QPRNIC_REASON_LINK_DOWN, verb,
				  "the route to dst_addr %pISc is through %s, which has no link",
				  &addr->dst_addr, netdev->name);
	else if (err == -ETIMEDOUT)
		qprnic_refuse_for(&caller, err, QPRNIC_REASON_UNREACHABLE, verb,
				  "no neighbour on %s answered for dst_addr %pISc in time",
				  netdev->name, &addr->dst_addr);
	else if (err == -ENODEV)
		qprnic_refuse_for(&caller, err, QPRNIC_REASON_NO_RDMA_DEVICE, verb,
				  "the route to dst_addr %pISc is through %s, which has no RDMA device",
				  &addr->dst_addr, netdev->name);
}

static bool of_other_driver(const struct rdma_cm_id *id)
{
	return id->device && id->device->ops.owner != THIS_MODULE;
}

static int on_entry(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct call *call = (struct call *)instance->data;

	call->id = (void *)regs_get_kernel_argument(regs, 0);
	call->number = regs_get_kernel_argument(regs, 1);
	call->destination = (void *)regs_get_kernel_argument(regs, 2);
	return 0;
}

static int on_resolve(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	remember_resolver((void *)regs_get_kernel_argument(regs, 0));
	return on_entry(instance, regs);
}

/* Returns 1 to skip the return handler, since the id may be freed by then. */
static int on_event(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	const struct call *call = (struct call *)instance->data;

	on_entry(instance, regs);
	if (call->event->event == RDMA_CM_EVENT_ADDR_ERROR && !of_other_driver(call->id))
		explain_address_error(call->id, call->event->status);
	return 1;
}

static int on_return(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	const struct call *call = (struct call *)instance->data;
	struct kretprobe *kretprobe = get_kretprobe(instance);
	int err = regs_return_value(regs);

	if (err && kretprobe && !of_other_driver(call->id))
		container_of(kretprobe, struct probe, kretprobe)->explain(call, err);
	return 0;
}

static const struct {
	const char *symbol;
	kretprobe_handler_t on_entry;
	void (*explain)(const struct call *call, int err);
} targets[] = {
	{ "ucma_event_handler", on_event },
	{ "rdma_bind_addr", on_entry, explain_bind },
	{ "rdma_resolve_addr", on_resolve, explain_resolve_addr },
	{ "rdma_resolve_route", on_entry, explain_resolve_route },
	{ "rdma_listen", on_entry, explain_listen },
	{ "rdma_connect_locked", on_entry, explain_connect },
	{ "rdma_accept", on_entry, explain_accept },
};

/* Protects the variables below. */
static DEFINE_MUTEX(probes_lock);
static struct probe probes[ARRAY_SIZE(targets)];
static struct kretprobe *kretprobes[ARRAY_SIZE(targets)];
static bool started, armed;

static int arm(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(targets); i++) {
		probes[i].explain = targets[i].explain;
		probes[i].kretprobe = (struct kretprobe){
			.kp.symbol_name = targets[i].symbol,
			.entry_handler = targets[i].on_entry,
			.handler = on_return,
			.data_size = sizeof(struct call),
		};
		kretprobes[i] = &probes[i].kretprobe;
	}
	return register_kretprobes(kretprobes, ARRAY_SIZE(kretprobes));
}

static void set_armed(bool wanted)
{
	int err = 0;

	lockdep_assert_held(&probes_lock);

	if (wanted && !armed)
		err = arm();
	else if (armed && !wanted)
		unregister_kretprobes(kretprobes, ARRAY_SIZE(kretprobes));
	/* -ENOENT means that rdma_ucm is not loaded yet. */
	if (err && err != -ENOENT)
		pr_info(KBUILD_MODNAME ": cannot probe rdma_cm for reasons: %pe\n", ERR_PTR(err));
	armed = wanted && !err;
}

void qprnic_cm_probes_update(void)
{
	guard(mutex)(&probes_lock);

	set_armed(started && qprnic_explains());
}

static int module_changed(struct notifier_block *block, unsigned long state, void *data)
{
	const struct module *module = data;

	if (strcmp(module->name, "rdma_ucm"))
		return NOTIFY_DONE;

	guard(mutex)(&probes_lock);

	set_armed(state == MODULE_STATE_LIVE && started && qprnic_explains());
	return NOTIFY_DONE;
}

static struct notifier_block module_notifier = { .notifier_call = module_changed };

static void set_started(bool now)
{
	scoped_guard(mutex, &probes_lock)
		started = now;
	qprnic_cm_probes_update();
}

void qprnic_cm_probes_start(void)
{
	register_module_notifier(&module_notifier);
	set_started(true);
}

void qprnic_cm_probes_stop(void)
{
	unregister_module_notifier(&module_notifier);
	set_started(false);
}
