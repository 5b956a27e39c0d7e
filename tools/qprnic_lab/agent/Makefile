# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR builds the agent of a lab's nodes, and the program in which a booted guest waits.

O ?= ../../../build/agent
CFLAGS ?= -O2

FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wmissing-prototypes

all: $(O)/qprnic-agent $(O)/qprnic-wake

$(O)/qprnic-agent: agent.c command.c frames.c
$(O)/qprnic-wake: wake.c frames.c

# They are static, since they also run in an initramfs and on any distribution.
$(O)/qprnic-agent $(O)/qprnic-wake: $(wildcard *.h) Makefile
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -static -s -o $@ $(filter %.c,$^)
