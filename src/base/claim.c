#include "base/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/table.h"

#define ATTEMPTS 4
#define MAX_PAUSE_US 2000

static void lock_range(int fd, short type, off_t start, off_t length)
{
	fcntl(fd, F_OFD_SETLK,
	      &(struct flock){ .l_type = type, .l_start = start, .l_len = length });
}

static bool is_locked_by_another(int fd, off_t byte)
{
	struct flock found = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	return !fcntl(fd, F_OFD_GETLK, &found) && found.l_type != F_UNLCK && found.l_len == 1;
}

/*
 * A lock file would be left behind by a killed run, so each name has a byte of its directory. A
 * directory takes only shared locks: a claimant takes one, and then looks for another's.
 */
bool claim_name(int directory, const char *name, int *holder)
{
	off_t byte = (off_t)(hash_bytes(name, strlen(name), 0) >> 2);

	*holder = openat(directory, ".", O_RDONLY | O_CLOEXEC);
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		lock_range(*holder, F_RDLCK, byte, 1);
		if (!is_locked_by_another(*holder, byte))
			return true;
		/* Two that came at once have seen each other, and one must come back first. */
		lock_range(*holder, F_UNLCK, byte, 1);
		usleep(clock_ns(CLOCK_MONOTONIC) % MAX_PAUSE_US);
	}
	return false;
}

bool claim_file(int fd)
{
	int kind = fcntl(fd, F_GETFL) & O_APPEND ? LOCK_SH : LOCK_EX;

	return !flock(fd, kind | LOCK_NB) || errno != EWOULDBLOCK;
}

void claim_release(int *holder)
{
	if (*holder < 0)
		return;
	flock(*holder, LOCK_UN);
	lock_range(*holder, F_UNLCK, 0, 0);
	close_fd(holder);
}

bool is_same_regular_file(int first, int second)
{
	struct stat a, b;

	return !fstat(first, &a) && !fstat(second, &b) && S_ISREG(a.st_mode) &&
	       a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
