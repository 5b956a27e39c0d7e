// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What the device advertises can be had, one more cannot, and the gauges follow. */
#include "../support/connect.h"
#include "../support/counters.h"

enum {
	MAX_INLINE = 448
};

static struct ibv_device_attr advertised(void)
{
	struct ibv_device_attr attr;

	CHECK_EQUAL(ibv_query_device(device, &attr), 0);
	return attr;
}

static int try_cq(int entries, int vector)
{
	struct ibv_cq *cq = ibv_create_cq(device, entries, NULL, NULL, vector);

	return cq ? ibv_destroy_cq(cq) : errno;
}

static int try_qp(struct ibv_cq *cq, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = cap, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	return qp ? ibv_destroy_qp(qp) : errno;
}

static int try_srq(uint32_t wrs, uint32_t sges)
{
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { wrs, sges, 0 } });

	return srq ? ibv_destroy_srq(srq) : errno;
}

CASE(queues_can_be_as_large_as_advertised_and_no_larger)
{
	struct ibv_device_attr max = advertised();
	struct ibv_cq *cq = cq_new(1, 0);

	for (uint32_t past = 0; past <= 1; past++) {
		uint32_t wrs = max.max_qp_wr + past, sges = max.max_sge + past;
		int verdict = past ? EINVAL : 0;

		CHECK_EQUAL(try_cq(max.max_cqe + past, 0), verdict);
		CHECK_EQUAL(try_qp(cq, (struct ibv_qp_cap){ .max_send_wr = wrs }), verdict);
		CHECK_EQUAL(try_qp(cq, (struct ibv_qp_cap){ .max_recv_wr = wrs }), verdict);
		CHECK_EQUAL(try_qp(cq, (struct ibv_qp_cap){ .max_send_sge = sges }), verdict);
		CHECK_EQUAL(try_qp(cq, (struct ibv_qp_cap){ .max_recv_sge = sges }), verdict);
		CHECK_EQUAL(try_qp(cq, (struct ibv_qp_cap){ .max_inline_data = MAX_INLINE + past }),
			    verdict);
		CHECK_EQUAL(try_srq(max.max_srq_wr + past, 1), verdict);
		CHECK_EQUAL(try_srq(1, max.max_srq_sge + past), verdict);
	}
	CHECK_EQUAL(try_cq(0, 0), EINVAL);
	CHECK_EQUAL(try_srq(0, 1), EINVAL);
	cq_free(cq);
}

CASE(one_vector_past_the_last_is_refused)
{
	for (int vector = 0; vector < device->num_comp_vectors; vector++)
		CHECK_EQUAL(try_cq(1, vector), 0);
	CHECK_EQUAL(try_cq(1, device->num_comp_vectors), EINVAL);
}

CASE(a_request_with_too_many_pieces_is_refused)
{
	struct pair pair = pair_new((struct shape){ .sges = advertised().max_sge });
	struct ibv_sge empty[64] = {};
	struct ibv_send_wr wr = request(IBV_WR_SEND, empty, NOWHERE);

	wr.num_sge = pair.active.cap.max_send_sge + 1;
	CHECK_EQUAL(try_post(pair.active.qp, wr), EINVAL);
	CHECK_EQUAL(try_receive(pair.passive.qp, 0, empty, pair.passive.cap.max_recv_sge + 1),
		    EINVAL);
	expect_working(&pair);
	pair_free(&pair);
}

CASE(a_region_larger_than_advertised_is_refused)
{
	struct buffer buffer = buffer_new(1);

	CHECK(!ibv_reg_mr(pd, buffer.bytes, advertised().max_mr_size + 1, ALL_ACCESS));
	CHECK_EQUAL(errno, EINVAL);
	buffer_free(&buffer);
}

CASE(gauges_count_live_objects)
{
	static const char *const gauges[] = { "active_qps", "active_cqs", "active_srqs",
					      "active_mrs", "active_mws" };
	static const uint64_t added[] = { 2, 4, 1, 3, 0 };
	uint64_t before[COUNT_OF(gauges)];
	struct buffer buffers[3];
	struct ibv_srq *srq;
	struct pair pair;

	for (size_t i = 0; i < COUNT_OF(gauges); i++)
		before[i] = counter(gauges[i]);
	srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	CHECK(srq);
	pair = pair_new((struct shape){});
	for (size_t i = 0; i < COUNT_OF(buffers); i++)
		buffers[i] = buffer_new(1);
	for (size_t i = 0; i < COUNT_OF(gauges); i++)
		CHECK_EQUAL(counter(gauges[i]), before[i] + added[i]);

	pair_free(&pair);
	CHECK_EQUAL(ibv_destroy_srq(srq), 0);
	for (size_t i = 0; i < COUNT_OF(buffers); i++)
		buffer_free(&buffers[i]);
	for (size_t i = 0; i < COUNT_OF(gauges); i++)
		CHECK_EQUAL(counter(gauges[i]), before[i]);
}

int main(int argc, char **argv)
{
	return run_cases(argc, argv);
}
