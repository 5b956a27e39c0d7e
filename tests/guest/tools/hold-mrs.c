// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Registers an MR of each kind, each with a length of its own, and holds them until EOF. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../support/verbs.h"

enum {
	PAGE = 4096,
	PAGES = 3,
	SIZE = PAGES * PAGE
};

/* One page over and over, which the driver cannot join into a larger one. */
static uint8_t *repeat_page(int file)
{
	uint8_t *bytes = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(bytes != MAP_FAILED);
	for (size_t i = 0; i < PAGES; i++)
		CHECK(mmap(bytes + i * PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			   file, 0) != MAP_FAILED);
	return bytes;
}

int main(void)
{
	int file = memfd_create("page", MFD_ALLOW_SEALING), maker = open("/dev/udmabuf", O_RDWR);
	struct ibv_mr *changed;
	struct ibv_dm *memory;
	uint8_t *bytes;
	int dmabuf;

	CHECK(maker >= 0 && !ftruncate(file, PAGE) && !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK));
	bytes = repeat_page(file);
	CHECK(ibv_reg_mr(pd, bytes, SIZE, ALL_ACCESS));

	changed = ibv_reg_mr(pd, bytes, SIZE, ALL_ACCESS);
	CHECK(changed);
	CHECK(!ibv_rereg_mr(changed, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS,
			    NULL, bytes + PAGE - 1, 2, IBV_ACCESS_REMOTE_READ));

	dmabuf = ioctl(maker, UDMABUF_CREATE,
		       &(struct udmabuf_create){ .memfd = file, .size = PAGE });
	CHECK(ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, dmabuf, IBV_ACCESS_LOCAL_WRITE));
	memory = ibv_alloc_dm(device, &(struct ibv_alloc_dm_attr){ .length = 64 });
	CHECK(memory && ibv_reg_dm_mr(pd, memory, 0, 64, IBV_ACCESS_ZERO_BASED));
	if (on_roce())
		CHECK(ibv_reg_mr(pd, bytes, 100, IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE));

	CHECK(puts("done") >= 0 && !fflush(stdout));
	while (getchar() != EOF)
		;
	return EXIT_SUCCESS;
}
