/* tgprof top: a live table. */
#include "base/log.h"
#include "cli/applicable.h"
#include "cli/commands.h"
#include "cli/screen.h"
#include "session/summary.h"

#define REFRESH_NS NS_PER_SEC
#define FIRST_REFRESH_NS (300 * NS_PER_MS)
/* With each second, so that a sample counts for half after two. */
#define FADE 0.7

static void watch(struct sampler *sampler, struct screen *screen)
{
	u64 counted_until = run_now(&sampler->run), due = counted_until + FIRST_REFRESH_NS;

	screen_draw(screen);
	while (sampler_step(sampler)) {
		u64 now = run_now(&sampler->run);

		screen->recent->seconds += (double)(now - counted_until) / NS_PER_SEC;
		counted_until = now;
		if (!screen_read_keys(screen))
			return;
		if (now >= due) {
			recent_fade(screen->recent, FADE);
			screen_draw(screen);
			due = now + REFRESH_NS;
		}
	}
}

static int run_top(struct sampler *sampler, struct recent *recent, struct filter *filter,
		   const struct options *options)
{
	int status = prepare_applicable_run(&sampler->run, options);

	if (status || sampler_open(sampler, &options->run, &options->naming, &filter->sink))
		return status ?: STATUS_FAILED;
	status = run_start(&sampler->run);
	if (status)
		return status;

	AUTO_FREE char *target = target_describe(&sampler->run.target);
	struct screen screen = { .recent = recent,
				 .target = target,
				 .events = sampler->converter.raw_events,
				 .event_count = sampler->run.events.events.count,
				 .view = options->by.count ? VIEW_KEYS : VIEW_FUNCTIONS };

	if (screen_open(&screen))
		return STATUS_FAILED;
	watch(sampler, &screen);
	screen_close(&screen);
	status = sampler_finish(sampler);
	summary_print(sampler);
	filter_print_summary(filter);
	return status;
}

int top_command(struct options *options)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
		log_note(
			"'tgprof top' needs a terminal: for a script, use 'tgprof -d 5 --format table'");
		return STATUS_BAD_USAGE;
	}

	AUTO_FREE struct sampler *sampler = xcalloc(1, sizeof(*sampler));
	struct recent recent;
	struct filter filter;

	recent_init(&recent, &options->by);
	filter_init(&filter, &options->filter, &recent.sink);

	int status = run_top(sampler, &recent, &filter, options);

	sampler_deinit(sampler);
	filter_deinit(&filter);
	recent_deinit(&recent);
	return status;
}
