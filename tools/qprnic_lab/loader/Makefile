# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# make O=DIR builds the library through which any libibverbs gets its provider.

O ?= ../../../build/loader
CFLAGS ?= -O2

INCLUDE := ../../../include
FLAGS := -std=gnu11 -D_GNU_SOURCE -U_FORTIFY_SOURCE -I$(INCLUDE) -Wall -Wextra -Wshadow
# It names no C library and no symbol version, so that it can speak up even under musl.
SHARED := -shared -fPIC -nostdlib -Wl,-z,noseparate-code

$(O)/loader.so: loader.c $(INCLUDE)/uapi/qprnic-abi.h Makefile
	$(CC) $(FLAGS) $(CPPFLAGS) $(CFLAGS) $(SHARED) $(LDFLAGS) -o $@ $<
