// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * For each line "COUNT VECTOR" it creates that many CQs and prints "done". They last until EOF,
 * unless the line ends in "destroy".
 */
#include "../support/verbs.h"

int main(void)
{
	char line[100];

	setlinebuf(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		uint32_t count = parse_number(strtok(line, " \n"));
		uint32_t vector = parse_number(strtok(NULL, " \n"));
		bool destroy = strtok(NULL, " \n");

		while (count--) {
			struct ibv_cq *cq = cq_new(1, vector);

			if (destroy)
				cq_free(cq);
		}
		puts("done");
	}
	return EXIT_SUCCESS;
}
