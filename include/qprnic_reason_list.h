/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Every reason for which something can fail: its number, which is a completion's vendor_err, its
 * name, and the likely cure. Neither a number nor a name ever changes. Documentation/reasons.rst
 * says what each means. Define REASON as an enumerator or an initialiser, and include this.
 */
#ifndef REASON
#define REASON(...)
#endif

/* Keys and memory. */
REASON(1, BAD_LKEY, "bad-lkey",
       "take the lkey from the MR that holds the buffer")
REASON(2, BAD_RKEY, "bad-rkey",
       "check how the rkey reaches the requester, and its byte order")
REASON(3, OUT_OF_BOUNDS, "out-of-bounds",
       "check the address and the length against what was registered")
REASON(4, MR_ACCESS, "mr-access",
       "register the MR, or bind the window, with that flag")
REASON(5, QP_ACCESS, "qp-access",
       "add that flag to qp_access_flags of the QP that takes the request")
REASON(6, DEREGISTERED, "deregistered",
       "keep an MR until every request that names it has completed")
REASON(7, INVALIDATED, "invalidated",
       "register or bind a key before its first use, and invalidate it after its last")
REASON(8, WRONG_PD, "wrong-pd",
       "use a key only with QPs of its own PD, and a type 2 window with the QP that bound it")
REASON(9, BAD_INVALIDATE, "bad-invalidate",
       "invalidate only fast registrations and type 2 windows")
REASON(10, BAD_BIND, "bad-bind",
       "see ibv_bind_mw(3) for what each type of window allows")
REASON(11, BAD_FAST_REG, "bad-fast-reg",
       "invalidate the MR first, and map no more pages than it was allocated for")
REASON(12, BAD_DMA, "bad-dma",
       "give the card only addresses that the DMA API has mapped")

/* Requests. */
REASON(20, BAD_WQE, "bad-wqe",
       "look for a stray write into the queue's memory")
REASON(21, TOO_LONG, "too-long",
       "send it as several messages")
REASON(22, BAD_ATOMIC, "bad-atomic",
       "an atomic takes 8 bytes, at an address that is a multiple of 8")
REASON(23, READ_DEPTH, "read-depth",
       "keep max_rd_atomic from 1 to the peer's max_dest_rd_atomic")
REASON(24, NO_RECEIVE, "no-receive",
       "post receives before the peer may send, and again as they complete")
REASON(25, RECEIVE_TOO_SHORT, "receive-too-short",
       "post receives that hold the longest message")
REASON(26, BAD_GID_INDEX, "bad-gid-index",
       "take a source GID of the destination's IP version; ibv_devinfo -v lists them")

/* Packets. */
REASON(30, NO_SUCH_QP, "no-such-qp",
       "check the destination's QP number, and that the peer keeps its QP to the end")
REASON(31, QP_STATE, "qp-state",
       "send only once the peer's QP is in RTR, and until it stops")
REASON(32, QP_TYPE, "qp-type",
       "give both QPs the same type")
REASON(33, QKEY_MISMATCH, "qkey-mismatch",
       "send with the Q_Key of the QP that receives")
REASON(34, ADDRESS_MISMATCH, "address-mismatch",
       "each end's dgid must be the GID at the other's sgid_index")
REASON(35, PEER_MISMATCH, "peer-mismatch",
       "each end's dest_qp_num must be the other's number")
REASON(36, PSN_MISMATCH, "psn-mismatch",
       "each end's rq_psn must be the other's sq_psn")
REASON(37, MTU_MISMATCH, "mtu-mismatch",
       "give both QPs the same path_mtu")
REASON(38, LINK_MTU, "link-mtu",
       "raise the interface's MTU, or lower path_mtu")
REASON(39, UNREACHABLE, "unreachable",
       "check the destination's address with ping")
REASON(40, LINK_DOWN, "link-down",
       "load the driver, and set the interface up")
REASON(41, BAD_PACKET, "bad-packet",
       "look at what the peer sends, with qprnicctl capture")
REASON(42, BAD_CRC, "bad-crc",
       "look for something on the path that rewrites packets")
REASON(43, PACKET_LOST, "packet-lost",
       "use RC if every message must arrive")
REASON(44, TIMEOUT, "timeout",
       "raise the timeout, and look at the path with qprnicctl capture")
REASON(45, UNKNOWN_PEER, "unknown-peer",
       "look for the cause on the peer's host")
REASON(46, ETHERNET_DROP, "ethernet-drop",
       "give both interfaces the same MTU, and the guest time to take its frames")
REASON(47, BUFFER_FULL, "buffer-full",
       "give that link ecn=on, pfc=on or a larger buffer, or send less")
REASON(48, SLOW_LINK, "slow-link",
       "raise the QP's timeout above the round trip, with the time in the queues")

/* Connections. */
REASON(50, NO_LISTENER, "no-listener",
       "start the server first, and check the address and the port")
REASON(51, REJECTED, "rejected",
       "look at why the server rejects it, and at its backlog")
REASON(52, NOT_ACCEPTED, "not-accepted",
       "the server must take each connect request, and accept or reject it")
REASON(53, PEER_ABORTED, "peer-aborted",
       "look at why the peer stopped; an orderly end is rdma_disconnect()")
REASON(54, PEER_FAILED, "peer-failed",
       "cure the peer's error")
REASON(55, DISCONNECTED, "disconnected",
       "post nothing after a disconnect")
REASON(56, MPA_REFUSED, "mpa-refused",
       "change that setting of the peer")

/* Queues and the card. */
REASON(60, FLUSHED, "flushed",
       "cure the first error")
REASON(61, MOVED_TO_ERROR, "moved-to-error",
       "nothing, if the program meant to stop the QP")
REASON(62, CQ_OVERRUN, "cq-overrun",
       "make the CQ as deep as all its work queues together, or poll it sooner")
REASON(63, BAD_RING, "bad-ring",
       "look for a stray write into the queue's memory, or for two unlocked posters")
REASON(64, BAD_DOORBELL, "bad-doorbell",
       "post to a QP only through the context that created it")
REASON(65, COMMAND_REFUSED, "command-refused",
       "check the verb's arguments against the object's state and the card's limits")
REASON(66, CARD_FAILED, "card-failed",
       "see the guest's kernel log and qprnicd's messages")
REASON(67, OUT_OF_MEMORY, "out-of-memory",
       "give qprnicd more memory")
REASON(68, INJECTED, "injected",
       "qprnicctl fault list shows the faults, and fault clear ends them")

#undef REASON
