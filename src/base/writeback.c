#include "base/writeback.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/thread.h"

#define STEP (4 * MIB)
#define FIRST_STEP (4 * STEP)

static void *write_back(void *argument)
{
	struct writeback *writeback = argument;
	off_t done = 0;

	while (!sem_wait(&writeback->wake) &&
	       !__atomic_load_n(&writeback->is_closing, __ATOMIC_RELAXED)) {
		/* The last step is left alone, as the writer is still in it. */
		off_t end = lseek(writeback->fd, 0, SEEK_CUR) / (off_t)STEP * (off_t)STEP;

		/* A step at a time, so that stopping never waits for more than one. */
		for (; done < end && !__atomic_load_n(&writeback->is_closing, __ATOMIC_RELAXED);
		     done += STEP) {
			sync_file_range(writeback->fd, done, STEP,
					SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
			posix_fadvise(writeback->fd, done, STEP, POSIX_FADV_DONTNEED);
		}
	}
	return NULL;
}

void writeback_note(struct writeback *writeback, int fd, size_t bytes)
{
	struct stat status;

	writeback->written += bytes;
	if (writeback->written < MAX(writeback->announced + STEP, FIRST_STEP))
		return;
	if (!writeback->announced && !fstat(fd, &status) && S_ISREG(status.st_mode)) {
		writeback->fd = fd;
		writeback->is_running = !sem_init(&writeback->wake, 0, 0) &&
					thread_start(&writeback->thread, write_back, writeback);
	}
	writeback->announced = writeback->written;
	if (writeback->is_running)
		sem_post(&writeback->wake);
}

void writeback_stop(struct writeback *writeback)
{
	if (!writeback->is_running)
		return;
	__atomic_store_n(&writeback->is_closing, true, __ATOMIC_RELAXED);
	sem_post(&writeback->wake);
	pthread_join(writeback->thread, NULL);
	writeback->is_running = false;
}
