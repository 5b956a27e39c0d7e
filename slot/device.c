// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The character device, as include/uapi/qprnic-slot.h describes it, and the module. */
#include "slot.h"

#include <linux/cc_platform.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/poll.h>
#include <linux/security.h>
#include <linux/uaccess.h>

#define REQUEST_BATCH	32

/* NULL until the card is plugged. */
static struct slot *slot_of_file(const struct file *file)
{
	const struct slot_daemon *daemon = file->private_data;

	/* Pairs with slot_plug(). */
	return smp_load_acquire(&daemon->slot);
}

static int device_open(struct inode *inode, struct file *file)
{
	struct slot_daemon *daemon;
	int err;

	if (!capable(CAP_SYS_RAWIO))
		return -EPERM;
	/* A daemon writes to kernel memory that a driver maps, much as through /dev/mem. */
	err = security_locked_down(LOCKDOWN_DEV_MEM);
	if (err)
		return err;
	daemon = kzalloc_obj(*daemon);
	if (!daemon)
		return -ENOMEM;
	init_waitqueue_head(&daemon->wait);
	address_space_init_once(&daemon->mapping);
	daemon->mapping.host = inode;
	daemon->mapping.a_ops = &empty_aops;
	file->f_mapping = &daemon->mapping;
	file->private_data = daemon;
	return stream_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	struct slot_daemon *daemon = file->private_data;

	if (daemon->slot)
		slot_lose_daemon(daemon->slot);
	file->f_mapping = inode->i_mapping;
	kfree_rcu(daemon, rcu);
	return 0;
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct slot_daemon *daemon = file->private_data;
	struct slot *slot;

	poll_wait(file, &daemon->wait, table);
	slot = slot_of_file(file);
	return EPOLLOUT | EPOLLWRNORM |
	       (slot && slot_has_requests(slot) ? EPOLLIN | EPOLLRDNORM : 0);
}

static ssize_t device_read(struct file *file, char __user *buffer, size_t size, loff_t *position)
{
	struct qprnic_slot_request batch[REQUEST_BATCH];
	struct slot *slot = slot_of_file(file);
	size_t done = 0, count;

	if (!slot)
		return -ENODEV;
	if (size < sizeof(*batch))
		return -EINVAL;
	do {
		count = min_t(size_t, (size - done) / sizeof(*batch), REQUEST_BATCH);
		count = slot_take_requests(slot, batch, count);
		if (copy_to_user(buffer + done, batch, count * sizeof(*batch)))
			return -EFAULT;
		done += count * sizeof(*batch);
		cond_resched();
	} while (count == REQUEST_BATCH);
	return done ? (ssize_t)done : -EAGAIN;
}

static int take_response(struct slot *slot, const void __user *from)
{
	struct qprnic_slot_response response;
	u32 vectors = slot->card.vectors;

	if (copy_from_user(&response, from, sizeof(response)))
		return -EFAULT;
	if (response.type == QPRNIC_SLOT_REPLY)
		slot_reply(slot, response.id, response.value);
	else if (response.type == QPRNIC_SLOT_INTERRUPT && response.id < vectors)
		slot_msi_raise(slot, array_index_nospec(response.id, vectors));
	else
		return -EINVAL;
	return 0;
}

static ssize_t device_write(struct file *file, const char __user *buffer, size_t size,
			    loff_t *position)
{
	struct slot *slot = slot_of_file(file);
	ssize_t done;
	int err;

	if (!slot)
		return -ENODEV;
	if (size % sizeof(struct qprnic_slot_response))
		return -EINVAL;
	for (done = 0; done < size; done += sizeof(struct qprnic_slot_response)) {
		err = take_response(slot, buffer + done);
		if (err)
			return done ?: err;
		cond_resched();
	}
	return done;
}

static int map_memory(struct slot *slot, struct vm_area_struct *vma)
{
	const struct resource *bar = &slot->bars[slot->card.memory_bar];
	unsigned long size = vma->vm_end - vma->vm_start;

	if (!slot->card.memory_bar || size > resource_size(bar))
		return -EINVAL;
	return remap_pfn_range(vma, vma->vm_start, PFN_DOWN(bar->start), size, vma->vm_page_prot);
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct slot *slot = slot_of_file(file);

	if (!slot)
		return -ENODEV;
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	vm_flags_set(vma, VM_DONTCOPY);
	if (vma->vm_pgoff == PFN_DOWN(QPRNIC_SLOT_MEMORY_OFFSET))
		return map_memory(slot, vma);
	return slot_window_mmap(slot, vma);
}

static int plug_card(struct file *file, struct qprnic_slot_plug __user *argument)
{
	struct qprnic_slot_plug plug;
	int err;

	if (copy_from_user(&plug, argument, sizeof(plug)))
		return -EFAULT;
	err = slot_plug(file->private_data, &plug);
	if (err)
		return err;
	return copy_to_user(argument, &plug, sizeof(plug)) ? -EFAULT : 0;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct slot *slot = slot_of_file(file);

	switch (command) {
	case QPRNIC_SLOT_PLUG:
		return plug_card(file, (void __user *)argument);
	case QPRNIC_SLOT_UNPLUG:
		if (!slot)
			return -ENODEV;
		slot_unplug(slot);
		return 0;
	case QPRNIC_SLOT_RECONNECT:
		return slot ? slot_reconnect(slot) : -ENODEV;
	default:
		return -ENOTTY;
	}
}

static const struct file_operations device_ops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.poll = device_poll,
	.read = device_read,
	.write = device_write,
	.mmap = device_mmap,
	.unlocked_ioctl = device_ioctl,
};

static struct miscdevice slot_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = QPRNIC_SLOT_DEVICE,
	.fops = &device_ops,
	.mode = 0600,
};

static int __init slot_init(void)
{
	int err;

	/* Drivers map a BAR unencrypted, and so would not see what the daemon sees in its RAM. */
	if (cc_platform_has(CC_ATTR_MEM_ENCRYPT)) {
		pr_err("the slot does not work with encrypted memory\n");
		return -ENODEV;
	}
	err = slot_cards_init();
	if (err)
		return err;
	err = misc_register(&slot_device);
	if (err)
		slot_cards_exit();
	return err;
}

static void __exit slot_exit(void)
{
	misc_deregister(&slot_device);
	slot_cards_exit();
}

module_init(slot_init);
module_exit(slot_exit);

MODULE_DESCRIPTION("A software PCI slot for a card that a process emulates");
MODULE_LICENSE("Dual BSD/GPL");
