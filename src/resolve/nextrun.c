#include "resolve/nextrun.h"

/* On a busy machine, the thread may have to wait for another's time slice to end. */
#define PATIENCE_NS (5 * NS_PER_MS)
#define WINDOW_NS (100 * NS_PER_MS)
#define BUDGET_NS (20 * NS_PER_MS)
/* An instruction that few samples land on is unlikely to run again while we wait. */
#define MIN_LOST_ADDRESSES 4
#define MIN_CAUGHT_RUNS 4
/* A trap costs the target as much as a timer interrupt, so frequent samples share one. */
#define SAMPLES_PER_RUN 4

static bool has_time(struct next_runs *runs, u64 now)
{
	if (now - runs->window_start > WINDOW_NS) {
		runs->window_start = now;
		runs->spent_ns = 0;
	}
	return runs->spent_ns < BUDGET_NS;
}

static void refill(struct next_runs *runs, struct host *host, struct next_run_pool *pool,
		   const struct next_run_request *request)
{
	u64 registers[MAX_CAUGHT_RUNS][REGISTER_WORDS], began = host->now(host);

	/* The last batch tells how many samples to expect. */
	u32 wanted =
		MIN(MAX(howmany(pool->used, SAMPLES_PER_RUN), MIN_CAUGHT_RUNS), MAX_CAUGHT_RUNS);

	pool->count = host->catch_runs(host, pool->tid, pool->ip, wanted, PATIENCE_NS, registers);
	pool->used = 0;
	pool->caught_at = began;
	for (u32 i = 0; i < pool->count; i++)
		pool->addresses[i] = timer_upcoming_address(request->access, registers[i],
							    request->thread_pointer, request->op);
	runs->spent_ns += MIN(host->now(host) - began, PATIENCE_NS);
}

u64 next_runs_take(struct next_runs *runs, struct host *host,
		   const struct next_run_request *request)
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

	if (is_stale || (pool->count && pool->used >= 2 * SAMPLES_PER_RUN * pool->count)) {
		if (!has_time(runs, host->now(host)))
			return 0;
		refill(runs, host, pool, request);
	}
	return pool->count ? pool->addresses[pool->used++ % pool->count] : 0;
}
