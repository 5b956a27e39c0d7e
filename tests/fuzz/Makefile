# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make [O=DIR] [run [TARGET=NAME] [SECONDS=N]]
# Each file in targets/ becomes a libFuzzer program, and each file here an ordinary one.

O ?= $(abspath ../../build/fuzz)
SECONDS ?= 600
ADAPTER := ../../adapter
CC := clang

# The adapter reads the simulated clock, so timeouts take no time and every run repeats exactly.
FLAGS := -std=gnu11 -D_GNU_SOURCE -Dclock_gettime=sim_clock_gettime -I. -I$(ADAPTER) \
	-I../../include -O1 -g -Wall -Wextra -Wno-unused-parameter -Wno-c23-extensions \
	-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
LIBRARIES := -ljson-c -lisal

# All but the programs' own files, the two front ends, and what support/tcp.c replaces.
ENGINE := $(filter-out cli/% pci/server.c pci/vfio_device.c pci/slot_card.c tcp/socket.c, \
	$(patsubst $(ADAPTER)/%,%,$(wildcard $(ADAPTER)/*/*.c)))
SHARED := $(patsubst %.c,$(O)/objects/%.o,$(ENGINE) $(wildcard support/*.c))
TARGETS := $(patsubst targets/%.c,$(O)/%,$(wildcard targets/*.c))
PROGRAMS := $(patsubst %.c,$(O)/%,$(wildcard *.c))

# The adapter allocates through support/heap.c, which can refuse.
$(ENGINE:%.c=$(O)/objects/%.o): FLAGS += -Dmalloc=heap_malloc -Dcalloc=heap_calloc \
	-Drealloc=heap_realloc
$(O)/slot: $(O)/objects/pci/slot_card.o
$(O)/objects/pci/slot_card.o: FLAGS += -Dopen=slot_open -Dioctl=slot_ioctl -Dmmap=slot_mmap
$(O)/out_of_memory: LIBRARIES += -Wl,--wrap=gateway_failure

vpath %.c $(ADAPTER)

.DEFAULT_GOAL := all
.PHONY: all run
all: $(TARGETS) $(PROGRAMS)

# Each keeps its corpus, and any input that fails, beside its program.
run: $(if $(TARGET),$(O)/$(TARGET),$(TARGETS))
	set -e; for target in $^; do \
		mkdir -p $$target.corpus; \
		$$target -max_total_time=$(SECONDS) -max_len=512 -len_control=10 -timeout=60 \
			-print_final_stats=1 -artifact_prefix=$$target- $$target.corpus; \
	done

$(TARGETS): $(O)/%: $(O)/objects/targets/%.o $(SHARED)
	$(CC) $(FLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

$(PROGRAMS): $(O)/%: $(O)/objects/%.o $(SHARED)
	$(CC) $(FLAGS) -o $@ $^ $(LIBRARIES)

$(O)/objects/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -MMD -MP -c -o $@ $<

-include $(wildcard $(O)/objects/*.d $(O)/objects/*/*.d)
