# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR builds the program with which a sweep watches a command's processes.

O ?= ../../../build/watch
CFLAGS ?= -O2

FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wmissing-prototypes

# It is static, since it also runs in the user's root.
$(O)/qprnic-watch: $(wildcard *.c *.h) Makefile
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -static -s -o $@ $(filter %.c,$^)
