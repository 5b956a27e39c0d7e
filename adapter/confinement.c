// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "confinement.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <linux/oom.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/util.h"
#include "uapi/qprnic-slot.h"

static bool fail(const char *step)
{
	log_error("cannot %s: %s%s", step, strerror(errno),
		  errno == EPERM || errno == EACCES ? "; a slot card needs root's capabilities" :
						      "");
	return false;
}

/* What is mapped now is read in, since it is mostly code. What comes later is locked once used. */
static bool lock_memory(void)
{
	static const struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };

	return !setrlimit(RLIMIT_MEMLOCK, &unlimited) && !mlockall(MCL_CURRENT) &&
	       !mlockall(MCL_FUTURE | MCL_ONFAULT);
}

/* Other programs' objects make the daemon grow, and all programs would lose the card with it. */
static bool avoid_oom_killer(void)
{
	int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	return fd >= 0 && dprintf(fd, "%d", OOM_SCORE_ADJ_MIN) > 0 && !close(fd);
}

bool become_independent_of_io(bool has_guests)
{
	if (geteuid()) {
		log_error("only root can have a slot card; run qprnicd as root");
		return false;
	}
	/* Ending a guest's handshake would load this when no file can be opened any more. */
	if (has_guests && !dlopen(LIBGCC_S_SO, RTLD_NOW)) {
		log_error("cannot load %s", dlerror());
		return false;
	}
	if (!lock_memory())
		return fail("lock its memory");
	if (prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0))
		return fail("keep its allocations from waiting for I/O");
	return avoid_oom_killer() || fail("keep the OOM killer away");
}

/* clang-format off */
static const int allowed_calls[] = {
	/* Descriptors */
	SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close),
	SCMP_SYS(fcntl), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(fstatfs), SCMP_SYS(dup),
	SCMP_SYS(poll), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait), SCMP_SYS(eventfd2),
	/* Sockets, and the removal of their paths at the end */
	SCMP_SYS(accept), SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(shutdown),
	SCMP_SYS(sendto), SCMP_SYS(sendmsg), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
	SCMP_SYS(getsockname), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(unlink),
	/* Memory */
	SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(mremap), SCMP_SYS(munmap), SCMP_SYS(mprotect),
	SCMP_SYS(madvise),
	/* Time and signals */
	SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(timer_settime),
	SCMP_SYS(timerfd_settime), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall),
	/* Threads */
	SCMP_SYS(futex), SCMP_SYS(rseq), SCMP_SYS(set_robust_list), SCMP_SYS(getpid),
	SCMP_SYS(gettid), SCMP_SYS(getcpu), SCMP_SYS(sched_getaffinity), SCMP_SYS(getrandom),
	SCMP_SYS(exit), SCMP_SYS(exit_group),
};
/* clang-format on */

/* Root needs no capability to open the machine's files or to talk to its service manager. */
static int restrict_calls(scmp_filter_ctx filter)
{
	const struct {
		int call;
		struct scmp_arg_cmp argument;
	} limited_calls[] = {
		{ SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, FIONREAD, 0) },
		{ SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, QPRNIC_SLOT_PLUG, 0) },
		{ SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, QPRNIC_SLOT_UNPLUG, 0) },
		{ SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, QPRNIC_SLOT_RECONNECT, 0) },
		{ SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET, 0) },
		{ SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) },
		{ SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, getpid(), 0) },
		{ SCMP_SYS(sched_setaffinity), SCMP_A0(SCMP_CMP_EQ, 0, 0) },
	};
	/* A filter cannot see the flags of clone3(). On this error, glibc uses clone(). */
	int error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);

	for (size_t i = 0; !error && i < ARRAY_SIZE(allowed_calls); i++)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
	for (size_t i = 0; !error && i < ARRAY_SIZE(limited_calls); i++)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, limited_calls[i].call, 1,
					 limited_calls[i].argument);
	return error ?: seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) ?: seccomp_load(filter);
}

bool give_up_capabilities(void)
{
	return !cap_set_mode(CAP_MODE_NOPRIV) || fail("give up its capabilities");
}

bool give_up_system_calls(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int error = filter ? -restrict_calls(filter) : ENOMEM;

	seccomp_release(filter);
	if (error)
		log_error("cannot give up system calls: %s; the kernel needs CONFIG_SECCOMP_FILTER",
			  strerror(error));
	return !error;
}
