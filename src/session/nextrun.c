#include "session/nextrun.h"

#include <errno.h>

#include "base/log.h"
#include "proc/debugger.h"

/* On a busy machine, the thread may have to wait for another's time slice to end. */
#define PATIENCE_NS (5 * NS_PER_MS)
#define WINDOW_NS (100 * NS_PER_MS)
#define BUDGET_NS (20 * NS_PER_MS)
/* An instruction that few samples land on is unlikely to run again while we wait. */
#define MIN_LOST_ADDRESSES 4
#define MIN_SHOTS 4
/* A trap costs the target as much as a timer interrupt, so frequent samples share one. */
#define SAMPLES_PER_SHOT 4

static bool has_time(struct next_runs *runs, u64 now)
{
	if (now - runs->window_start > WINDOW_NS) {
		runs->window_start = now;
		runs->spent_ns = 0;
	}
	return runs->spent_ns < BUDGET_NS;
}

static void complain_once(struct next_runs *runs, const char *cause)
{
	if (!runs->has_complained)
		log_note("carrying on without next_addr: %s", cause);
	runs->has_complained = true;
}

/* Returns how many runs it caught. */
static u32 catch_runs(struct next_runs *runs, const struct next_run_pool *pool, u32 wanted,
		      u64 shots[][REGISTER_WORDS])
{
	if (debugger_of_thread(pool->tid)) {
		complain_once(
			runs,
			"the target is traced, and its debugger may want the debug registers");
		return 0;
	}

	int count = oneshot_catch(pool->tid, pool->ip, wanted, PATIENCE_NS, shots);

	if (count < 0 && errno == ENOSPC)
		complain_once(runs, "the target has no free debug register");
	else if (count < 0 && errno != ESRCH)
		complain_once(runs, strerror(errno));
	return MAX(count, 0);
}

static void refill(struct next_runs *runs, struct next_run_pool *pool,
		   const struct next_run_request *request)
{
	u64 shots[MAX_SHOTS][REGISTER_WORDS], began = clock_ns(CLOCK_MONOTONIC);

	/* The last batch tells how many samples to expect. */
	u32 wanted = MIN(MAX(howmany(pool->used, SAMPLES_PER_SHOT), MIN_SHOTS), MAX_SHOTS);

	pool->count = catch_runs(runs, pool, wanted, shots);
	pool->used = 0;
	pool->caught_at = request->now;
	for (u32 i = 0; i < pool->count; i++)
		pool->addresses[i] = timer_upcoming_address(request->access, shots[i],
							    request->thread_pointer, request->op);
	runs->spent_ns += MIN(clock_ns(CLOCK_MONOTONIC) - began, PATIENCE_NS);
}

u64 next_runs_take(struct next_runs *runs, const struct next_run_request *request)
{
	u64 ip = request->access->ip;
	struct next_run_pool *pool =
		&runs->pools[hash_bytes(&ip, sizeof(ip), request->tid * 4 + request->op) %
			     NEXT_RUN_POOLS];

	if (++request->access->paths->lost_addresses < MIN_LOST_ADDRESSES)
		return 0;
	if (pool->tid != request->tid || pool->ip != ip || pool->op != request->op)
		*pool = (struct next_run_pool){ .tid = request->tid, .op = request->op, .ip = ip };

	/* Only a run that came after the sample will do. */
	bool is_stale = pool->caught_at < request->time;

	if (is_stale || (pool->count && pool->used >= 2 * SAMPLES_PER_SHOT * pool->count)) {
		if (!has_time(runs, request->now))
			return 0;
		refill(runs, pool, request);
	}
	return pool->count ? pool->addresses[pool->used++ % pool->count] : 0;
}
