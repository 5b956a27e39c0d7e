# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR builds the programs that the tests run in guests.

O ?= ../../build/guest
CFLAGS ?= -O2 -g

FLAGS := -std=gnu11 -D_GNU_SOURCE -I../../include -pthread -Wall -Wextra -Wshadow -Wmissing-prototypes
LINK = $(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lrdmacm -libverbs
OBJECTS := $(patsubst %.c,$(O)/objects/%.o,$(wildcard */*.c))
SUPPORT := $(filter $(O)/objects/support/%,$(OBJECTS))
CHECKS := $(patsubst cases/%.c,$(O)/check-%,$(wildcard cases/*.c))
TOOLS := $(patsubst tools/%.c,$(O)/%,$(wildcard tools/*.c))

.PHONY: all
all: $(CHECKS) $(TOOLS) $(O)/random-load $(O)/random-daemon

$(CHECKS): $(O)/check-%: $(O)/objects/cases/%.o $(SUPPORT)
	$(LINK)

$(TOOLS): $(O)/%: $(O)/objects/tools/%.o $(SUPPORT)
	$(LINK)

# The rest of support/ opens the device before main(), and this load must outlive the device.
$(O)/random-load: $(filter $(O)/objects/random-load/%,$(OBJECTS)) $(O)/objects/support/check.o
	$(LINK)

$(O)/random-daemon: $(filter $(O)/objects/random-daemon/%,$(OBJECTS)) $(O)/objects/support/check.o
	$(LINK)

$(O)/objects/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
