// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Making, refusing and ending connections. */
#include "../support/connect.h"

/* InfiniBand's CM has reasons of its own, and messages of a fixed size. */
enum {
	ROCE_NO_SUCH_SERVICE = 8,
	ROCE_CONSUMER_REJECT = 28,
	ROCE_CONNECT_DATA = 56
};

static int rejected_status(void)
{
	return on_roce() ? ROCE_CONSUMER_REJECT : -ECONNREFUSED;
}

static void expect_private_data(struct cm_event event, const uint8_t *data, uint8_t length)
{
	CHECK(on_roce() ? event.length >= length : event.length == length);
	CHECK(memcmp(event.data, data, length) == 0);
}

static void exchange_private_data(const char *address, bool accepting)
{
	const uint8_t lengths[] = { 0, 1, 7, 32, on_roce() ? ROCE_CONNECT_DATA : UINT8_MAX };
	struct rdma_cm_id *listener = listener_new(address, 1);

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		uint8_t asked = lengths[i], answered = lengths[COUNT_OF(lengths) - 1 - i];
		struct pair pair = { end_new((struct shape){}), end_new((struct shape){}) };
		uint8_t question[UINT8_MAX], answer[UINT8_MAX];
		struct cm_event event;

		note_step("%s: %u bytes, answered with %u", address, asked, answered);
		fill_random(question, asked);
		fill_random(answer, answered);
		start_connect(&pair.active, address, port_of(listener),
			      parameters(question, asked));
		event = take_request(listener);
		expect_private_data(event, question, asked);
		if (accepting) {
			accept_request(&pair.passive, event.id, parameters(answer, answered));
			event = expect_cm_event(pair.active.id->channel, RDMA_CM_EVENT_ESTABLISHED);
			expect_cm_event(pair.passive.id->channel, RDMA_CM_EVENT_ESTABLISHED);
			expect_working(&pair);
		} else {
			pair.passive.id = event.id;
			CHECK_EQUAL(rdma_reject(event.id, answer, answered), 0);
			event = expect_cm_event(pair.active.id->channel, RDMA_CM_EVENT_REJECTED);
			CHECK_EQUAL(event.status, rejected_status());
		}
		expect_private_data(event, answer, answered);
		pair_free(&pair);
	}
	id_free(listener);
}

CASE(connect_and_accept_carry_private_data)
{
	exchange_private_data(lab_variable("QPRNIC_ADDR"), true);
	exchange_private_data(lab_variable("QPRNIC_ADDR6"), true);
}

CASE(reject_carries_private_data)
{
	exchange_private_data(lab_variable("QPRNIC_ADDR"), false);
}

CASE(a_connect_to_no_listener_is_refused)
{
	const char *addresses[] = { lab_variable("QPRNIC_ADDR"), lab_variable("QPRNIC_PEER"),
				    lab_variable("QPRNIC_PEER6") };

	for (size_t i = 0; i < COUNT_OF(addresses); i++) {
		struct end end = end_new((struct shape){});

		note_step("%s", addresses[i]);
		start_connect(&end, addresses[i], 9, parameters(NULL, 0));
		CHECK_EQUAL(expect_cm_event(end.id->channel, RDMA_CM_EVENT_REJECTED).status,
			    on_roce() ? ROCE_NO_SUCH_SERVICE : -ECONNREFUSED);
		id_free(end.id);
		end_free(&end);
	}
}

CASE(a_request_can_be_accepted_after_its_listener_has_closed)
{
	struct rdma_cm_id *listener = listener_new(lab_variable("QPRNIC_ADDR"), 1);
	struct pair pair = { end_new((struct shape){}), end_new((struct shape){}) };
	struct rdma_cm_id *id;

	start_connect(&pair.active, lab_variable("QPRNIC_ADDR"), port_of(listener),
		      parameters(NULL, 0));
	id = take_request(listener).id;
	id_free(listener);
	accept_request(&pair.passive, id, parameters(NULL, 0));
	expect_cm_event(pair.active.id->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect_cm_event(pair.passive.id->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect_working(&pair);
	pair_free(&pair);
}

CASE(a_request_that_nobody_took_is_refused_when_its_listener_closes)
{
	struct rdma_cm_id *listener = listener_new(lab_variable("QPRNIC_ADDR"), 1);
	struct end end = end_new((struct shape){});

	start_connect(&end, lab_variable("QPRNIC_ADDR"), port_of(listener), parameters(NULL, 0));
	CHECK(readable_within(listener->channel->fd, TIMEOUT_MS));
	id_free(listener);
	CHECK_EQUAL(expect_cm_event(end.id->channel, RDMA_CM_EVENT_REJECTED).status,
		    rejected_status());
	id_free(end.id);
	end_free(&end);
}

/* As programs do, it answers the event with a disconnect of its own. */
static void expect_disconnected(struct end *end)
{
	expect_cm_event(end->id->channel, RDMA_CM_EVENT_DISCONNECTED);
	CHECK_EQUAL(rdma_disconnect(end->id), 0);
	expect_completion(end->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQUAL(qp_state(end->qp), IBV_QPS_ERR);
}

/* Many times, because the close races with the rest of rdma_disconnect(). */
CASE(an_orderly_disconnect_reaches_both_ends_and_flushes_them)
{
	for (int round = 0; round < 20; round++) {
		struct pair pair = pair_new((struct shape){});
		struct end *leaving = round % 2 ? &pair.active : &pair.passive;
		struct end *left = round % 2 ? &pair.passive : &pair.active;

		note_step("round %d", round);
		expect_working(&pair);
		post_receive(leaving->qp, 1, NOWHERE);
		post_receive(left->qp, 1, NOWHERE);
		CHECK_EQUAL(rdma_disconnect(leaving->id), 0);
		expect_disconnected(left);
		expect_disconnected(leaving);
		pair_free(&pair);
	}
}

CASE(destroying_an_id_disconnects_the_peer)
{
	struct pair pair = pair_new((struct shape){});

	post_receive(pair.passive.qp, 1, NOWHERE);
	id_free(pair.active.id);
	expect_disconnected(&pair.passive);
	id_free(pair.passive.id);
	end_free(&pair.active);
	end_free(&pair.passive);
}

CASE(a_connected_qp_can_be_destroyed_before_its_id)
{
	struct pair pair = pair_new((struct shape){});

	post_receive(pair.passive.qp, 1, NOWHERE);
	end_free(&pair.active);
	id_free(pair.active.id);
	expect_disconnected(&pair.passive);
	id_free(pair.passive.id);
	end_free(&pair.passive);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
