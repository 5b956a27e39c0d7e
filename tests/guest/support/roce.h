/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Connections within this guest that need no CM, and memory that is not pinned. */
#ifndef ROCE_H
#define ROCE_H

#include "connect.h"

/* Takes an RC or XRC QP to RTS, with no limit on RNR retries. */
void connect_by_hand(struct ibv_qp *qp, uint32_t peer_qpn);
struct pair patient_pair_new(void);
void patient_pair_free(struct pair *pair);

/* Maps private pages that were never touched. With @at, they replace what is mapped there. */
uint8_t *map_fresh(void *at, size_t size);
struct buffer on_demand(uint8_t *bytes, size_t size);

struct ibv_send_wr fetch_and_add(struct ibv_sge *found, struct ibv_sge word, uint64_t amount);

#endif
