// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The emulated adapters and their switch. */
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "confinement.h"
#include "control/control.h"
#include "iwarp/connection.h"
#include "options.h"
#include "pci/server.h"
#include "slots.h"
#include "tcp/gateway.h"

static int signal_fd;

static void signalled(struct watch *watch)
{
	struct signalfd_siginfo signal;

	if (read(signal_fd, &signal, sizeof(signal)) > 0)
		slots_unplug();
}

static bool quit_on_signals(void)
{
	static struct watch watch = { signalled };
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return signal_fd >= 0 && loop_watch(signal_fd, EPOLLIN, &watch);
}

/* Each MSI-X vector of each adapter is a descriptor. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

struct daemon {
	struct ethernet_switch ethernet;
	struct server servers[MAX_ADAPTERS];
	struct faults faults[MAX_ADAPTERS];
	unsigned int server_count;
	struct tap taps[MAX_TAPS];
	struct port ports[MAX_ADAPTERS + MAX_TAPS];
	struct records records[MAX_ADAPTERS + MAX_TAPS];
};

static struct control control;

/* It comes after the taps, since we then leave the host's network namespace. */
static bool start_tcp(const struct options *options)
{
	bool needed = false;

	for (unsigned int i = 0; i < options->adapter_count; i++)
		needed |= options->adapters[i].protocol == &iwarp_protocol;
	if (!needed)
		return true;
	gateway_start();
	if (!gateway_failure() || !options->tap_count)
		return true;
	log_error("iWARP cannot use a tap: %s", gateway_failure());
	return false;
}

static bool add_adapter(struct daemon *daemon, const struct options *options, unsigned int index)
{
	const struct function_config *config = &options->adapters[index];
	struct server *server = &daemon->servers[daemon->server_count];
	struct port *port = &daemon->ports[index];

	*port = (struct port){ .number = index + 1,
			       .name = options->adapter_names[index],
			       .faults = &daemon->faults[index] };
	if (config->slot) {
		struct slot_card *card = slots_add(config, &daemon->ethernet);

		if (!card)
			return false;
		port->function = &card->function;
		port->pci_address = card->pci_address;
	} else {
		if (!server_start(server, config, &daemon->ethernet))
			return false;
		daemon->server_count++;
		port->function = &server->device.function;
	}
	faults_init(port->faults, port->function);
	return true;
}

static bool start(struct daemon *daemon, const struct options *options)
{
	unsigned int adapters = options->adapter_count;

	switch_init(&daemon->ethernet);
	for (unsigned int i = 0; i < options->tap_count; i++) {
		if (!tap_open(&daemon->taps[i], &options->taps[i], &daemon->ethernet))
			return false;
		daemon->ports[adapters + i] = (struct port){
			.number = adapters + i + 1,
			.name = options->taps[i].name,
			.tap = &daemon->taps[i],
		};
	}
	if (!start_tcp(options))
		return false;
	for (unsigned int i = 0; i < adapters; i++)
		if (!add_adapter(daemon, options, i))
			return false;
	for (unsigned int i = 0; i < adapters + options->tap_count; i++) {
		const struct port *port = &daemon->ports[i];

		records_attach(&daemon->records[i], port_on_switch(port),
			       port->name ?: text_of("port %u", port->number).text);
		if (port->function && options->adapters[i].strict)
			strict_attach(&port->function->nic, options->adapters[i].seed);
	}
	return !options->control ||
	       control_start(&control, options->control,
			     (struct ports){ daemon->ports, adapters + options->tap_count });
}

static void announce_readiness(void)
{
	control_answer(&control);
	puts("qprnicd: ready");
	fflush(stdout);
}

/* The log's thread comes only now, since a process with two cannot make a user namespace. */
static bool run(const struct options *options)
{
	if (options->slot_count && !give_up_capabilities())
		return false;
	if (!log_start()) {
		log_error("cannot start a thread for messages: %s", strerror(errno));
		return false;
	}
	if (options->slot_count && !give_up_system_calls())
		return false;
	slots_plug(announce_readiness);
	if (loop_run())
		return true;
	log_error("cannot wait for events: %s", strerror(errno));
	return false;
}

int main(int argc, char **argv)
{
	static struct options options;
	static struct daemon *daemon;
	bool has_guests, succeeded;

	setlocale(LC_CTYPE, TEXT_LOCALE);
	options_parse(&options, argc, argv);
	has_guests = options.slot_count < options.adapter_count;
	/* Whoever can connect to a socket is on the guests' network. */
	umask(S_IRWXG | S_IRWXO);
	raise_descriptor_limit();
	if (options.slot_count && !become_independent_of_io(has_guests))
		return EXIT_FAILURE;
	/* It is large, and on the heap only the pages that are used get locked. */
	daemon = calloc(1, sizeof(*daemon));
	if (!daemon || !loop_init() || !quit_on_signals() || !guest_ram_catch_losses() ||
	    (has_guests && !guest_ram_watch_leases())) {
		log_error("cannot start: %s", strerror(errno));
		return EXIT_FAILURE;
	}

	succeeded = start(daemon, &options) && run(&options);
	control_stop(&control);
	succeeded &= slots_close();
	while (daemon->server_count)
		server_stop(&daemon->servers[--daemon->server_count]);
	log_stop();
	return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
