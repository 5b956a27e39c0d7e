# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR builds the library that the lab preloads into perftest.

O ?= ../../../build/perftest
CFLAGS ?= -O2 -g

FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wmissing-prototypes
# It names no C library, and so takes that of any root.
SHARED := -shared -fPIC -nostdlib

$(O)/perftest-hooks.so: hooks.c Makefile
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) $(SHARED) $(LDFLAGS) -o $@ $<
