# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR VFIO_USER=PREFIX, where PREFIX holds libvfio-user's include/ and lib/.

include ../packaging/version.mk

O ?= ../build/adapter
VFIO_USER ?= /usr/local
CFLAGS ?= -O2 -g -flto

FLAGS := -std=gnu11 -D_GNU_SOURCE -I. -I../include -isystem $(VFIO_USER)/include -pthread \
	-Wall -Wextra -Wno-unused-parameter -Wshadow -Wmissing-prototypes -DQPRNIC_RELEASE=\"$(VERSION)\"
OBJECTS := $(patsubst %.c,$(O)/%.o,$(wildcard *.c */*.c))
CLI_OBJECTS := $(filter $(O)/cli/%,$(OBJECTS))

.PHONY: all
all: $(O)/qprnicd $(O)/qprnicctl

$(O)/qprnicctl: $(CLI_OBJECTS) $(patsubst %,$(O)/base/%.o,text timer values words)
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ -ljson-c -lmicrohttpd -lncursesw -ltinfo -lsmartcols

$(O)/qprnicd: $(filter-out $(CLI_OBJECTS),$(OBJECTS))
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ -L$(VFIO_USER)/lib -lvfio-user -ljson-c -lisal \
		-lcap -lseccomp

$(O)/%.o: %.c Makefile $(CHANGELOG)
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
