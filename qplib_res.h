/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Creating, changing and destroying the adapter's objects. The caller provides each
 * queue's memory first, and frees it last. A destroy cannot fail.
 */
#ifndef QPRNIC_QPLIB_RES_H
#define QPRNIC_QPLIB_RES_H

#include "qplib_fp.h"

int qplib_wq_alloc(struct qplib *hw, struct qplib_wq *wq, struct qprnic_ring_shape shape,
		   bool shared);
void qplib_wq_free(struct qplib *hw, struct qplib_wq *wq);

int qplib_pd_create(struct qplib *hw, u32 number);

int qplib_cq_create(struct qplib *hw, struct qplib_cq *cq, u32 nq_number, u32 flags,
		    u32 entries);
/* The adapter continues in @mem at the same index. The caller then copies the entries. */
int qplib_cq_resize(struct qplib_cq *cq, const struct qplib_ring_mem *mem, u32 entries);
int qplib_cq_moderate(struct qplib_cq *cq, u16 count, u16 period);
void qplib_cq_destroy(struct qplib_cq *cq);

/* For an XRC SRQ the caller has set wq.cq. Any other SRQ ignores @xrcd. */
int qplib_srq_create(struct qplib *hw, struct qplib_srq *srq, u32 pd, u32 xrcd);
/* The adapter continues in @mem at the same index. The caller has copied the entries. */
int qplib_srq_resize(struct qplib *hw, struct qplib_srq *srq, const struct qplib_ring_mem *mem);
void qplib_srq_destroy(struct qplib *hw, struct qplib_srq *srq);
int qplib_srq_arm(struct qplib *hw, struct qplib_srq *srq, u32 limit);
int qplib_srq_query(struct qplib *hw, struct qplib_srq *srq, u32 *limit);

struct qplib_qp_params {
	u32 pd;
	u32 xrcd;
	u16 doorbell_page;
	bool signal_all;
	bool gsi;
	struct qprnic_owner owner;
};

/* The caller has set the QP's type, and its CQs and SRQ if it has any. */
int qplib_qp_create(struct qplib *hw, struct qplib_qp *qp, const struct qplib_qp_params *params);
void qplib_qp_destroy(struct qplib_qp *qp);
int qplib_qp_modify(struct qplib_qp *qp, const struct qprnic_qp_attr *attr);
/* On a dead adapter this succeeds, with the state ERR and zero for the other attributes. */
int qplib_qp_query(struct qplib_qp *qp, struct qprnic_qp_attr *attr);
/* Answers a page fault, even if its QP has gone. */
void qplib_qp_resume(struct qplib *hw, u32 number, __le32 token,
		     enum qprnic_page_fault_result result);
/* @opcode is JOIN_GROUP or LEAVE_GROUP. */
int qplib_mcast_cmd(struct qplib_qp *qp, enum qprnic_cmd_opcode opcode, const u8 *gid);
/* qplib_qp_destroy() waits until each get has had its put. Neither of the two sleeps. */
struct qplib_qp *qplib_qp_get(struct qplib *hw, u32 number);
void qplib_qp_put(struct qplib_qp *qp);

int qplib_mr_create(struct qplib *hw, const struct qprnic_cmd_create_mr *mr, u32 *key);
int qplib_mr_modify(struct qplib *hw, const struct qprnic_cmd_create_mr *mr, u32 key);
void qplib_mr_destroy(struct qplib *hw, u32 key);

int qplib_dm_copy(struct qplib *hw, u32 offset, dma_addr_t bus, u32 length, bool to_host);

int qplib_gid_add(struct qplib *hw, u32 index, const struct qprnic_cmd_gid *entry);
void qplib_gid_delete(struct qplib *hw, u32 index);

#endif
