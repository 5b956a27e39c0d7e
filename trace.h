/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Tracepoints. A process posts and polls without the kernel, so only its interrupts show. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM qprnic

#if !defined(QPRNIC_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define QPRNIC_TRACE_H

#include <linux/tracepoint.h>

#include "qplib_fp.h"

TRACE_EVENT(qprnic_post_send,
	    TP_PROTO(const struct qplib_qp *qp, u64 wr_id, u8 opcode, u32 length),
	    TP_ARGS(qp, wr_id, opcode, length),
	    TP_STRUCT__entry(__string(dev, dev_name(qp->hw->dev))
			     __field(u64, wr_id)
			     __field(u32, qpn)
			     __field(u32, length)
			     __field(u8, opcode)),
	    TP_fast_assign(__assign_str(dev);
			   __entry->wr_id = wr_id;
			   __entry->qpn = qp->number;
			   __entry->length = length;
			   __entry->opcode = opcode;),
	    TP_printk("%s qpn=%u wr_id=%p opcode=%u length=%u", __get_str(dev), __entry->qpn,
		      (void *)(uintptr_t)__entry->wr_id, __entry->opcode, __entry->length));

TRACE_EVENT(qprnic_post_recv,
	    TP_PROTO(const struct qplib *hw, const struct qplib_wq *rq, u64 wr_id),
	    TP_ARGS(hw, rq, wr_id),
	    TP_STRUCT__entry(__string(dev, dev_name(hw->dev))
			     __field(u64, wr_id)
			     __field(u32, number)
			     __field(bool, shared)),
	    TP_fast_assign(__assign_str(dev);
			   __entry->wr_id = wr_id;
			   __entry->shared = rq->queue.shared;
			   __entry->number = rq->queue.shared ?
				container_of(rq, struct qplib_srq, wq)->number : rq->qp->number;),
	    TP_printk("%s %s=%u wr_id=%p", __get_str(dev), __entry->shared ? "srqn" : "qpn",
		      __entry->number, (void *)(uintptr_t)__entry->wr_id));

TRACE_EVENT(qprnic_completion,
	    TP_PROTO(const struct qplib_cq *cq, const struct qplib_completion *completion),
	    TP_ARGS(cq, completion),
	    TP_STRUCT__entry(__string(dev, dev_name(cq->hw->dev))
			     __field(u64, wr_id)
			     __field(u32, cqn)
			     __field(u32, qpn)
			     __field(u8, kind)
			     __field(u8, status)),
	    TP_fast_assign(__assign_str(dev);
			   __entry->wr_id = completion->request.wr_id;
			   __entry->cqn = cq->number;
			   __entry->qpn = completion->qp->number;
			   __entry->kind = completion->cqe.kind;
			   __entry->status = completion->cqe.status;),
	    TP_printk("%s cqn=%u qpn=%u wr_id=%p %s status=%u", __get_str(dev), __entry->cqn,
		      __entry->qpn, (void *)(uintptr_t)__entry->wr_id,
		      __entry->kind ? "recv" : "send", __entry->status));

TRACE_EVENT(qprnic_interrupt,
	    TP_PROTO(const struct qplib *hw, u32 vector),
	    TP_ARGS(hw, vector),
	    TP_STRUCT__entry(__string(dev, dev_name(hw->dev))
			     __field(u32, vector)),
	    TP_fast_assign(__assign_str(dev);
			   __entry->vector = vector;),
	    TP_printk("%s vector=%u", __get_str(dev), __entry->vector));

TRACE_EVENT(qprnic_event,
	    TP_PROTO(const struct qplib *hw, const struct qprnic_event *event),
	    TP_ARGS(hw, event),
	    TP_STRUCT__entry(__string(dev, dev_name(hw->dev))
			     __field(u32, id)
			     __field(u16, type)),
	    TP_fast_assign(__assign_str(dev);
			   __entry->id = le32_to_cpu(event->id);
			   __entry->type = le16_to_cpu(event->type);),
	    TP_printk("%s type=%u id=%u", __get_str(dev), __entry->type, __entry->id));

TRACE_EVENT(qprnic_cm_event,
	    TP_PROTO(const struct qplib *hw, u32 connection, const char *name, int status),
	    TP_ARGS(hw, connection, name, status),
	    TP_STRUCT__entry(__string(dev, dev_name(hw->dev))
			     __string(name, name)
			     __field(u32, connection)
			     __field(int, status)),
	    TP_fast_assign(__assign_str(dev);
			   __assign_str(name);
			   __entry->connection = connection;
			   __entry->status = status;),
	    TP_printk("%s connection=%u %s status=%d", __get_str(dev), __entry->connection,
		      __get_str(name), __entry->status));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
