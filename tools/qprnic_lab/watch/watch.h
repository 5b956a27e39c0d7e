/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
#ifndef QPRNIC_WATCH_H
#define QPRNIC_WATCH_H

#include <stdbool.h>
#include <sys/types.h>

/* tracer.c: the watched processes. */
void tracer_init(bool lets_faults_be_handled);
/* Watches this process and all that it starts from now on. Says false, with errno, if it cannot. */
bool tracer_attach(pid_t pid);
/* Deals with every thread that has stopped. Call it after each SIGCHLD. */
void tracer_run(void);
void tracer_for_each_process(void (*visit)(pid_t pid));
/* Lets another tracer attach. A process that has crashed stays stopped where it crashed. */
void tracer_release(void);
/* Returns once all have ended. */
void tracer_kill_all(void);

/* procfs.c: a process or thread that has gone has no name, no threads and no signal handlers. */
struct name {
	char text[17];
};

enum rdma_use {
	USES_NO_RDMA,
	USES_RDMA,
	HAS_LOST_DEVICE,
};

/* The start of a file of /proc/@tid, as a string. */
void proc_read(pid_t tid, const char *file, char *text, size_t size);
struct name proc_name(pid_t pid);
/* The number after "@key:" in /proc/@tid/status. */
unsigned long long proc_status(pid_t tid, const char *key, int base);
enum rdma_use proc_rdma_use(pid_t tid);
void proc_for_each_process(void (*visit)(pid_t pid, void *context), void *context);
void proc_for_each_thread(pid_t pid, void (*visit)(pid_t tid, void *context), void *context);

/* sample.c */
void sample_print(void);

#endif
