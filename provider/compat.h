/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What differs between the releases of rdma-core. The Makefile defines RDMA_CORE_RELEASE. */
#ifndef QPRNIC_PROVIDER_COMPAT_H
#define QPRNIC_PROVIDER_COMPAT_H

#include <infiniband/driver.h>

#if RDMA_CORE_RELEASE < 39
#error "the provider needs rdma-core 39 or later"
#endif

/* An older libibverbs lacks atomic writes and flushes. With flags of zero, no QP offers them. */
#if RDMA_CORE_RELEASE < 44
#define IBV_WC_ATOMIC_WRITE 9
#define IBV_QP_EX_WITH_ATOMIC_WRITE 0
#define set_wr_atomic_write(qp, function) ((void)(function))
#else
#define set_wr_atomic_write(qp, function) ((qp)->wr_atomic_write = (function))
#endif

#if RDMA_CORE_RELEASE < 45
#define IBV_WC_FLUSH 8
#define IBV_ACCESS_FLUSH_GLOBAL (1 << 8)
#define IBV_ACCESS_FLUSH_PERSISTENT (1 << 9)
#define IBV_FLUSH_GLOBAL 1
#define IBV_FLUSH_PERSISTENT 2
#define IBV_FLUSH_MR 1
#define IBV_QP_EX_WITH_FLUSH 0
#define set_wr_flush(qp, function) ((void)(function))
#else
#define set_wr_flush(qp, function) ((qp)->wr_flush = (function))
#endif

/* Each of these commands gained an argument for which we have no use. */
#if RDMA_CORE_RELEASE < 54
#define cmd_reg_dmabuf_mr ibv_cmd_reg_dmabuf_mr
#else
#define cmd_reg_dmabuf_mr(...) ibv_cmd_reg_dmabuf_mr(__VA_ARGS__, NULL)
#endif

#if RDMA_CORE_RELEASE < 57
#define cmd_get_context ibv_cmd_get_context
#else
#define cmd_get_context(context, cmd, cmd_size, ...) \
	ibv_cmd_get_context(context, cmd, cmd_size, NULL, __VA_ARGS__)
#endif

#if RDMA_CORE_RELEASE < 59
#define cmd_create_cq_ex ibv_cmd_create_cq_ex
#else
#define cmd_create_cq_ex(context, attr, ...) ibv_cmd_create_cq_ex(context, attr, NULL, __VA_ARGS__)
#endif

#if RDMA_CORE_RELEASE < 64
#define cmd_create_qp_ex2 ibv_cmd_create_qp_ex2
#else
#define cmd_create_qp_ex2(...) ibv_cmd_create_qp_ex2(__VA_ARGS__, NULL)
#endif

#endif
