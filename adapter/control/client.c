// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "control/client.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "control/answers.h"

/* For a request to come, and for a reader to take any more of an answer that is complete. */
#define CLIENT_TIMEOUT (30 * SECONDS)
#define CAPTURE_BACKLOG (64 << 20)

/* Turns a frame into a pcap record. What does not fit is counted, never waited for. */
static void capture_frame(struct port_observer *observer, const struct frame *frame)
{
	struct client *client = container_of(observer, struct client, capture.observer);
	struct capture *capture = &client->capture;
	struct capture_record record = { .wire_length = frame_wire_length(frame) };
	uint8_t bytes[MAX_FRAME];
	struct timespec now;

	if (!capture->limits.count)
		return;
	record.length = MIN(record.wire_length, capture->limits.snaplen);
	/* The last record must always fit. */
	if (backlog_room(&client->output) < 2 * sizeof(record) + record.length) {
		capture->lost++;
		return;
	}
	clock_gettime(CLOCK_REALTIME, &now);
	record.seconds = now.tv_sec;
	record.nanoseconds = now.tv_nsec;
	frame_assemble(frame, bytes);
	backlog_add(&client->output, &record, sizeof(record));
	backlog_add(&client->output, bytes, record.length);
	capture->limits.count--;
	task_wake(&client->task);
}

/* Adds the last record, if a capture is running. */
static void capture_stop(struct client *client)
{
	struct capture *capture = &client->capture;
	struct capture_record last = { .wire_length = MIN(capture->lost, UINT32_MAX) };

	if (!capture->running)
		return;
	capture->running = false;
	LIST_REMOVE(&capture->observer, link);
	backlog_add(&client->output, &last, sizeof(last));
}

void client_close(struct client *client)
{
	if (!client->connected)
		return;
	capture_stop(client);
	if (client->tracing.trace)
		trace_free(client->tracing.trace);
	while (client->output.used && backlog_send(&client->output, client->fd) > 0)
		;
	backlog_free(&client->output);
	timer_cancel(&client->timeout);
	task_cancel(&client->task);
	close(client->fd);
	client->connected = false;
}

static bool queue_answer(struct client *client, json_object *answer, size_t spare)
{
	size_t length;
	const char *text =
		json_object_to_json_string_length(answer, JSON_C_TO_STRING_PLAIN, &length);
	bool queued = text && backlog_init(&client->output, length + 1 + spare);

	if (queued) {
		backlog_add(&client->output, text, length);
		backlog_add(&client->output, "\n", 1);
	}
	json_object_put(answer);
	return queued;
}

static bool start_capture(struct client *client, struct ports ports, struct capture_limits limits)
{
	if (!queue_answer(client, answer_list(ports), CAPTURE_BACKLOG))
		return false;
	client->capture = (struct capture){ .observer.observe = capture_frame,
					    .limits = limits,
					    .running = true };
	LIST_INSERT_HEAD(&port_on_switch(ports.first)->observers, &client->capture.observer, link);
	return true;
}

static json_object *carry_out(const struct request *request, struct ports ports, struct ports all)
{
	switch (request->verb) {
	case REQUEST_STATS:
		return answer_stats(ports);
	case REQUEST_METRICS:
		return answer_metrics(ports);
	case REQUEST_FAULT_ADD:
		return handle_fault_add(request, ports, all);
	case REQUEST_FAULT_LIST:
		return answer_faults(ports, ALL_FAULTS);
	case REQUEST_FAULT_EVENTS:
		return answer_events(ports);
	case REQUEST_FAULT_CLEAR:
		return handle_fault_clear(request, ports);
	case REQUEST_WHY:
		return answer_reasons(ports, request->selection);
	case REQUEST_QPS:
		return answer_qps(ports, request->selection);
	case REQUEST_OBJECTS:
		return answer_objects(ports);
	case REQUEST_EXPECT:
		return handle_expect(&request->expectation, all);
	case REQUEST_LINK_SET:
		return handle_link_set(request, ports);
	case REQUEST_LINK_SHOW:
		return answer_links(ports);
	case REQUEST_LINK_CLEAR:
		return handle_link_clear(ports);
	default:
		return answer_list(ports);
	}
}

static bool answer(struct client *client, size_t length)
{
	struct ports ports = client->ports;
	struct errmsg errmsg;
	struct request request;

	if (!request_parse(&request, client->line, length, &errmsg))
		return queue_answer(client, answer_refusal(&errmsg, true), 0);
	if (!ports_select(&ports, request.port, &errmsg))
		return queue_answer(client, answer_refusal(&errmsg, false), 0);
	if (request.verb == REQUEST_CAPTURE)
		return start_capture(client, ports, request.capture);
	if (request.verb == REQUEST_TRACE)
		return queue_answer(
			client, tracing_start(&client->tracing, ports, request.trace_events), 0);
	return queue_answer(client, carry_out(&request, ports, client->ports), 0);
}

enum progress {
	WAITING,
	ADVANCED,
	FINISHED
};

static bool is_recording(const struct client *client)
{
	return client->capture.running || tracing_records(&client->tracing);
}

static void stop_recording(struct client *client)
{
	capture_stop(client);
	if (tracing_records(&client->tracing))
		trace_stop(client->tracing.trace, client->tracing.parts);
}

static enum progress read_request(struct client *client)
{
	ssize_t got = read(client->fd, client->line + client->line_length,
			   sizeof(client->line) - client->line_length);
	const char *newline;
	size_t length;

	if (got <= 0)
		return got < 0 && errno == EAGAIN ? WAITING : FINISHED;
	client->line_length += got;
	newline = memchr(client->line, '\n', client->line_length);
	if (!newline && client->line_length < sizeof(client->line))
		return ADVANCED;
	length = newline ? (size_t)(newline - client->line) : client->line_length;
	if (!answer(client, length))
		return FINISHED;
	if (client->line_length > length + 1)
		stop_recording(client);
	return ADVANCED;
}

static bool recording_is_over(const struct client *client)
{
	char ignored[MAX_REQUEST];

	return (client->capture.running && !client->capture.limits.count) ||
	       read(client->fd, ignored, sizeof(ignored)) >= 0 || errno != EAGAIN;
}

static enum progress write_answer(struct client *client)
{
	ssize_t sent;

	if (is_recording(client) && recording_is_over(client)) {
		stop_recording(client);
		timer_start(&client->timeout, CLIENT_TIMEOUT);
	}
	if (!client->output.used && is_recording(client))
		return WAITING;
	sent = client->output.used ? backlog_send(&client->output, client->fd) :
				     tracing_send(&client->tracing, client->fd);
	if (sent <= 0)
		return sent && errno == EAGAIN ? WAITING : FINISHED;
	timer_start(&client->timeout, CLIENT_TIMEOUT);
	return ADVANCED;
}

static bool serve(struct task *task)
{
	struct client *client = container_of(task, struct client, task);
	enum progress progress = client->output.bytes ? write_answer(client) : read_request(client);

	if (progress == FINISHED)
		client_close(client);
	return progress == ADVANCED;
}

static void socket_ready(struct watch *watch)
{
	task_wake(&container_of(watch, struct client, watch)->task);
}

static void timed_out(struct timer *timer)
{
	struct client *client = container_of(timer, struct client, timeout);

	if (!is_recording(client))
		client_close(client);
}

void client_open(struct client *client, int fd, struct ports ports)
{
	*client = (struct client){
		.connected = true,
		.fd = fd,
		.ports = ports,
		.watch.ready = socket_ready,
		.task.run = serve,
		.timeout.expired = timed_out,
	};
	timer_start(&client->timeout, CLIENT_TIMEOUT);
	if (!loop_watch(fd, EPOLLIN | EPOLLOUT | EPOLLET, &client->watch))
		client_close(client);
}
