# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB

# Outside the kernel's tree, nothing has read Kconfig.
ifneq ($(KBUILD_EXTMOD),)
CONFIG_INFINIBAND_QPRNIC := m
# Inside the tree the kernel's version is the driver's. Outside, the release's number is in the
# checkout, to which this file may be a link, or in the dkms.conf of an installed copy.
qprnic-home := $(dir $(realpath $(src)/Kbuild))
qprnic-release := $(shell sed -sn -e '1s/^qprnic .\([^ ]*\). .*/\1/p' \
	-e 's/^PACKAGE_VERSION="\(.*\)"/\1/p' \
	$(wildcard $(qprnic-home)debian/changelog $(qprnic-home)dkms.conf) </dev/null)
ccflags-y += $(if $(qprnic-release),-DQPRNIC_RELEASE='"$(qprnic-release)"')
# The software slot gives its devices DMA operations, which no driver in the tree may do.
ifeq ($(CONFIG_X86_64)$(CONFIG_ARCH_HAS_DMA_OPS),yy)
obj-m += $(if $(wildcard $(src)/slot/Kbuild),slot/)
endif
endif

obj-$(CONFIG_INFINIBAND_QPRNIC) += qprnic.o
obj-$(CONFIG_INFINIBAND_QPRNIC_KUNIT_TEST) += tests/kunit/

qprnic-y := main.o netdev.o netdev_rings.o ethtool.o debugfs.o hw_counters.o mad.o \
	cm.o cm_addr.o cm_netdev.o cm_port.o \
	ib_verbs.o ib_ah.o ib_counters.o ib_cq.o ib_dead.o ib_dm.o ib_doorbell.o ib_events.o \
	ib_explain.o ib_mr.o ib_neigh.o ib_note.o ib_pin.o ib_pin_explain.o ib_poll.o ib_port.o \
	ib_post.o ib_qp.o ib_qp_attr.o ib_restrack.o ib_srq.o \
	qplib_cmd.o qplib_fp.o qplib_mem.o qplib_res.o qplib_share.o trace.o
ifeq ($(CONFIG_KRETPROBES)$(CONFIG_HAVE_FUNCTION_ARG_ACCESS_API)$(CONFIG_MODULES),yyy)
qprnic-y += ib_explain_cm.o
ccflags-y += -DQPRNIC_CM_PROBES
endif
qprnic-$(CONFIG_NET_DEVLINK) += devlink.o
qprnic-$(CONFIG_MMU_NOTIFIER) += ib_unmap.o
qprnic-$(CONFIG_INFINIBAND_ON_DEMAND_PAGING) += ib_odp.o qplib_table.o

# The tracing headers include trace.h from where they are.
CFLAGS_trace.o := -I$(src)

# What this kernel lacks, for compat.h. It goes by name, since stable kernels gain some of these.
qprnic-lacks = $(if $(shell grep -lw $(2) $(srctree)/include/rdma/$(1)),,-DQPRNIC_NO_$(3))
subdir-ccflags-y += $(call qprnic-lacks,ib_umem.h,ib_umem_get_va,UMEM_GET_VA) \
	$(call qprnic-lacks,uverbs_ioctl.h,ib_no_udata_io,UDATA_HELPERS) \
	$(call qprnic-lacks,ib_verbs.h,uverbs_robust_udata,ROBUST_UDATA) \
	$(call qprnic-lacks,ib_verbs.h,resize_user_cq,RESIZE_USER_CQ) \
	$(call qprnic-lacks,ib_verbs.h,ib_dmah,DMAH) \
	$(call qprnic-lacks,ib_verbs.h,counter_init,COUNTER_INIT) \
	$(call qprnic-lacks,ib_verbs.h,pre_destroy_cq,PRE_DESTROY_CQ) \
	$(call qprnic-lacks,ib_verbs.h,report_port_event,PORT_EVENTS) \
	$(call qprnic-lacks,../net/devlink.h,default_graceful_period,DEFAULT_GRACE) \
	$(call qprnic-lacks,../net/inet6_hashtables.h,hashinfo,HASHINFO_PARAM)
