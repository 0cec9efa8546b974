#include "base/stop.h"

#include <signal.h>

static volatile sig_atomic_t requested_by;
static void (*volatile stop_hook)(void *context);
static void *volatile hook_context;

static void on_alarm(int signal UNUSED)
{
	alarm(1);
}

static void on_stop(int signal)
{
	requested_by = signal;
	if (stop_hook)
		stop_hook(hook_context);
	alarm(1);
}

void stop_catch_signals(void)
{
	/* No SA_RESTART: a write to a stalled reader must return. */
	struct sigaction stop = { .sa_handler = on_stop }, tick = { .sa_handler = on_alarm };
	struct sigaction hangup;

	sigaction(SIGALRM, &tick, NULL);
	sigaction(SIGINT, &stop, NULL);
	sigaction(SIGTERM, &stop, NULL);
	/* nohup asks for hang-ups to be ignored. */
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &stop, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

int stop_requested(void)
{
	return requested_by;
}

void stop_set_hook(void (*hook)(void *context), void *context)
{
	stop_hook = NULL;
	hook_context = context;
	stop_hook = hook;
}
