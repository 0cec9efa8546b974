/*
 * Keeps a large output file from filling the page cache, which on a server belongs to the target.
 * Reusing a few pages is also much faster than touching new ones, above all in a virtual machine.
 * A thread does it, so that a slow disk never holds up the writer.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "base/util.h"

/* Zeroed, it is ready. */
struct writeback {
	u64 written, announced;
	int fd;
	bool is_running, is_closing;
	pthread_t thread;
	sem_t wake;
};

/* Call it after each write. It does nothing for small outputs and for anything but a file. */
void writeback_note(struct writeback *writeback, int fd, size_t bytes);
void writeback_stop(struct writeback *writeback);
