/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A fuzzer's input, read as a series of actions. Past its end it gives zeros. */
#ifndef QPRNIC_FUZZ_INPUT_H
#define QPRNIC_FUZZ_INPUT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/util.h"

struct input {
	const uint8_t *at;
	size_t left;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void input_copy(struct input *input, void *to, size_t length)
{
	size_t present = MIN(length, input->left);

	memset(to, 0, length);
	memcpy(to, input->at, present);
	input->at += present;
	input->left -= present;
}

static inline uint32_t input_number(struct input *input, size_t bytes)
{
	uint32_t number = 0;

	input_copy(input, &number, bytes);
	return number;
}

static inline uint8_t input_byte(struct input *input)
{
	return input_number(input, 1);
}

/* An input whose every step is wrong would never get past the first. */
static inline bool input_rarely(struct input *input)
{
	return input_byte(input) >= 0xe0;
}

/* Most are at the edge of a packet or a word, since a length must often match another. */
static inline uint32_t input_length(struct input *input, uint32_t limit)
{
	static const uint16_t edges[] = { 0, 1, 8, 8, 256, 256, 257, 512 };
	uint8_t choice = input_byte(input);

	return (choice < 0xc0 ? edges[choice % ARRAY_SIZE(edges)] : input_number(input, 2)) % limit;
}

/* Changes a few bytes of a sound structure, which gets further than filling it at random. */
static inline void input_patch(struct input *input, void *object, size_t size)
{
	for (unsigned int patches = input_byte(input) % 4 + 1; patches; patches--) {
		size_t offset = input_number(input, size > UINT8_MAX ? 2 : 1) % size;
		size_t length = input_byte(input) % sizeof(uint64_t) + 1;

		input_copy(input, (uint8_t *)object + offset, MIN(length, size - offset));
	}
}

static inline void input_patch_rarely(struct input *input, void *object, size_t size)
{
	if (input_rarely(input))
		input_patch(input, object, size);
}

#endif
