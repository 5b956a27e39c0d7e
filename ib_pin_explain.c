// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Explains why memory could not be pinned. One errno of the kernel's can mean many things. */
#include <linux/backing-dev.h>
#include <linux/file.h>
#include <linux/magic.h>

#include "ib_explain.h"

struct pin {
	int err;
	u64 start;
	u64 length;
	bool write;
};

static __printf(3, 4)
int refuse_range(struct pin pin, enum qprnic_reason reason, const char *fmt, ...)
{
	struct va_format facts = { .fmt = fmt };
	va_list args;

	va_start(args, fmt);
	facts.va = &args;
	qprnic_refuse(pin.err, reason, "pinning", "the %llu bytes at %#llx %pV", pin.length,
		      pin.start, &facts);
	va_end(args);
	return pin.err;
}

/* GUP refuses a long-term write pin on pages whose file system tracks writes to them. */
static bool is_written_back(const struct vm_area_struct *vma)
{
	const struct vm_operations_struct *ops = vma->vm_ops;

	if (!vma->vm_file || (~vma->vm_flags & (VM_SHARED | VM_WRITE)))
		return false;
	return (ops && (ops->page_mkwrite || ops->pfn_mkwrite)) ||
	       mapping_can_writeback(vma->vm_file->f_mapping);
}

/* The first address of @vma that is past the end of its file, or zero if none is below @end. */
static unsigned long first_page_past_file(const struct vm_area_struct *vma, unsigned long end)
{
	const struct inode *inode = vma->vm_file->f_mapping->host;
	pgoff_t pages = DIV_ROUND_UP_ULL(i_size_read(inode), PAGE_SIZE);

	if (!S_ISREG(inode->i_mode) && !S_ISBLK(inode->i_mode))
		return 0;
	if (vma->vm_pgoff + PFN_DOWN(min(end, vma->vm_end) - 1 - vma->vm_start) < pages)
		return 0;
	return vma->vm_start + PFN_PHYS(max(pages, vma->vm_pgoff) - vma->vm_pgoff);
}

/* Zero if nothing is wrong with this mapping. */
static int explain_mapping(struct pin pin, struct vm_area_struct *vma)
{
	enum qprnic_reason reason = QPRNIC_REASON_PIN_FAILED;
	struct file *file = vma->vm_file;
	unsigned long at = vma->vm_start;

	if (vma->vm_flags & (VM_IO | VM_PFNMAP))
		return refuse_range(pin, reason, "reach a device's memory, mapped at %#lx", at);
	if (file && file_inode(file)->i_sb->s_magic == SECRETMEM_MAGIC)
		return refuse_range(pin, reason, "reach memfd_secret() memory, mapped at %#lx", at);
	if (!(vma->vm_flags & (pin.write ? VM_WRITE : VM_READ)))
		return refuse_range(pin, reason, "reach the mapping at %#lx, which lacks PROT_%s",
				    at, pin.write ? "WRITE" : "READ");
	if (!file)
		return 0;
	if (vma_is_fsdax(vma) || (pin.write && is_written_back(vma)))
		return refuse_range(pin, QPRNIC_REASON_FILE_MAPPING,
				    "cannot stay pinned%s: %#lx is a %s mapping of %pD",
				    pin.err == -EFAULT ? " for writing" : "", at,
				    pin.err == -EFAULT ? "shared" : "DAX", file);
	at = first_page_past_file(vma, pin.start + pin.length);
	if (!at)
		return 0;
	return refuse_range(pin, reason, "reach %#lx, past the end of %pD, which has %lld bytes",
			    at, file, i_size_read(file->f_mapping->host));
}

static int explain_mappings(struct pin pin)
{
	struct vm_area_struct *vma;
	u64 at;

	guard(rwsem_read)(&current->mm->mmap_lock);

	for (at = pin.start; at < pin.start + pin.length; at = vma->vm_end) {
		vma = vma_lookup(current->mm, at);
		if (!vma)
			return refuse_range(pin, QPRNIC_REASON_PIN_FAILED,
					    "are not all mapped: nothing is at %#llx", at);
		if (explain_mapping(pin, vma))
			return pin.err;
	}
	return 0;
}

static int explain_memlock(struct pin pin)
{
	u64 pinned = atomic64_read(&current->mm->pinned_vm);
	u64 pages = PFN_UP(pin.start + pin.length) - PFN_DOWN(pin.start);
	unsigned long limit = rlimit(RLIMIT_MEMLOCK);

	if (pinned + pages <= PFN_DOWN(limit) || capable(CAP_IPC_LOCK))
		return 0;
	return qprnic_refuse(pin.err, QPRNIC_REASON_PIN_FAILED, "pinning",
			     "it asks for %llu bytes, %llu are pinned, and RLIMIT_MEMLOCK is %lu",
			     pages << PAGE_SHIFT, pinned << PAGE_SHIFT, limit);
}

static const char *describe_error(int err)
{
	switch (err) {
	case -ENOMEM:
		return "the kernel is out of memory";
	case -EFAULT:
		return "they are mapped, but an access to one of their pages would fail too";
	case -EHWPOISON:
		return "one of their pages is poisoned";
	case -EINTR:
		return "the process is being killed";
	default:
		return "the kernel would not pin them, or not map them for DMA";
	}
}

int qprnic_refuse_pin(int err, u64 start, u64 length, int access)
{
	struct pin pin = { err, start, length, ib_access_writable(access) };

	if (err == -EINVAL && PAGE_ALIGN(start + length) < start)
		return refuse_range(pin, QPRNIC_REASON_PIN_FAILED,
				    "pass the end of the address space");
	if ((err == -ENOMEM || err == -EPERM) && explain_memlock(pin))
		return err;
	if ((err == -EFAULT || err == -EOPNOTSUPP) && explain_mappings(pin))
		return err;
	return refuse_range(pin, QPRNIC_REASON_PIN_FAILED, "cannot be pinned: %s",
			    describe_error(err));
}

int qprnic_refuse_dmabuf(int err, int fd, u64 offset, u64 length)
{
	struct file *file __free(fput) = fget(fd);
	const char *verb = "reg_dmabuf_mr";
	u64 size;

	if (!file || file_inode(file)->i_sb->s_magic != DMA_BUF_MAGIC)
		return qprnic_refuse(err, QPRNIC_REASON_BAD_ATTRIBUTE, verb, "fd %d is %s", fd,
				     file ? "no dma-buf" : "not open");
	size = i_size_read(file_inode(file));
	if (offset > size || length > size - offset)
		return qprnic_refuse(err, QPRNIC_REASON_OUT_OF_BOUNDS, verb,
				     "the dma-buf has %llu bytes, and not %llu at %llu", size,
				     length, offset);
	return qprnic_refuse(err, QPRNIC_REASON_PIN_FAILED, verb,
			     "the dma-buf of fd %d could not be pinned for the card", fd);
}
