// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Follows a command's processes with ptrace, which alone sees a crash that a script would hide. */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "watch.h"

enum {
	OPTIONS = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
		  PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL,
	DYING_MILLISECONDS = 2,
};

struct process {
	struct process *next;
	pid_t pid;
	int fd; /* so that no signal reaches a stranger who has got the same pid */
	pid_t crashed_thread;
};

static struct process *processes;
static bool lenient;
static bool has_reported_handler;
static enum {
	TRACING,
	RELEASING,
	RELEASED
} phase;

static long trace(enum __ptrace_request request, pid_t tid, long data)
{
	return ptrace(request, tid, 0L, data);
}

static void forget_the_dead(void)
{
	for (struct process **link = &processes; *link;) {
		struct process *process = *link;
		struct pollfd end = { .fd = process->fd, .events = POLLIN };

		if (poll(&end, 1, 0) <= 0) {
			link = &process->next;
			continue;
		}
		*link = process->next;
		close(process->fd);
		free(process);
	}
}

static struct process *find(pid_t pid)
{
	struct process *process;

	for (process = processes; process; process = process->next)
		if (process->pid == pid)
			break;
	return process;
}

/* Says whether that is a process which was not known. Only a process has a pidfd, not a thread. */
static bool remember(pid_t pid)
{
	struct process *process;
	int fd;

	forget_the_dead();
	if (find(pid))
		return false;
	fd = pidfd_open(pid, 0);
	if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
		err(EXIT_FAILURE, "cannot watch one more process");
	if (fd < 0)
		return false;
	process = malloc(sizeof(*process));
	if (!process)
		err(EXIT_FAILURE, "cannot watch one more process");
	*process = (struct process){ .next = processes, .pid = pid, .fd = fd };
	processes = process;
	return true;
}

void tracer_init(bool lets_faults_be_handled)
{
	lenient = lets_faults_be_handled;
}

bool tracer_attach(pid_t pid)
{
	forget_the_dead();
	if (phase == TRACING && !find(pid) && trace(PTRACE_SEIZE, pid, OPTIONS))
		return false;
	remember(pid);
	return true;
}

void tracer_for_each_process(void (*visit)(pid_t pid))
{
	const struct process *process;

	forget_the_dead();
	for (process = processes; process; process = process->next)
		visit(process->pid);
}

static bool has_signal(pid_t tid, const char *set, int signal)
{
	return proc_status(tid, set, 16) >> (signal - 1) & 1;
}

/* A signal that another process has sent, as "timeout -s ABRT" does, is no fault of this one. */
static bool is_own_fault(pid_t pid, pid_t tid, int signal)
{
	siginfo_t info;

	if (ptrace(PTRACE_GETSIGINFO, tid, 0L, &info))
		return false;
	if (info.si_code > 0)
		return true;
	return (info.si_code == SI_TKILL || info.si_pid == pid) &&
	       !has_signal(tid, "SigIgn", signal);
}

/* Says whether the thread has crashed, and so stays stopped. */
static bool holds_for_crash(pid_t tid, int signal)
{
	struct process *process;

	if (signal != SIGSEGV && signal != SIGBUS && signal != SIGILL && signal != SIGFPE &&
	    signal != SIGABRT && signal != SIGTRAP && signal != SIGSYS)
		return false;
	process = find((pid_t)proc_status(tid, "Tgid", 10));
	if (!process || !is_own_fault(process->pid, tid, signal))
		return false;
	if (lenient && has_signal(tid, "SigCgt", signal)) {
		if (!has_reported_handler)
			puts("handled");
		has_reported_handler = true;
		return false;
	}
	/* Only the first thread to crash is reported. */
	if (process->crashed_thread)
		return true;
	process->crashed_thread = tid;
	printf("crash %d %d %d %s\n", process->pid, tid, signal, proc_name(process->pid).text);
	return true;
}

static void note_event(pid_t tid, int event)
{
	unsigned long child;

	if (event == PTRACE_EVENT_STOP)
		remember(tid);
	else if (event == PTRACE_EVENT_EXIT && find(tid) && proc_rdma_use(tid))
		printf("ended %d\n", tid);
	else if (event != PTRACE_EVENT_EXIT && !ptrace(PTRACE_GETEVENTMSG, tid, 0L, &child))
		remember((pid_t)child);
}

static void handle_stop(pid_t tid, int status)
{
	int event = status >> 16, signal = WSTOPSIG(status);

	if (event)
		note_event(tid, event);
	else if (phase == TRACING && holds_for_crash(tid, signal))
		return;
	if (phase != TRACING)
		trace(PTRACE_DETACH, tid, event ? 0 : signal);
	else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		trace(PTRACE_LISTEN, tid, 0); /* it is stopped by job control */
	else
		trace(PTRACE_CONT, tid, event ? 0 : signal);
}

void tracer_run(void)
{
	int status;
	pid_t tid;

	while ((tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0)
		if (WIFSTOPPED(status))
			handle_stop(tid, status);
	if (tid < 0 && phase == RELEASING) {
		phase = RELEASED;
		puts("released");
	}
}

/* A thread that is held has stopped already, and would not say so again. */
static void release_thread(pid_t tid, void *context)
{
	const struct process *process = context;

	if (!process->crashed_thread || trace(PTRACE_DETACH, tid, SIGSTOP))
		trace(PTRACE_INTERRUPT, tid, 0);
}

void tracer_release(void)
{
	struct process *process;

	if (phase != TRACING)
		return;
	tracer_run();
	phase = RELEASING;
	for (process = processes; process; process = process->next)
		proc_for_each_thread(process->pid, release_thread, process);
	tracer_run();
}

static void signal_all(int signal)
{
	const struct process *process;

	for (process = processes; process; process = process->next)
		pidfd_send_signal(process->fd, signal, NULL, 0);
}

static void adopt_if_child(pid_t pid, void *found_one)
{
	if (find((pid_t)proc_status(pid, "PPid", 10)) && remember(pid))
		*(bool *)found_one = true;
}

/* Since their release, the processes may have started others unseen. */
static void adopt_children(void)
{
	bool found_one;

	do {
		found_one = false;
		forget_the_dead();
		signal_all(SIGSTOP);
		proc_for_each_process(adopt_if_child, &found_one);
	} while (found_one);
}

void tracer_kill_all(void)
{
	if (phase != TRACING)
		adopt_children();
	while (processes) {
		signal_all(SIGKILL);
		tracer_run();
		forget_the_dead();
		poll(NULL, 0, DYING_MILLISECONDS);
	}
}
