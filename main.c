// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * PCI probe and removal, MSI-X vectors, and how the adapter starts, stops and recovers.
 *
 * The driver starts and stops two parts, each with its own lock and work item. "The function"
 * is the adapter with its control vector, its commands and Ethernet. "The RDMA device" is the
 * NQs and the ib_device. The RDMA device starts only on a running function. It stops only as
 * fast as its consumers leave, and the function never waits for that.
 *
 * Every failure leads to qplib_fail(), after which the adapter touches no memory. Then:
 *
 * 1. The event work tells the consumers, as ib_dead.c describes, and turns the carrier off.
 * 2. restart_work() reports the failure to devlink, which calls recover() unless an administrator
 *    has told it not to. From then on, the function starts again as soon as the adapter answers,
 *    unless the PCI core holds it. The old RDMA objects stay dead, and send no command.
 * 3. rdma_work() waits until the consumers have seen the failure, and unregisters the dead
 *    device. Once the function runs too, it registers a new one.
 *
 * Only on removal is the device unregistered first, so that consumers can still disconnect.
 */
#include <linux/dma-mapping.h>
#include <linux/module.h>

#include "cm.h"
#include "debugfs.h"
#include "devlink.h"
#include "ib_explain.h"
#include "ib_odp.h"
#include "netdev.h"

/* From a failure to the restart, and between attempts to restart. */
#define RESTART_DELAY		(HZ / 2)
#define RDMA_BACK_TIMEOUT	(10 * HZ)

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
	irq_update_affinity_hint(irq, cpumask_of(nq->cpu));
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

static int start_function(struct qprnic_dev *dev)
{
	int err;

	lockdep_assert_held(&dev->state_lock);

	err = request_control_irq(dev);
	if (err)
		return err;
	err = qplib_start(&dev->hw) ?: qprnic_netdev_attach(dev);
	if (err) {
		qplib_stop(&dev->hw);
		free_control_irq(dev);
		return err;
	}
	WRITE_ONCE(dev->started, true);
	return 0;
}

static void stop_function(struct qprnic_dev *dev)
{
	lockdep_assert_held(&dev->state_lock);

	if (!dev->started)
		return;
	WRITE_ONCE(dev->started, false);
	qplib_stop(&dev->hw);
	qprnic_netdev_detach(dev);
	free_control_irq(dev);
	if (dev->hw.failed) {
		dev->failure = dev->hw.failure;
		dev->unreported = true;
		dev->parked = true;
	}
}

/* The event work and the IRQs can schedule a tasklet, so they end before the tasklets do. */
static void stop_nqs(struct qplib *hw, u32 started)
{
	flush_work(&hw->event_work);
	free_nq_irqs(hw, started);
	qplib_nqs_stop(hw);
}

static int start_rdma(struct qprnic_dev *dev)
{
	struct qplib *hw = &dev->hw;
	u32 nqs;
	int err;

	lockdep_assert_held(&dev->rdma_lock);

	err = qplib_enable_rdma(hw);
	if (err)
		return err;
	qprnic_counters_restart(&dev->counters, hw);
	for (nqs = 0; nqs < hw->nq_count; nqs++) {
		err = start_nq(&hw->nqs[nqs]);
		if (err)
			goto reset;
	}
	err = qprnic_ib_register(dev);
	if (err)
		goto reset;
	return 0;

reset:
	/* The adapter has no command that destroys an NQ. */
	qplib_fail(hw, "the RDMA device does not start: %pe", ERR_PTR(err));
	stop_nqs(hw, nqs);
	return err;
}

static void unregister_rdma(struct qprnic_dev *dev)
{
	if (qplib_dead(&dev->hw))
		qprnic_dead_wait_for_consumers(&dev->hw);
	qprnic_counters_save_settings(&dev->counters);
	qprnic_ib_unregister(dev);
}

static void rdma_work(struct work_struct *work)
{
	struct qprnic_dev *dev = container_of(work, struct qprnic_dev, rdma_work.work);

	guard(mutex)(&dev->rdma_lock);

	if (!qplib_dead(&dev->hw))
		return;
	if (rcu_access_pointer(dev->ibdev)) {
		unregister_rdma(dev);
		stop_nqs(&dev->hw, dev->hw.nq_count);
	}
	if (READ_ONCE(dev->started) && !start_rdma(dev)) {
		dev_info(dev->hw.dev, "the RDMA device is back\n");
		complete(&dev->rdma_back);
	}
}

/* Tries again without end, since the adapter may be away for any length of time. */
static int restart_function(struct qprnic_dev *dev)
{
	int err = qplib_answers(&dev->hw) ? start_function(dev) : -ENODEV;

	if (!err) {
		dev_info(dev->hw.dev, "the adapter is back\n");
		mod_delayed_work(dev->recovery_wq, &dev->rdma_work, 0);
	} else {
		if (!dev->start_failed)
			dev_err(dev->hw.dev, "the adapter stays down for now: %pe\n", ERR_PTR(err));
		queue_delayed_work(dev->recovery_wq, &dev->restart_work, RESTART_DELAY);
	}
	dev->start_failed = err;
	return err;
}

/* If this fails, the function still starts as soon as it can. */
static int recover(struct qprnic_dev *dev)
{
	guard(mutex)(&dev->state_lock);

	dev->parked = false;
	if (dev->held)
		return -EBUSY;
	return dev->started ? 0 : restart_function(dev);
}

static void report_failure(struct qprnic_dev *dev, const char *cause)
{
	qprnic_devlink_report(dev, cause);

	guard(mutex)(&dev->state_lock);

	if (dev->parked)
		dev_err(dev->hw.dev, "the adapter stays down until 'devlink health recover'\n");
}

static void restart_work(struct work_struct *work)
{
	struct qprnic_dev *dev = container_of(work, struct qprnic_dev, restart_work.work);
	char cause[sizeof(dev->failure.cause)] = "";

	scoped_guard(mutex, &dev->state_lock) {
		if (qplib_stopped(&dev->hw))
			stop_function(dev);
		if (!dev->started && !dev->held && !dev->parked)
			restart_function(dev);
		if (dev->unreported)
			strscpy(cause, dev->failure.cause);
		dev->unreported = false;
	}
	if (cause[0])
		report_failure(dev, cause);
	if (READ_ONCE(dev->started))
		qprnic_devlink_recovered(dev);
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
	case QPRNIC_EVENT_PAGE_FAULT:
		qprnic_odp_event(dev, event);
		break;
	default:
		qprnic_ib_event(dev, event);
	}
}

static void adapter_stopped(struct qplib *hw)
{
	struct qprnic_dev *dev = container_of(hw, struct qprnic_dev, hw);

	qprnic_netdev_update_link(dev);
	queue_delayed_work(dev->recovery_wq, &dev->restart_work, RESTART_DELAY);
}

static void adapter_died(struct qplib *hw)
{
	struct qprnic_dev *dev = container_of(hw, struct qprnic_dev, hw);

	qprnic_dead_notify_consumers(dev);
	queue_delayed_work(dev->recovery_wq, &dev->rdma_work, RESTART_DELAY);
}

static void poll_queues(struct qplib *hw)
{
	qplib_nqs_poll(hw);
	qprnic_netdev_watch(container_of(hw, struct qprnic_dev, hw));
}

static const struct qplib_ops qplib_ops = {
	.event = adapter_event,
	.stopped = adapter_stopped,
	.died = adapter_died,
	.poll = poll_queues,
};

/* Runs only at probe, so that an affinity which an administrator sets survives a reset. */
static void spread_nqs(struct qplib *hw)
{
	struct qplib_nq *nq;

	for (nq = hw->nqs; nq < hw->nqs + hw->nq_count; nq++) {
		nq->cpu = cpumask_local_spread(nq->number - 1, dev_to_node(hw->dev));
		irq_set_affinity(pci_irq_vector(hw->pdev, nq->number), cpumask_of(nq->cpu));
	}
}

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
	else
		spread_nqs(hw);
	return err;
}

static void free_vectors(struct qplib *hw)
{
	qplib_nqs_free(hw);
	pci_free_irq_vectors(hw->pdev);
}

static int claim_function(struct pci_dev *pdev)
{
	int err = pcim_enable_device(pdev);

	if (err)
		return dev_err_probe(&pdev->dev, err, "cannot claim the PCI function\n");
	/* A 64-bit mask cannot be refused. */
	dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));
	dma_set_max_seg_size(&pdev->dev, UINT_MAX);
	return 0;
}

static int init_recovery(struct qprnic_dev *dev)
{
	mutex_init(&dev->state_lock);
	mutex_init(&dev->rdma_lock);
	init_completion(&dev->rdma_back);
	dev->recover = recover;
	INIT_DELAYED_WORK(&dev->restart_work, restart_work);
	INIT_DELAYED_WORK(&dev->rdma_work, rdma_work);
	/* Freezable, so that no device comes or goes in the middle of a suspend. */
	dev->recovery_wq = alloc_workqueue("qprnic_recovery", WQ_UNBOUND | WQ_FREEZABLE, 0);
	return dev->recovery_wq ? 0 : -ENOMEM;
}

static void init_ids(struct qprnic_dev *dev, struct qprnic_ids *ids, u32 count)
{
	ida_init(&ids->ida);
	qplib_shares_init(&ids->shares, qplib_shared(&dev->hw, count));
}

static void init_pools(struct qprnic_dev *dev)
{
	struct qplib *hw = &dev->hw;

	init_ids(dev, &dev->pds, QPRNIC_MAX_PDS);
	init_ids(dev, &dev->xrcds, QPRNIC_MAX_XRCDS);
	init_ids(dev, &dev->doorbell_pages, QPRNIC_DOORBELL_PAGES - 1);
	qplib_shares_init(&dev->membership_shares, qplib_shared(hw, QPRNIC_MAX_MEMBERSHIPS));
	qplib_shares_init(&dev->dm_shares, qplib_shared(hw, PFN_DOWN(qprnic_max_dm_size(hw))));
}

static int start(struct qprnic_dev *dev)
{
	int err;

	guard(mutex)(&dev->rdma_lock);

	scoped_guard(mutex, &dev->state_lock)
		err = start_function(dev);
	return err ?: start_rdma(dev);
}

/* If the adapter dies while consumers are still disconnecting, adapter_died() lets them finish. */
static void stop(struct qprnic_dev *dev)
{
	bool registered;

	disable_delayed_work_sync(&dev->rdma_work);
	disable_delayed_work_sync(&dev->restart_work);

	guard(mutex)(&dev->rdma_lock);

	registered = rcu_access_pointer(dev->ibdev);
	if (registered)
		unregister_rdma(dev);
	qprnic_ib_put_net(dev);
	scoped_guard(mutex, &dev->state_lock) {
		/* devlink can still call recover(). */
		dev->held = true;
		stop_function(dev);
	}
	if (registered)
		stop_nqs(&dev->hw, dev->hw.nq_count);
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
	init_pools(dev);
	mutex_init(&dev->dm_lock);
	xa_init(&dev->odp_mrs);
	qprnic_counters_init(&dev->counters, dev->hw.counter_sets.cpu, dev->hw.features);
	qprnic_cm_init(&dev->cm, &dev->hw, &dev->counters);

	err = init_recovery(dev);
	if (err)
		goto cleanup_qplib;
	dev->paging_wq = alloc_workqueue("qprnic_paging", WQ_UNBOUND, 0);
	if (!dev->paging_wq) {
		err = -ENOMEM;
		goto destroy_recovery_wq;
	}
	err = alloc_vectors(&dev->hw);
	if (err)
		goto destroy_paging_wq;
	err = qprnic_netdev_register(dev);
	if (err)
		goto free_vectors;
	err = qprnic_devlink_register(dev);
	if (err)
		goto unregister_netdev;
	err = start(dev);
	if (err)
		goto stop;
	/* For qprnic_slot_reset(). */
	pci_save_state(pdev);
	qprnic_debugfs_add(dev);
	return 0;

stop:
	stop(dev);
	qprnic_devlink_unregister(dev);
unregister_netdev:
	qprnic_netdev_unregister(dev);
free_vectors:
	free_vectors(&dev->hw);
destroy_paging_wq:
	destroy_workqueue(dev->paging_wq);
destroy_recovery_wq:
	destroy_workqueue(dev->recovery_wq);
cleanup_qplib:
	qplib_cleanup(&dev->hw);
	return err;
}

static void qprnic_remove(struct pci_dev *pdev)
{
	struct qprnic_dev *dev = pci_get_drvdata(pdev);

	qprnic_debugfs_remove(dev);
	stop(dev);
	qprnic_devlink_unregister(dev);
	qprnic_netdev_unregister(dev);
	free_vectors(&dev->hw);
	destroy_workqueue(dev->paging_wq);
	destroy_workqueue(dev->recovery_wq);
	qplib_cleanup(&dev->hw);
}

/* Stops the adapter until release_function(), and waits for no consumer. */
static void hold_function(struct pci_dev *pdev)
{
	struct qprnic_dev *dev = pci_get_drvdata(pdev);

	guard(mutex)(&dev->state_lock);

	dev->held = true;
	stop_function(dev);
}

static int release_function(struct pci_dev *pdev)
{
	struct qprnic_dev *dev = pci_get_drvdata(pdev);

	guard(mutex)(&dev->state_lock);

	if (!dev->held)
		return -EALREADY;
	dev->held = false;
	dev->parked = false;
	/* In older kernels, pci_restore_state() discards the saved state. */
	pci_save_state(pdev);
	reinit_completion(&dev->rdma_back);
	/* Only that work tells devlink of a recovery. */
	queue_delayed_work(dev->recovery_wq, &dev->restart_work, RESTART_DELAY);
	return restart_function(dev);
}

/* The caller expects a working RDMA device. The wait is bounded, since it would block a reboot. */
static void qprnic_reset_done(struct pci_dev *pdev)
{
	struct qprnic_dev *dev = pci_get_drvdata(pdev);

	if (!release_function(pdev))
		wait_for_completion_timeout(&dev->rdma_back, RDMA_BACK_TIMEOUT);
}

static pci_ers_result_t qprnic_error_detected(struct pci_dev *pdev, pci_channel_state_t state)
{
	/* One transaction has failed. If that has stopped the adapter, the watchdog sees it. */
	if (state == pci_channel_io_normal)
		return PCI_ERS_RESULT_CAN_RECOVER;
	hold_function(pdev);
	return state == pci_channel_io_frozen ? PCI_ERS_RESULT_NEED_RESET :
						PCI_ERS_RESULT_DISCONNECT;
}

static pci_ers_result_t qprnic_slot_reset(struct pci_dev *pdev)
{
	struct qprnic_dev *dev = pci_get_drvdata(pdev);

	pci_restore_state(pdev);
	return qplib_answers(&dev->hw) ? PCI_ERS_RESULT_RECOVERED : PCI_ERS_RESULT_DISCONNECT;
}

static void qprnic_error_resume(struct pci_dev *pdev)
{
	release_function(pdev);
}

static const struct pci_error_handlers qprnic_error_handlers = {
	.error_detected = qprnic_error_detected,
	.slot_reset = qprnic_slot_reset,
	.resume = qprnic_error_resume,
	.reset_prepare = hold_function,
	.reset_done = qprnic_reset_done,
};

static int qprnic_suspend(struct device *device)
{
	hold_function(to_pci_dev(device));
	return 0;
}

static int qprnic_resume(struct device *device)
{
	/* If the adapter is not back yet, restart_work() waits for it. */
	release_function(to_pci_dev(device));
	return 0;
}

/* Suspend late, so that disks over RDMA are flushed first and an early abort resets nothing. */
static const struct dev_pm_ops qprnic_pm_ops = {
	LATE_SYSTEM_SLEEP_PM_OPS(qprnic_suspend, qprnic_resume)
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
	.shutdown = hold_function,
	.driver.pm = pm_sleep_ptr(&qprnic_pm_ops),
	.err_handler = &qprnic_error_handlers,
};

static int __init qprnic_init(void)
{
	int err;

	qprnic_debugfs_init();
	err = pci_register_driver(&qprnic_driver);
	if (err)
		qprnic_debugfs_exit();
	else
		qprnic_cm_probes_start();
	return err;
}

static void __exit qprnic_exit(void)
{
	qprnic_cm_probes_stop();
	pci_unregister_driver(&qprnic_driver);
	qprnic_debugfs_exit();
}

module_init(qprnic_init);
module_exit(qprnic_exit);

MODULE_DESCRIPTION("RDMA and Ethernet driver for the qprnic adapter");
MODULE_LICENSE("Dual BSD/GPL");
#ifdef QPRNIC_RELEASE
MODULE_VERSION(QPRNIC_RELEASE);
#endif
