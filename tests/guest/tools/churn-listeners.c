// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* churn-listeners COUNT starts and stops that many listeners on each CPU, on all at once. */
#include <pthread.h>
#include <unistd.h>

#include "../support/connect.h"

static void *churn(void *count)
{
	for (uint32_t left = parse_number(count); left; left--)
		id_free(listener_new(lab_variable("QPRNIC_ADDR"), 1));
	return NULL;
}

int main(int argc, char **argv)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	static pthread_t threads[CPU_SETSIZE];

	CHECK_EQUAL(argc, 2);
	for (long cpu = 0; cpu < cpus; cpu++) {
		pthread_attr_t attr;
		cpu_set_t only;

		CPU_ZERO(&only);
		CPU_SET(cpu, &only);
		pthread_attr_init(&attr);
		CHECK_EQUAL(pthread_attr_setaffinity_np(&attr, sizeof(only), &only), 0);
		CHECK_EQUAL(pthread_create(&threads[cpu], &attr, churn, argv[1]), 0);
		pthread_attr_destroy(&attr);
	}
	for (long cpu = 0; cpu < cpus; cpu++)
		pthread_join(threads[cpu], NULL);
	return EXIT_SUCCESS;
}
