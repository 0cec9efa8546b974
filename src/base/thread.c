#include "base/thread.h"

#include <signal.h>

bool thread_start(pthread_t *thread, void *(*function)(void *), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 * KIB);
	pthread_attr_setsigmask_np(&attributes, &all);

	int error = pthread_create(thread, &attributes, function, argument);

	pthread_attr_destroy(&attributes);
	return !error;
}
