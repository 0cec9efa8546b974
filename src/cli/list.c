/* tgprof list: the events that this machine has. */
#include <fnmatch.h>
#include <stdio.h>

#include "base/log.h"
#include "capture/perf.h"
#include "capture/tracefs.h"
#include "cli/commands.h"
#include "event/names.h"
#include "session/usdt.h"

struct listing {
	const char *pattern; /* NULL for everything */
	struct event_list machine;
	size_t shown;
};

static struct event_list empty_list(void)
{
	return (struct event_list){ .pmus = { .root = PMU_SYSFS, .try_open = perf_try_open },
				    .find_tracefs = tracefs_try };
}

/* A pattern with no wildcard matches any name that contains it. */
static bool matches(const char *pattern, const char *name)
{
	if (!pattern)
		return true;
	if (strpbrk(pattern, "*?["))
		return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
	for (; *name; name++) {
		if (vendor_after_prefix(name, pattern))
			return true;
	}
	return false;
}

static void print_fields(const struct event *event)
{
	const char *separator = ": ";

	array_for_each(field, &event->fields) {
		printf("%s%s%s", separator, field->name, field->item_size ? "[]" : "");
		separator = ", ";
	}
}

static void print_line(void *context UNUSED, const char *name, const char *description)
{
	printf("%-44s %s\n", name, description);
}

static void show(void *context, const char *name, const char *description)
{
	struct listing *listing = context;
	struct event_list parsed = empty_list();
	bool is_hardware = streq(description, "hardware"),
	     is_tracepoint = streq(description, "tracepoint");

	if (!matches(listing->pattern, name))
		return;

	bool is_parsed = (is_hardware || is_tracepoint) && !event_list_add(&parsed, name) &&
			 parsed.events.count;

	if (!is_hardware || (is_parsed && perf_can_open(parsed.events.items))) {
		printf("%-44s %s", name, description);
		if (is_parsed)
			print_fields(parsed.events.items);
		putchar('\n');
		listing->shown++;
	}
	event_list_deinit(&parsed);
}

int list_command(struct options *options)
{
	struct listing listing = { options->operands[0], empty_list() };

	if (listing.pattern && options->operands[1]) {
		log_note(
			"unexpected '%s': 'tgprof list' takes one pattern, in quotes if it has wildcards",
			options->operands[1]);
		return STATUS_BAD_USAGE;
	}

	const char *file = listing.pattern ? after_prefix(listing.pattern, "usdt:") : NULL;

	if (file && *file && !streq(file, "*"))
		return usdt_list(file, print_line, NULL) || fflush(stdout) ? STATUS_FAILED :
									     STATUS_OK;
	event_kinds_for_each(kind) {
		if ((*kind)->for_each)
			(*kind)->for_each(&listing.machine, show, &listing);
	}
	event_list_deinit(&listing.machine);
	if (!tracefs_try())
		log_note("tracepoints are not listed, as tracefs cannot be read: run it with sudo");
	if (!listing.shown)
		log_note("no event on this machine matches '%s'", listing.pattern);
	return fflush(stdout) || !listing.shown ? STATUS_FAILED : STATUS_OK;
}
