#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -eu
[ "$QPRNIC_GUEST" = 1 ] || exit 0
cat >/tmp/sum.c <<'END'
#include <mpi.h>
#include <stdio.h>

static int values[1 << 20];

int main(void)
{
	int rank, wrong = 0;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int i = 0; i < 1 << 20; i++)
		values[i] = i * (rank + 1);
	MPI_Allreduce(MPI_IN_PLACE, values, 1 << 20, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < 1 << 20; i++)
		wrong += values[i] != i * 3;
	printf("rank %d has %d wrong sums\n", rank, wrong);
	return MPI_Finalize() || wrong;
}
END
mpicc.mpich -o /tmp/sum /tmp/sum.c
ssh guest2 'cat >/tmp/sum && chmod +x /tmp/sum' </tmp/sum
mpirun.mpich -hosts guest1,guest2 -n 2 /tmp/sum
