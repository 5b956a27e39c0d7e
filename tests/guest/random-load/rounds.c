// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * In each round both ends prepare their memory and send each other its keys. Then both post their
 * requests, and after them a fenced send. So once that send has passed both ways, all is in place.
 */
#include "rounds.h"

#include "connection.h"
#include "memory.h"

enum {
	MAX_ROUNDS = 100
};

struct keys {
	struct reach regions[KINDS];
	uint32_t windows[WINDOW_TYPES];
};

static struct ibv_qp *qp;
static struct ibv_mw *windows[WINDOW_TYPES];
static struct keys own, peers, inbox;
static uint64_t inbox_receive;
static int side;
static enum mistake mistake;
static uint8_t data[MAX_LENGTH];

static const struct {
	enum ibv_wr_opcode request;
	enum ibv_wc_opcode completion;
} opcodes[FEATURES] = {
	[WRITE] = { IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE },
	[WRITE_IMM] = { IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE },
	[SEND] = { IBV_WR_SEND, IBV_WC_SEND },
	[SEND_IMM] = { IBV_WR_SEND_WITH_IMM, IBV_WC_SEND },
	[READ] = { IBV_WR_RDMA_READ, IBV_WC_RDMA_READ },
	[FETCH_ADD] = { IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD },
	[COMPARE_SWAP] = { IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP },
	[ATOMIC_WRITE] = { IBV_WR_ATOMIC_WRITE, IBV_WC_ATOMIC_WRITE },
	[FLUSH] = { IBV_WR_FLUSH, IBV_WC_FLUSH },
};

static bool is_atomic(const struct request *request)
{
	return request->verb == FETCH_ADD || request->verb == COMPARE_SWAP;
}

/* What an atomic finds, or an atomic write stores. */
static uint64_t first_word(const struct request *request)
{
	uint64_t word;

	fill_pattern((uint8_t *)&word, sizeof(word), request->seed);
	return word;
}

static int gather(struct ibv_sge *sges, const struct list *list)
{
	for (int i = 0; i < list->count; i++)
		sges[i] = memory_sge(list->pieces[i]);
	return list->count;
}

static void bind_window(const struct request *request)
{
	struct ibv_mw *window = windows[request->window - 1];
	uint32_t *key = &own.windows[request->window - 1];
	struct ibv_mw_bind_info info = { memory_pinned_mr(),
					 memory_sge(request->far.pieces[0]).addr, request->length,
					 is_atomic(request)    ? IBV_ACCESS_REMOTE_ATOMIC :
					 request->verb == READ ? IBV_ACCESS_REMOTE_READ :
								 IBV_ACCESS_REMOTE_WRITE };
	struct promise promise = { .opcode = IBV_WC_BIND_MW };

	if (window->type == IBV_MW_TYPE_1) {
		struct ibv_mw_bind bind = { connection_promise(true, promise), IBV_SEND_SIGNALED,
					    info };

		NEED(!ibv_bind_mw(qp, window, &bind));
		*key = window->rkey;
	} else {
		struct ibv_send_wr wr = { .opcode = IBV_WR_BIND_MW,
					  .bind_mw = { window, ibv_inc_rkey(*key), info } };

		connection_post(&wr, promise);
		*key = wr.bind_mw.rkey;
	}
}

static void post_receive(const struct request *request)
{
	struct promise promise = { IBV_WC_RECV, request->verb == SEND ? 0 : IBV_WC_WITH_IMM,
				   request->length, request->operand };
	struct ibv_sge sges[MAX_PIECES];
	int count = 0;

	if (request->verb == WRITE_IMM)
		promise.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	else
		count = gather(sges, &request->far);
	connection_receive(sges, count, promise);
}

static void prepare_own(const struct request *request)
{
	if (request->verb == READ || is_atomic(request)) {
		memory_expect(&request->near, data, request->length);
	} else if (!request->inlined) {
		if (mistake == WRONG_BIT && request->verb == WRITE && request->length) {
			data[request->length / 2] ^= 1;
			mistake = NO_MISTAKE;
		}
		memory_store(&request->near, data, request->length);
	}
}

static void prepare_for_peer(const struct request *request)
{
	enum feature verb = request->verb;

	if (verb == READ || verb == FLUSH || is_atomic(request))
		memory_store(&request->far, data, request->length);
	else
		memory_expect(&request->far, data, request->length);
	if (verb == FETCH_ADD || (verb == COMPARE_SWAP && request->matches)) {
		uint64_t result = request->operand + (verb == FETCH_ADD ? first_word(request) : 0);

		memory_expect(&request->far, (uint8_t *)&result, sizeof(result));
	}
	if (verb == SEND || verb == SEND_IMM || verb == WRITE_IMM)
		post_receive(request);
	if (request->window)
		bind_window(request);
}

static struct reach target_of(const struct request *request)
{
	const struct piece *piece = &request->far.pieces[0];
	struct reach reach = peers.regions[piece->kind];

	reach.address += piece->offset;
	if (request->window)
		reach.key = peers.windows[request->window - 1];
	return reach;
}

/* ibv_post_send() has no room for these two. */
static void post_extended(const struct request *request)
{
	struct promise promise = { .opcode = opcodes[request->verb].completion };
	struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);
	struct reach target = target_of(request);
	uint64_t word = first_word(request);

	ibv_wr_start(extended);
	extended->wr_id = connection_promise(request->signaled, promise);
	extended->wr_flags = request->signaled ? IBV_SEND_SIGNALED : 0;
	if (request->verb == FLUSH)
		ibv_wr_flush(extended, target.key, target.address, request->length,
			     IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
	else
		ibv_wr_atomic_write(extended, target.key, target.address, &word);
	NEED(!ibv_wr_complete(extended));
}

static void post_plain(const struct request *request)
{
	struct promise promise = { opcodes[request->verb].completion, 0, request->length, 0 };
	struct reach target = target_of(request);
	struct ibv_sge sges[MAX_PIECES];
	struct ibv_send_wr wr = {
		.opcode = opcodes[request->verb].request,
		.sg_list = sges,
		.num_sge = gather(sges, &request->near),
		.send_flags = request->signaled ? IBV_SEND_SIGNALED : 0,
		.imm_data = request->operand,
		.wr.rdma = { target.address, target.key },
	};

	if (is_atomic(request)) {
		wr.wr.atomic.rkey = target.key;
		wr.wr.atomic.swap = request->operand;
		wr.wr.atomic.compare_add = request->verb == FETCH_ADD ?
						   request->operand :
						   first_word(request) + !request->matches;
	}
	if (request->inlined) {
		uintptr_t next = (uintptr_t)data;

		wr.send_flags |= IBV_SEND_INLINE;
		fill_pattern(data, request->length, request->seed);
		for (int i = 0; i < wr.num_sge; next += sges[i++].length)
			sges[i] = (struct ibv_sge){ next, sges[i].length, 0 };
	}
	connection_post(&wr, promise);
	/* Inline data must have been taken by now. */
	memset(data, 0, MAX_INLINE);
}

static void post_stray_byte(const struct request *write)
{
	struct request stray = { .verb = WRITE, .length = 1, .inlined = true, .far = write->far };

	stray.near = (struct list){ 1, { { PINNED, 0, 1 } } };
	stray.far.pieces[0].offset += write->length;
	post_plain(&stray);
	mistake = NO_MISTAKE;
}

static void post_request(const struct request *request)
{
	if (request->verb == ATOMIC_WRITE || request->verb == FLUSH)
		post_extended(request);
	else
		post_plain(request);
	if (mistake == STRAY_BYTE && request->verb == WRITE && request->length)
		post_stray_byte(request);
}

static void exchange_keys(void)
{
	struct ibv_sge sge = { (uintptr_t)&own, sizeof(own), 0 };
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED };

	for (enum feature kind = PINNED; kind < KINDS; kind++)
		own.regions[kind] = memory_reach(kind);
	connection_post(&wr, (struct promise){ .opcode = IBV_WC_SEND });
	connection_await(inbox_receive);
	peers = inbox;
}

static bool binds_type_2(const struct plan *plan, int owner)
{
	for (int i = 0; i < plan->count; i++)
		if (plan->requests[i].side != owner && plan->requests[i].window == IBV_MW_TYPE_2)
			return true;
	return false;
}

static bool peer_closes_window(const struct plan *plan, int owner)
{
	return binds_type_2(plan, owner) && plan->closed_by_peer[owner];
}

static void run_round(const struct plan *plan, struct rng *own_rng)
{
	struct ibv_send_wr last = { .opcode = IBV_WR_SEND,
				    .send_flags = IBV_SEND_FENCE | IBV_SEND_SIGNALED };
	struct promise peers_last = { .opcode = IBV_WC_RECV };
	uint64_t end, next_keys;

	memory_renew(own_rng);
	for (int i = 0; i < plan->count; i++) {
		const struct request *request = &plan->requests[i];

		fill_pattern(data, request->length, request->seed);
		(request->side == side ? prepare_own : prepare_for_peer)(request);
	}
	if (peer_closes_window(plan, side)) {
		peers_last.flags = IBV_WC_WITH_INV;
		peers_last.immediate = own.windows[1];
	}
	end = connection_receive(NULL, 0, peers_last);
	next_keys = connection_receive_into_inbox();
	exchange_keys();
	inbox_receive = next_keys;

	for (int i = 0; i < plan->count; i++)
		if (plan->requests[i].side == side)
			post_request(&plan->requests[i]);
	memory_evict(own_rng);
	if (peer_closes_window(plan, !side)) {
		last.opcode = IBV_WR_SEND_WITH_INV;
		last.invalidate_rkey = peers.windows[1];
	}
	connection_post(&last, (struct promise){ .opcode = IBV_WC_SEND });
	connection_await(end);

	if (binds_type_2(plan, side) && !plan->closed_by_peer[side]) {
		struct ibv_send_wr wr = { .opcode = IBV_WR_LOCAL_INV,
					  .send_flags = IBV_SEND_SIGNALED,
					  .invalidate_rkey = own.windows[1] };

		connection_post(&wr, (struct promise){ .opcode = IBV_WC_LOCAL_INV });
	}
}

static void count_list(struct tally *tally, const struct list *list)
{
	tally->uses[SCATTER] += list->count > 1;
	for (int i = 0; i < list->count; i++)
		tally->uses[list->pieces[i].kind]++;
}

static void count_round(struct tally *tally, const struct plan *plan)
{
	for (int i = 0; i < plan->count; i++) {
		const struct request *request = &plan->requests[i];

		tally->bytes += request->verb == FLUSH ? 0 : request->length;
		tally->uses[request->verb]++;
		if (request->window)
			tally->uses[WINDOW_1 + request->window - 1]++;
		if (request->inlined)
			tally->uses[INLINE]++;
		else
			count_list(tally, &request->near);
		count_list(tally, &request->far);
	}
	tally->uses[SEND_INV] += peer_closes_window(plan, 0) + peer_closes_window(plan, 1);
	tally->uses[SRQ] += qp->srq != NULL;
	tally->rounds++;
}

void run_rounds(const struct settings *settings, struct tally *tally)
{
	struct terms terms = { settings->seed, settings->seed % 2 ? ~0U : ~BIT(SRQ) };
	struct rng rng, own_rng;
	struct plan plan;

	side = settings->server != NULL;
	mistake = settings->mistake;
	qp = connection_open(settings->server, &terms, settings->patience_ms, &inbox,
			     sizeof(inbox));
	rng.state = terms.seed;
	own_rng.state = rng_next(&rng) + side;
	memory_register(qp->pd, terms.features, &own_rng);
	for (int i = 0; i < WINDOW_TYPES; i++) {
		NEED(windows[i] = ibv_alloc_mw(qp->pd, IBV_MW_TYPE_1 + i));
		own.windows[i] = windows[i]->rkey;
	}
	for (uint32_t round = 1, rounds = 1 + rng_below(&rng, MAX_ROUNDS); round <= rounds;
	     round++) {
		note_step("seed %lu, round %u", terms.seed, round);
		plan_round(&plan, &rng, terms.features);
		run_round(&plan, &own_rng);
		memory_check(round == rounds);
		count_round(tally, &plan);
	}
	/* Whoever gets these keys knows that the other end needs the connection no more. */
	connection_finish();
	exchange_keys();
}
