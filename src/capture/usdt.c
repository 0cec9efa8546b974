#include "capture/usdt.h"

#include <errno.h>
#include <tgprof.skel.h>

#include "capture/perf.h"

void usdt_configure(struct tgprof_bpf *skeleton, const struct program_options *options,
		    const struct event_list *list)
{
	bool is_used = bpf_program__autoload(skeleton->progs.on_usdt);
	u32 places = 0;

	array_for_each(event, &list->events)
		places += event->kind == &usdt_kind ? event->sites.count : 0;
	bpf_map__set_autocreate(skeleton->maps.__bpf_usdt_specs, is_used);
	bpf_map__set_max_entries(skeleton->maps.__bpf_usdt_specs,
				 places * MAX(options->task_count, 1));
	/* Only kernels without cookies need it. */
	bpf_map__set_autocreate(skeleton->maps.__bpf_usdt_ip_to_spec_id, false);
}

/* A process that has gone needs no probe. */
static int keep(struct program *program, const struct event *event, struct bpf_link *link)
{
	if (link)
		array_push(&program->usdt_links, link);
	else if (errno != ESRCH)
		return perf_explain(event, &event->encodings[0].attr, -1, false, errno);
	return 0;
}

static int plant_with_arguments(struct program *program, const struct event *event, u32 index,
				pid_t pid)
{
	LIBBPF_OPTS(bpf_usdt_opts, options, .usdt_cookie = index);
	AUTO_FREE char *provider = xstrdup(event->probe_function);
	char *name = provider;

	strsep(&name, ":");
	return keep(program, event,
		    bpf_program__attach_usdt(program->skeleton->progs.on_usdt, pid,
					     event->probe_file, provider, name, &options));
}

static int plant_bare(struct program *program, const struct event *event, u32 index, pid_t pid)
{
	LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = probe_cookie(index, 0, PROBE_START),
		    .ref_ctr_offset = event->encodings[0].attr.config >> USDT_SEMAPHORE_SHIFT);

	array_for_each(site, &event->sites) {
		if (keep(program, event,
			 bpf_program__attach_uprobe_opts(program->skeleton->progs.on_probe, pid,
							 event->probe_file, site->offset,
							 &options)))
			return -1;
	}
	return 0;
}

int usdt_plant(struct program *program, const struct event_list *list, u32 pid)
{
	/* To libbpf, 0 is the calling process. */
	pid_t scope = pid ? (pid_t)pid : -1;
	int result = 0;

	for (u32 i = 0; i < list->events.count && !result; i++) {
		const struct event *event = &list->events.items[i];

		program->usdt_places += event->kind->is_usdt ? event->sites.count : 0;
		if (event->kind == &usdt_kind)
			result = plant_with_arguments(program, event, i, scope);
		else if (event->kind == &bare_usdt_kind)
			result = plant_bare(program, event, i, scope);
	}
	return result;
}

void usdt_remove_all(struct program *program)
{
	array_for_each(link, &program->usdt_links)
		bpf_link__destroy(*link);
	program->usdt_links.count = program->usdt_places = 0;
}

void usdt_deinit(struct program *program)
{
	usdt_remove_all(program);
	free(program->usdt_links.items);
}
