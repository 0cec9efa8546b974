#include "capture/calls.h"

#include <bpf/bpf.h>
#include <tgprof.skel.h>

void calls_configure(struct tgprof_bpf *skeleton, const struct program_options *options,
		     const struct event_list *list)
{
	struct settings *settings = &skeleton->rodata->settings;
	const typeof(skeleton->maps) *maps = &skeleton->maps;
	bool has_calls = event_list_has_calls(list);
	/* Whether each string was readable, and then the strings. */
	u32 string_bytes = sizeof(u64) + (u64)settings->saved_strings * SAVED_STRING;

	settings->adds_up_lengths = has_calls && options->adds_up_lengths;
	bpf_map__set_autocreate(maps->open_calls, has_calls || settings->samples_allocations);
	bpf_map__set_autocreate(maps->call_counts, has_calls || settings->samples_allocations);
	bpf_map__set_autocreate(maps->lengths, settings->adds_up_lengths);
	bpf_map__set_autocreate(maps->callers, settings->reports_callers);
	bpf_map__set_value_size(maps->open_calls,
				bpf_map__value_size(maps->open_calls) + string_bytes);
	bpf_map__set_max_entries(maps->call_counts, list->events.count);
}

static void count_unpaired(struct sources *sources)
{
	int map = program_map_fd(sources->program, "call_counts");
	int cpus = MAX(libbpf_num_possible_cpus(), 1);
	AUTO_FREE struct call_counts *counts = xcalloc(cpus, sizeof(*counts));

	for (u32 event = 0; event < sources->events->events.count; event++) {
		struct source_totals *totals = &sources->totals[event];

		if (!sources->events->events.items[event].kind->is_call ||
		    bpf_map_lookup_elem(map, &event, counts))
			continue;
		for (const struct call_counts *own = counts; own < counts + cpus; own++) {
			totals->unfinished += own->begun - own->late - own->ended;
			totals->unstarted += own->unstarted;
		}
	}
}

void calls_finish(struct sources *sources, void (*take)(void *context, const struct record *),
		  void *context)
{
	const struct program *program = sources->program;
	int map = program_map_fd(program, "lengths");
	struct length_bucket bucket;
	struct {
		struct record record;
		struct length_totals totals;
	} made = { .record = { .kind = RECORD_LENGTHS, .time = program->control->until } };

	if (event_list_has_calls(sources->events))
		count_unpaired(sources);
	for (const void *previous = NULL; program->skeleton->rodata->settings.adds_up_lengths &&
					  !bpf_map_get_next_key(map, previous, &bucket);
	     previous = &bucket) {
		made.record.event = bucket.event;
		if (!bpf_map_lookup_elem(map, &bucket, &made.totals) && made.totals.count)
			take(context, &made.record);
	}
}
