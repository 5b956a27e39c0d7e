# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR RDMA_CORE=INCLUDE, the private headers of the rdma-core that is installed.
# LIBIBVERBS=FILE builds for that library instead of the installed one.

O ?= ../build/provider
CFLAGS ?= -O2 -g

ifndef RDMA_CORE
$(error set RDMA_CORE to the include folder of a configured rdma-core source tree)
endif

FLAGS := -std=gnu11 -D_GNU_SOURCE -I../include -isystem $(RDMA_CORE) -fPIC -fvisibility=hidden \
	-pthread -Wall -Wextra -Wno-unused-parameter -Wshadow -Wmissing-prototypes
setting = $(shell awk '$$2 == "$(1)" { print $$3 }' $(RDMA_CORE)/config.h | tr -d '"')
PRIVATE_ABI := $(call setting,IBVERBS_PABI_VERSION)
HEADERS := $(call setting,PACKAGE_VERSION)
# The library's version ends with rdma-core's, as in 1.14.56.1.
ifdef LIBIBVERBS
LIBRARY := $(patsubst libibverbs.so.%,%,$(notdir $(realpath $(LIBIBVERBS))))
else
LIBRARY := $(shell pkg-config --modversion libibverbs)
LIBIBVERBS := -libverbs
endif
FLAGS += -DRDMA_CORE_RELEASE=$(basename $(HEADERS))
OBJECTS := $(patsubst %.c,$(O)/%.o,$(wildcard *.c))

ifeq ($(filter %.$(HEADERS),$(LIBRARY)),)
$(error RDMA_CORE holds the headers of rdma-core "$(HEADERS)", but libibverbs is "$(LIBRARY)")
endif

$(O)/libqprnic-rdmav$(PRIVATE_ABI).so: $(OBJECTS)
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) -shared -Wl,--no-undefined -o $@ $^ $(LIBIBVERBS)

$(O)/%.o: %.c Makefile $(RDMA_CORE)/config.h
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
