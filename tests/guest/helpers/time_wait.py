# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Avoids the use after free in cma_ib_handler() that Documentation/troubleshooting.md lists.

Under the checkers, NFS's client can need more than the half second of ib_cm's time-wait state to
destroy its QP. So a module lengthens that state, but only after a request that got no answer.
"""

from harness.kernel_warnings import build_module
from qprnic_lab import Guest, Lab

_SOURCE = r"""
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/tracepoint.h>
#include <linux/workqueue.h>

static unsigned long cm_work_handler, timeout_sends;
module_param(cm_work_handler, ulong, 0);
module_param(timeout_sends, ulong, 0);

static DEFINE_PER_CPU(struct timer_list *, time_wait);

static void lengthen(struct irq_work *work)
{
	mod_timer_pending(this_cpu_read(time_wait), jiffies + 30 * HZ);
	pr_info("time_wait: lengthened\n");
}

static DEFINE_PER_CPU(struct irq_work, lengthening) = IRQ_WORK_INIT(lengthen);

/* The timer's base is locked here, so the change waits until interrupts are on again. */
static void timer_started(void *data, struct timer_list *timer, unsigned long expiry)
{
	struct delayed_work *work = container_of(timer, struct delayed_work, timer);

	if (timer->function != delayed_work_timer_fn ||
		(unsigned long)work->work.func != cm_work_handler || !current_work() ||
		(unsigned long)current_work()->func != timeout_sends)
		return;
	this_cpu_write(time_wait, timer);
	irq_work_queue(this_cpu_ptr(&lengthening));
}

static void attach(struct tracepoint *tracepoint, void *err)
{
	if (!strcmp(tracepoint->name, "timer_start"))
		*(int *)err = tracepoint_probe_register(tracepoint, timer_started, NULL);
}

static int __init time_wait_init(void)
{
	int err = -ENOENT;

	if (cm_work_handler && timeout_sends)
		for_each_kernel_tracepoint(attach, &err);
	return err;
}
module_init(time_wait_init);

MODULE_DESCRIPTION("Lengthens ib_cm's time-wait state after a timeout");
MODULE_LICENSE("GPL");
"""
# Of the two functions that are named cm_work_handler, ib_cm's comes first, and iw_cm's second.
_ADDRESSES = """
    grep -E ' (cm_work_handler|timeout_sends)$' /proc/kallsyms |
    awk '!seen[$3]++ { print $3 "=0x" $1 }'
"""


def lengthen(lab: Lab, client: Guest) -> None:
    """Only KASAN would notice, and only on RoCE is there an ib_cm."""
    if lab.config.kernel == "debug" and lab.config.protocol == "roce":
        module = build_module(lab, "time_wait", _SOURCE)
        client.output(f"[[ -d /sys/module/time_wait ]] || insmod {module} $({_ADDRESSES})", 180)
