/* Helper threads, which take no signals and little memory. */
#pragma once

#include <pthread.h>

#include "base/util.h"

/* Returns false where a limit on tasks leaves no thread to be had. */
bool thread_start(pthread_t *thread, void *(*function)(void *), void *argument);
