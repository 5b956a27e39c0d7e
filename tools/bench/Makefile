# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR builds the benchmark's own programs.

O ?= ../../build/bench-programs
CFLAGS ?= -O2 -g

FLAGS := -std=gnu11 -D_GNU_SOURCE -pthread -Wall -Wextra -Wshadow -Wmissing-prototypes
PROGRAMS := $(addprefix $(O)/bench-,compare create memcpy server traffic)

.PHONY: all
all: $(PROGRAMS)

$(O)/bench-%: %.c link.c link.h Makefile
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< link.c -lrdmacm -libverbs
