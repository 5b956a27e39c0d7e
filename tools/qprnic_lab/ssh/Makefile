# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR builds the ssh of a lab's nodes.

O ?= ../../../build/ssh
CFLAGS ?= -O2

FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wmissing-prototypes

# It is static, since it also runs in the user's root, and an emulated CPU is slow to link.
$(O)/ssh: $(wildcard *.c *.h ../agent/frames.h) Makefile
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -static -s -o $@ $(filter %.c,$^)
