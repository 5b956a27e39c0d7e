// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "base/socket_path.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"

/* A datagram socket cannot connect to a live stream socket, so its owner is not disturbed. */
static bool is_abandoned(const struct sockaddr_un *address)
{
	int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool abandoned;

	if (probe < 0)
		return false;
	abandoned = connect(probe, (const struct sockaddr *)address, sizeof(*address)) &&
		    errno == ECONNREFUSED;
	close(probe);
	return abandoned;
}

bool socket_path_claim(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct stat status;

	if (strlen(path) >= sizeof(address.sun_path)) {
		log_error("the socket path %s is longer than %zu characters; choose a shorter one",
			  path, sizeof(address.sun_path) - 1);
		return false;
	}
	if (lstat(path, &status))
		return true;
	if (!S_ISSOCK(status.st_mode)) {
		log_error("%s exists and is not a socket; choose another path", path);
		return false;
	}
	memcpy(address.sun_path, path, strlen(path));
	if (!is_abandoned(&address)) {
		log_error(
			"%s is in use; stop the program that listens there or choose another path",
			path);
		return false;
	}
	unlink(path);
	return true;
}
