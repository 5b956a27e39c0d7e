// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roce/dcqcn.h"

#define MIN_PERIOD (55 * MICROSECONDS)
/* The weight of the latest period in alpha. */
#define GAIN (1.0 / 32)
/* Shares of the path's rate. A card has them in Mbit/s, tuned for its own speed. */
#define ADDITIVE_INCREASE (1.0 / 200)
#define HYPER_INCREASE (1.0 / 50)
#define LOWEST_RATE (1.0 / 1000)

enum {
	/* On a slow link, a cut takes this many packets to show in the queue. */
	PACKETS_PER_PERIOD = 16,
	FAST_RECOVERY_PERIODS = 5,
	HYPER_AFTER_PERIODS = 40,
	/* By then the rate is long back, unless the sender's link is far faster than the path. */
	MOST_QUIET_PERIODS = 256,
};

static void pass_period(struct dcqcn *dcqcn)
{
	double increase = 0;

	if (++dcqcn->quiet_periods > HYPER_AFTER_PERIODS)
		increase = HYPER_INCREASE;
	else if (dcqcn->quiet_periods > FAST_RECOVERY_PERIODS)
		increase = ADDITIVE_INCREASE;
	dcqcn->target = MIN(dcqcn->target + increase * dcqcn->path_rate, dcqcn->line_rate);
	dcqcn->rate = (dcqcn->rate + dcqcn->target) / 2;
	dcqcn->alpha *= 1 - GAIN;
	dcqcn->period_start += dcqcn->period;
	dcqcn->limited = dcqcn->quiet_periods < MOST_QUIET_PERIODS;
}

static void pass_time(struct dcqcn *dcqcn, uint64_t now)
{
	while (dcqcn->limited && now - dcqcn->period_start >= dcqcn->period)
		pass_period(dcqcn);
}

void dcqcn_notified(struct dcqcn *dcqcn, struct link_path path, uint32_t mtu, uint64_t now)
{
	uint64_t path_rate = path.rate ?: NOMINAL_RATE;

	pass_time(dcqcn, now);
	/* The last cut has yet to show, so this CNP tells of the same congestion. */
	if (dcqcn->limited && !dcqcn->quiet_periods &&
	    now - dcqcn->period_start < dcqcn->period / 2)
		return;
	dcqcn->path_rate = (double)path_rate;
	dcqcn->line_rate = (double)(path.line_rate ?: NOMINAL_RATE);
	dcqcn->period =
		MAX(MIN_PERIOD, time_of_bytes(path_rate, (uint64_t)PACKETS_PER_PERIOD * mtu)) +
		path.round_trip;
	if (!dcqcn->limited) {
		dcqcn->rate = dcqcn->line_rate;
		dcqcn->alpha = 1;
	}
	dcqcn->limited = true;
	dcqcn->target = MIN(dcqcn->rate, dcqcn->line_rate);
	dcqcn->rate = MAX(dcqcn->target * (1 - dcqcn->alpha / 2), LOWEST_RATE * dcqcn->path_rate);
	dcqcn->alpha += GAIN * (1 - dcqcn->alpha);
	dcqcn->quiet_periods = 0;
	dcqcn->period_start = now;
}

uint64_t dcqcn_wait(struct dcqcn *dcqcn, uint64_t now)
{
	pass_time(dcqcn, now);
	return dcqcn->limited && dcqcn->next_send > now ? dcqcn->next_send - now : 0;
}

uint64_t dcqcn_limit(struct dcqcn dcqcn, uint64_t now)
{
	pass_time(&dcqcn, now);
	return dcqcn.limited ? (uint64_t)dcqcn.rate : 0;
}

/* A QP that has had to wait for its link or its turn may make up for a little of that. */
void dcqcn_sent(struct dcqcn *dcqcn, uint32_t link_bytes, uint64_t now)
{
	dcqcn->next_send = MAX(dcqcn->next_send, now - BURST_TIME) +
			   time_of_bytes((uint64_t)dcqcn->rate, link_bytes);
}
