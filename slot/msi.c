// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * MSI-X, through a parent domain that has no interrupt controller behind it. The daemon's own
 * system call runs the handler if the vector's affinity has its CPU, and sends an IPI if not.
 */
#include "slot.h"

#include <linux/irq.h>
#include <linux/irqdomain.h>
#include <linux/msi.h>

static void handle_vector(void *data)
{
	struct slot_vector *vector = data;
	struct irq_data *irq;

	guard(rcu)();

	/* This is a full barrier, so the handler sees all that was written for a merged call. */
	xchg(&vector->in_flight, 0);
	irq = rcu_dereference(vector->irq);
	if (irq)
		generic_handle_irq_safe(irq->irq);
}

/* Returns false if this CPU is to handle the vector. */
static bool send_away(struct slot_vector *vector)
{
	const struct cpumask *cpus;
	struct irq_data *irq;

	guard(rcu)();

	irq = rcu_dereference(vector->irq);
	if (!irq)
		return false;
	cpus = irq_data_get_effective_affinity_mask(irq);
	return !cpumask_test_cpu(smp_processor_id(), cpus) &&
	       !smp_call_function_single_async(cpumask_first_and(cpus, cpu_online_mask),
					       &vector->call);
}

void slot_msi_raise(struct slot *slot, u32 number)
{
	struct slot_vector *vector = &slot->msi.vectors[number];

	if (!slot_is_connected(slot))
		return;
	/* Softirqs that the handler raises then run at once, as they do after an interrupt. */
	local_bh_disable();
	if (!xchg(&vector->in_flight, 1) && !send_away(vector))
		handle_vector(vector);
	local_bh_enable();
}

static int set_affinity(struct irq_data *irq, const struct cpumask *cpus, bool force)
{
	irq_data_update_effective_affinity(irq, cpus);
	return IRQ_SET_MASK_OK_DONE;
}

/* The PCI core writes this into the MSI-X table, which nothing reads. */
static void compose_message(struct irq_data *irq, struct msi_msg *message)
{
	*message = (struct msi_msg){ .data = irq->hwirq };
}

static void acknowledge(struct irq_data *irq)
{
}

static int open_vector(struct irq_data *irq)
{
	struct slot_vector *vector = irq_data_get_irq_chip_data(irq);

	rcu_assign_pointer(vector->irq, irq);
	return 0;
}

/*
 * The daemon can raise a vector at any time, and the core frees an IRQ's data without a grace
 * period. A driver frees dozens of vectors in a row when it recovers, hence the expedited wait.
 */
static void close_vector(struct irq_data *irq)
{
	struct slot_vector *vector = irq_data_get_irq_chip_data(irq);

	RCU_INIT_POINTER(vector->irq, NULL);
	synchronize_rcu_expedited();
}

static const struct irq_chip slot_chip = {
	.name = KBUILD_MODNAME,
	.irq_ack = acknowledge,
	.irq_set_affinity = set_affinity,
	.irq_compose_msi_msg = compose_message,
	.irq_request_resources = open_vector,
	.irq_release_resources = close_vector,
};

static int alloc_irq(struct irq_domain *domain, unsigned int irq, unsigned int count, void *arg)
{
	struct slot *slot = domain->host_data;
	const msi_alloc_info_t *info = arg;
	u32 number = info->desc->msi_index;

	if (count != 1 || number >= slot->card.vectors)
		return -EINVAL;
	irq_domain_set_info(domain, irq, number, &slot_chip, &slot->msi.vectors[number],
			    handle_edge_irq, NULL, "edge");
#ifdef SLOT_HAS_MOVE_PCNTXT
	/* Otherwise a new affinity would wait for the APIC's code to apply it. */
	irq_set_status_flags(irq, IRQ_MOVE_PCNTXT);
#endif
	return 0;
}

static const struct irq_domain_ops domain_ops = {
	.alloc = alloc_irq,
	.free = irq_domain_free_irqs_common,
};

static bool init_device_domain(struct device *dev, struct irq_domain *domain,
			       struct irq_domain *parent, struct msi_domain_info *info)
{
	info->flags &= parent->msi_parent_ops->supported_flags;
	info->flags |= MSI_FLAG_USE_DEF_DOM_OPS | MSI_FLAG_USE_DEF_CHIP_OPS;
	info->chip->irq_ack = irq_chip_ack_parent;
	info->chip->irq_request_resources = irq_chip_request_resources_parent;
	info->chip->irq_release_resources = irq_chip_release_resources_parent;
	return true;
}

static const struct msi_parent_ops parent_ops = {
	.supported_flags = MSI_GENERIC_FLAGS_MASK | MSI_FLAG_PCI_MSIX,
	.prefix = "slot-",
	.init_dev_msi_info = init_device_domain,
};

int slot_msi_init(struct slot *slot)
{
	struct slot_msi *msi = &slot->msi;
	struct slot_vector *vector;

	msi->fwnode = irq_domain_alloc_named_id_fwnode(KBUILD_MODNAME, slot->sysdata.domain);
	if (!msi->fwnode)
		return -ENOMEM;
	msi->domain = irq_domain_create_hierarchy(NULL, 0, slot->card.vectors, msi->fwnode,
						  &domain_ops, slot);
	if (!msi->domain) {
		irq_domain_free_fwnode(msi->fwnode);
		return -ENOMEM;
	}
	msi->domain->flags |= IRQ_DOMAIN_FLAG_MSI_PARENT;
	msi->domain->msi_parent_ops = &parent_ops;
	for (vector = msi->vectors; vector < msi->vectors + slot->card.vectors; vector++)
		INIT_CSD(&vector->call, handle_vector, vector);
	return 0;
}

void slot_msi_cleanup(struct slot *slot)
{
	/* After the first, each CPU has begun the calls that it was sent, with interrupts off. */
	kick_all_cpus_sync();
	synchronize_rcu();
	irq_domain_remove(slot->msi.domain);
	irq_domain_free_fwnode(slot->msi.fwnode);
}
