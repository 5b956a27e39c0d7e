// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* PCI probe and removal, MSI-X vectors, and the one path by which the adapter starts and stops. */
#include <linux/dma-mapping.h>
#include <linux/module.h>

#include "qprnic.h"

/* Also the pause between attempts, so that an adapter that keeps failing costs little. */
#define RESTART_DELAY	(HZ / 2)

static unsigned int max_nqs = 8;

static int set_max_nqs(const char *text, const struct kernel_param *param)
{
	int err = param_set_uint_minmax(text, param, 1, QPRNIC_MAX_NQS);

	if (err)
		pr_err(KBUILD_MODNAME ": max_nqs must be from 1 to %d\n", QPRNIC_MAX_NQS);
	return err;
}

module_param_call(max_nqs, set_max_nqs, param_get_uint, &max_nqs, 0444);
MODULE_PARM_DESC(max_nqs, "Most notification queues for an adapter, 1 to 64 (default: 8)");

static irqreturn_t control_interrupt(int irq, void *data)
{
	struct qprnic_dev *dev = data;

	qplib_control_interrupt(&dev->hw);
	qprnic_netdev_interrupt(dev);
	return IRQ_HANDLED;
}

static int request_control_irq(struct qprnic_dev *dev)
{
	struct pci_dev *pdev = dev->hw.pdev;

	snprintf(dev->control_irq_name, sizeof(dev->control_irq_name), "qprnic-ctrl@pci:%s",
		 pci_name(pdev));
	return request_irq(pci_irq_vector(pdev, QPRNIC_CONTROL_VECTOR), control_interrupt, 0,
			   dev->control_irq_name, dev);
}

static void free_control_irq(struct qprnic_dev *dev)
{
	free_irq(pci_irq_vector(dev->hw.pdev, QPRNIC_CONTROL_VECTOR), dev);
}

static int start_nq(struct qplib_nq *nq)
{
	struct pci_dev *pdev = nq->hw->pdev;
	int irq = pci_irq_vector(pdev, nq->number);
	int err;

	snprintf(nq->irq_name, sizeof(nq->irq_name), "qprnic-nq%u@pci:%s", nq->number,
		 pci_name(pdev));
	err = qplib_nq_start(nq) ?: request_irq(irq, qplib_nq_interrupt, 0, nq->irq_name, nq);
	if (err)
		return err;
	nq->cpu = cpumask_local_spread(nq->number - 1, dev_to_node(&pdev->dev));
	irq_set_affinity_and_hint(irq, cpumask_of(nq->cpu));
	return 0;
}

static void free_nq_irqs(struct qplib *hw, u32 count)
{
	while (count--) {
		struct qplib_nq *nq = &hw->nqs[count];
		int irq = pci_irq_vector(hw->pdev, nq->number);

		irq_update_affinity_hint(irq, NULL);
		free_irq(irq, nq);
	}
}

/* Whatever can schedule a tasklet is gone before they are killed: the adapter, then its IRQs. */
static void stop_hardware(struct qprnic_dev *dev, u32 started_nqs)
{
	struct qplib *hw = &dev->hw;
	u32 i;

	qplib_stop(hw);
	free_nq_irqs(hw, started_nqs);
	free_control_irq(dev);
	for (i = 0; i < hw->nq_count; i++)
		qplib_nq_stop(&hw->nqs[i]);
}

static int start(struct qprnic_dev *dev)
{
	struct qplib *hw = &dev->hw;
	u32 nqs = 0;
	int err;

	lockdep_assert_held(&dev->state_lock);

	qprnic_counters_fold_history(&dev->counters);
	err = request_control_irq(dev);
	if (err)
		return err;
	err = qplib_start(hw);
	if (err)
		goto stop_hardware;
	for (; nqs < hw->nq_count; nqs++) {
		err = start_nq(&hw->nqs[nqs]);
		if (err)
			goto stop_hardware;
	}
	err = qprnic_netdev_attach(dev);
	if (err)
		goto stop_hardware;
	err = qprnic_ib_register(dev);
	if (err)
		goto detach_netdev;
	dev->started = true;
	return 0;

detach_netdev:
	qprnic_netdev_detach(dev);
stop_hardware:
	stop_hardware(dev, nqs);
	return err;
}

/* Consumers leave in good order if the adapter lives. If not, adapter_died() releases them. */
static void stop(struct qprnic_dev *dev)
{
	lockdep_assert_held(&dev->state_lock);

	if (!dev->started)
		return;
	dev->started = false;
	qprnic_ib_unregister(dev);
	qprnic_netdev_detach(dev);
	stop_hardware(dev, dev->hw.nq_count);
}

/* The adapter may be away for any length of time, so this keeps looking for it. */
static void start_again(struct qprnic_dev *dev)
{
	int err = qplib_answers(&dev->hw) ? start(dev) : -ENODEV;

	if (!err)
		dev_info(dev->hw.dev, "the adapter is back\n");
	else if (!dev->awaited)
		dev_err(dev->hw.dev, "the adapter stays down for now: %pe\n", ERR_PTR(err));
	dev->awaited = err;
	if (err)
		queue_delayed_work(system_long_wq, &dev->restart_work, RESTART_DELAY);
}

static void restart_work(struct work_struct *work)
{
	struct qprnic_dev *dev = container_of(work, struct qprnic_dev, restart_work.work);

	guard(mutex)(&dev->state_lock);

	if (dev->awaited || (dev->started && qplib_dead(&dev->hw))) {
		stop(dev);
		start_again(dev);
	}
}

static void adapter_event(struct qplib *hw, const struct qprnic_event *event)
{
	struct qprnic_dev *dev = container_of(hw, struct qprnic_dev, hw);

	switch (le16_to_cpu(event->type)) {
	case QPRNIC_EVENT_LINK:
		qprnic_netdev_update_link(dev);
		break;
	case QPRNIC_EVENT_CONNECT_REQUEST:
	case QPRNIC_EVENT_ESTABLISHED:
	case QPRNIC_EVENT_CLOSED:
		qprnic_cm_event(&dev->cm, event);
		break;
	default:
		qprnic_ib_event(dev, event);
	}
}

static void adapter_died(struct qplib *hw)
{
	struct qprnic_dev *dev = container_of(hw, struct qprnic_dev, hw);

	qplib_flush_all(hw);
	qprnic_cm_close_all(&dev->cm);
	qprnic_ib_fatal(dev);
	queue_delayed_work(system_long_wq, &dev->restart_work, RESTART_DELAY);
}

static void sweep(struct qplib *hw)
{
	qplib_nqs_sweep(hw);
	qprnic_netdev_interrupt(container_of(hw, struct qprnic_dev, hw));
}

static const struct qplib_ops qplib_ops = {
	.event = adapter_event,
	.died = adapter_died,
	.sweep = sweep,
};

static int alloc_vectors(struct qplib *hw)
{
	u32 wanted = min(num_online_cpus(), max_nqs);
	int vectors = pci_alloc_irq_vectors(hw->pdev, 2, wanted + 1, PCI_IRQ_MSIX);
	int err;

	if (vectors < 0)
		return dev_err_probe(hw->dev, vectors, "cannot get two MSI-X vectors\n");
	err = qplib_nqs_alloc(hw, vectors - 1);
	if (err)
		pci_free_irq_vectors(hw->pdev);
	return err;
}

static void free_vectors(struct qplib *hw)
{
	qplib_nqs_free(hw);
	pci_free_irq_vectors(hw->pdev);
}

static int claim_function(struct pci_dev *pdev)
{
	int err;

	err = pcim_enable_device(pdev) ?:
	      pcim_request_region(pdev, QPRNIC_BAR_REGISTERS, KBUILD_MODNAME) ?:
	      pcim_request_region(pdev, QPRNIC_BAR_DOORBELLS, KBUILD_MODNAME);
	if (err)
		return dev_err_probe(&pdev->dev, err, "cannot claim the PCI function\n");
	/* A 64-bit mask cannot be refused. */
	dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));
	dma_set_max_seg_size(&pdev->dev, UINT_MAX);
	return 0;
}

static void stop_until_told(struct qprnic_dev *dev)
{
	stop(dev);
	dev->awaited = false;
}

static void stop_for_good(struct qprnic_dev *dev)
{
	scoped_guard(mutex, &dev->state_lock)
		stop_until_told(dev);
	cancel_delayed_work_sync(&dev->restart_work);
}

static int qprnic_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct qprnic_dev *dev;
	int err;

	dev = devm_kzalloc(&pdev->dev, sizeof(*dev), GFP_KERNEL);
	if (!dev)
		return -ENOMEM;
	err = claim_function(pdev) ?: qplib_init(&dev->hw, pdev, &qplib_ops);
	if (err)
		return err;
	pci_set_drvdata(pdev, dev);
	mutex_init(&dev->state_lock);
	INIT_DELAYED_WORK(&dev->restart_work, restart_work);
	ida_init(&dev->pds);
	ida_init(&dev->doorbell_pages);
	qprnic_counters_init(&dev->counters, dev->hw.counter_sets.cpu, dev->hw.features);
	qprnic_cm_init(&dev->cm, &dev->hw, &dev->counters);

	err = alloc_vectors(&dev->hw);
	if (err)
		goto cleanup_qplib;
	err = qprnic_netdev_register(dev);
	if (err)
		goto free_vectors;
	scoped_guard(mutex, &dev->state_lock)
		err = start(dev);
	if (err)
		goto unregister_netdev;
	qprnic_debugfs_add(dev);
	return 0;

unregister_netdev:
	stop_for_good(dev);
	qprnic_netdev_unregister(dev);
free_vectors:
	free_vectors(&dev->hw);
cleanup_qplib:
	qplib_cleanup(&dev->hw);
	return err;
}

static void qprnic_remove(struct pci_dev *pdev)
{
	struct qprnic_dev *dev = pci_get_drvdata(pdev);

	qprnic_debugfs_remove(dev);
	stop_for_good(dev);
	qprnic_netdev_unregister(dev);
	free_vectors(&dev->hw);
	qplib_cleanup(&dev->hw);
}

static void reset_and_stop(struct pci_dev *pdev)
{
	struct qprnic_dev *dev = pci_get_drvdata(pdev);

	guard(mutex)(&dev->state_lock);

	qplib_reset(&dev->hw);
	stop_until_told(dev);
}

static void qprnic_reset_done(struct pci_dev *pdev)
{
	struct qprnic_dev *dev = pci_get_drvdata(pdev);

	guard(mutex)(&dev->state_lock);

	start_again(dev);
}

static const struct pci_error_handlers qprnic_error_handlers = {
	.reset_prepare = reset_and_stop,
	.reset_done = qprnic_reset_done,
};

static const struct pci_device_id qprnic_pci_ids[] = {
	{ PCI_DEVICE(QPRNIC_PCI_VENDOR, QPRNIC_PCI_DEVICE) },
	{}
};
MODULE_DEVICE_TABLE(pci, qprnic_pci_ids);

static struct pci_driver qprnic_driver = {
	.name = KBUILD_MODNAME,
	.id_table = qprnic_pci_ids,
	.probe = qprnic_probe,
	.remove = qprnic_remove,
	.shutdown = reset_and_stop,
	.err_handler = &qprnic_error_handlers,
};

static int __init qprnic_init(void)
{
	int err;

	qprnic_debugfs_init();
	err = pci_register_driver(&qprnic_driver);
	if (err)
		qprnic_debugfs_exit();
	return err;
}

static void __exit qprnic_exit(void)
{
	pci_unregister_driver(&qprnic_driver);
	qprnic_debugfs_exit();
}

module_init(qprnic_init);
module_exit(qprnic_exit);

MODULE_DESCRIPTION("RDMA and Ethernet driver for the qprnic adapter");
MODULE_LICENSE("Dual BSD/GPL");
