// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What the adapter is told of a QP's attributes. */
#include <kunit/test.h>

#include "../../ib_verbs.h"

/* As the kernel's callers have it, with whatever was on their stack. */
static void fill_with_garbage(struct ib_qp_attr *attr)
{
	memset(attr, 0xa5, sizeof(*attr));
	attr->qp_state = IB_QPS_INIT;
}

static void only_the_fields_in_the_mask_are_passed_on(struct kunit *test)
{
	struct qprnic_qp_attr found, expected = {
		.mask = cpu_to_le32(QPRNIC_QP_ATTR_STATE | QPRNIC_QP_ATTR_TIMEOUT),
		.state = QPRNIC_QP_INIT,
		.timeout = 14,
	};
	struct ib_qp_attr attr;

	fill_with_garbage(&attr);
	attr.timeout = 14;
	qprnic_translate_qp_attr(&attr, IB_QP_STATE | IB_QP_TIMEOUT, true, &found);
	KUNIT_EXPECT_MEMEQ(test, &found, &expected, sizeof(found));
}

static void iwarp_is_told_nothing_of_paths_and_timers(struct kunit *test)
{
	struct qprnic_qp_attr found, expected = {
		.mask = cpu_to_le32(QPRNIC_QP_ATTR_STATE),
		.state = QPRNIC_QP_INIT,
	};
	struct ib_qp_attr attr;

	fill_with_garbage(&attr);
	qprnic_translate_qp_attr(&attr, IB_QP_STATE | IB_QP_AV | IB_QP_TIMEOUT, false, &found);
	KUNIT_EXPECT_MEMEQ(test, &found, &expected, sizeof(found));
}

static struct kunit_case qp_attr_cases[] = {
	KUNIT_CASE(only_the_fields_in_the_mask_are_passed_on),
	KUNIT_CASE(iwarp_is_told_nothing_of_paths_and_timers),
	{}
};

static struct kunit_suite qp_attr_suite = {
	.name = "qprnic_qp_attr",
	.test_cases = qp_attr_cases,
};

kunit_test_suite(qp_attr_suite);
