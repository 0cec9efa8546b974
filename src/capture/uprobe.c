#include "capture/uprobe.h"

#include <bpf/btf.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <tgprof.skel.h>

#include "base/fs.h"
#include "base/log.h"
#include "capture/perf.h"

/* BPF_TRACE_UPROBE_MULTI and its form of bpf_attr, which Debian 12's headers and libbpf lack. */
#define ATTACH_UPROBE_LINK 48
#define ATTACH_UPROBE_SESSION 57
#define LINK_AT_RETURN 1

struct link_request {
	u32 program_fd, unused, attach_type, link_flags;
	const char *path;
	const u64 *offsets, *semaphores, *cookies;
	u32 count, flags, pid, padding;
};

/* An event that hangs up when its thread exits, even if another's exec takes over the id. */
struct exit_watch {
	u32 pid;
	int fd; /* -1 if the thread had gone already */
	void *page;
};

struct uprobes {
	struct sources *sources;
	struct tgprof_bpf *link_object; /* NULL where perf events have to serve */
	ARRAY(struct exit_watch) watches;
	u64 all_alive_at;
};

/*
 * Links are older, but until the release that added sessions they missed other threads' hits, or
 * took a program's result for a request to remove the probe.
 */
static bool has_sound_links(void)
{
	struct btf *kernel = btf__parse_raw("/sys/kernel/btf/vmlinux");

	if (!kernel)
		fs_exit_if_exhausted(errno);

	int id = kernel ? btf__find_by_name_kind(kernel, "bpf_attach_type", BTF_KIND_ENUM) : -1;
	/* The enum ends with a count of the others. */
	bool found = id > 0 && btf_vlen(btf__type_by_id(kernel, id)) > ATTACH_UPROBE_SESSION + 1;

	btf__free(kernel);
	return found;
}

/* A program is loaded for links or for perf events, so this is a second copy on the same maps. */
static int load_for_links(struct tgprof_bpf *copy, const struct tgprof_bpf *loaded,
			  const struct event_list *events)
{
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_program(program, copy->obj)
		bpf_program__set_autoload(program, false);
	array_for_each(event, &events->events) {
		if (!event->kind->is_uprobe)
			continue;
		program = bpf_object__find_program_by_name(copy->obj, event->kind->programs[0]);
		bpf_program__set_autoload(program, true);
		bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_LINK);
	}
	bpf_object__for_each_map(map, copy->obj)
	{
		int fd = bpf_object__find_map_fd_by_name(loaded->obj, bpf_map__name(map));

		if (fd < 0 ? bpf_map__set_autocreate(map, false) : bpf_map__reuse_fd(map, fd))
			return -1;
	}
	return bpf_object__load(copy->obj);
}

/* USDT probes are libbpf's, and need only the watch on each main thread. */
static bool has_uprobes(const struct event_list *events)
{
	array_for_each(event, &events->events) {
		if (event->kind->is_uprobe)
			return true;
	}
	return false;
}

struct uprobes *uprobes_create(struct sources *sources)
{
	struct uprobes *uprobes = xcalloc(1, sizeof(*uprobes));

	uprobes->sources = sources;
	if (!has_uprobes(sources->events) || !has_sound_links())
		return uprobes;
	uprobes->link_object = tgprof_bpf__open();
	if (uprobes->link_object &&
	    !load_for_links(uprobes->link_object, sources->program->skeleton, sources->events))
		return uprobes;
	/* libbpf has one error for any failure to read the BTF, which was there a moment ago. */
	log_note("cannot load the BPF program for uprobes: %s",
		 strerror(errno == ESRCH ? ENOMEM : errno));
	uprobes_destroy(uprobes);
	return NULL;
}

static void close_watch(struct exit_watch *watch)
{
	if (watch->page)
		munmap(watch->page, getpagesize());
	close_fd(&watch->fd);
}

static void close_watches(struct uprobes *uprobes)
{
	array_for_each(watch, &uprobes->watches)
		close_watch(watch);
	uprobes->watches.count = 0;
}

void uprobes_destroy(void *pointer)
{
	struct uprobes *uprobes = pointer;

	close_watches(uprobes);
	free(uprobes->watches.items);
	tgprof_bpf__destroy(uprobes->link_object);
	free(uprobes);
}

static int watch_main_thread(struct uprobes *uprobes, u32 pid)
{
	const struct perf_event_attr attr = { .size = sizeof(attr),
					      .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_DUMMY,
					      .disabled = 1 };
	struct exit_watch watch = { .pid = pid, .fd = perf_open(&attr, (int)pid, -1, -1) };

	/* An event with no buffer always polls as hung up. */
	if (watch.fd >= 0)
		watch.page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, watch.fd, 0);
	if (watch.page == MAP_FAILED)
		watch.page = NULL;
	array_push(&uprobes->watches, watch);
	/* A buffer is refused with ENODEV once the thread has exited. */
	if (!watch.page && errno != ESRCH && errno != ENODEV)
		return log_error("cannot watch the main thread of process %u for uprobes: %s", pid,
				 strerror(errno));
	return 0;
}

/* Takes the result of opening a link or a perf event. */
static int keep(struct sources *sources, u32 index, int fd)
{
	const struct event *event = &sources->events->events.items[index];

	if (fd >= 0)
		array_push(&sources->global.all,
			   (struct source){ .fd = fd, .link = -1, .event = index });
	else if (errno != ESRCH)
		return perf_explain(event, &event->encodings[0].attr, -1, false, errno);
	return 0;
}

/* One link serves all the return probes among `sites`, or all the others. They are of one file. */
static int add_link(const struct uprobes *uprobes, u32 index, const struct probe_site *sites,
		    size_t count, u32 pid, bool at_return)
{
	const struct event_kind *kind = uprobes->sources->events->events.items[index].kind;
	AUTO_FREE char *path = probe_site_path(sites);
	AUTO_FREE u64 *offsets = xcalloc(count, sizeof(u64));
	AUTO_FREE u64 *cookies = xcalloc(count, sizeof(u64));
	struct link_request request = {
		.program_fd = bpf_program__fd(bpf_object__find_program_by_name(
			uprobes->link_object->obj, kind->programs[0])),
		.attach_type = ATTACH_UPROBE_LINK,
		.path = path,
		.offsets = offsets,
		.cookies = cookies,
		.flags = at_return ? LINK_AT_RETURN : 0,
		.pid = pid,
	};

	for (const struct probe_site *site = sites; site < sites + count; site++) {
		if ((site->role == PROBE_RETURNED) != at_return)
			continue;
		offsets[request.count] = site->offset;
		cookies[request.count++] = probe_cookie(index, site->function, site->role);
	}
	if (!request.count)
		return 0;
	return keep(uprobes->sources, index,
		    (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request)));
}

static int add_links(const struct uprobes *uprobes, u32 index, u32 pid)
{
	const struct event *event = &uprobes->sources->events->events.items[index];
	const struct probe_site *sites = event->sites.items;

	for (size_t first = 0, end = 0; first < event->sites.count; first = end) {
		while (end < event->sites.count && sites[end].fd == sites[first].fd)
			end++;
		if (add_link(uprobes, index, sites + first, end - first, pid, true) ||
		    add_link(uprobes, index, sites + first, end - first, pid, false))
			return -1;
	}
	return 0;
}

/* With no program of their own, they only plant the traps that the links then serve. */
static int add_planters(struct sources *sources, u32 index)
{
	const struct event *event = &sources->events->events.items[index];
	struct perf_event_attr attr = event->encodings[0].attr;

	attr.disabled = 1;
	array_for_each(site, &event->sites) {
		AUTO_FREE char *path = probe_site_path(site);

		attr.uprobe_path = (u64)path;
		attr.probe_offset = site->offset;
		if (keep(sources, index, perf_open(&attr, -1, MAX(sched_getcpu(), 0), -1)))
			return -1;
	}
	return 0;
}

/* A `pid` of 0 stands for every process. */
static int plant(struct uprobes *uprobes, u32 pid, bool has_links)
{
	struct sources *sources = uprobes->sources;
	int result = 0;

	for (u32 i = 0; i < sources->events->events.count && !result; i++) {
		if (!sources->events->events.items[i].kind->is_uprobe)
			continue;
		if (!uprobes->link_object)
			result = sources_attach(sources, i, pid);
		else if (has_links)
			result = add_planters(sources, i);
		else
			result = add_links(uprobes, i, pid);
	}
	return result;
}

int uprobes_add_site(struct uprobes *uprobes, u32 index, const struct probe_site *site, u32 pid)
{
	return uprobes->link_object ? add_link(uprobes, index, site, 1, pid, false) :
				      sources_attach_site(uprobes->sources, index, site, pid);
}

int uprobes_add_everyone(struct uprobes *uprobes)
{
	return plant(uprobes, 0, false);
}

int uprobes_add_process(struct uprobes *uprobes, u32 pid)
{
	return watch_main_thread(uprobes, pid) ?: plant(uprobes, pid, false);
}

u32 uprobes_find_orphan(struct uprobes *uprobes)
{
	u64 now = clock_ns(CLOCK_MONOTONIC);

	array_for_each(watch, &uprobes->watches) {
		struct pollfd hangup = { .fd = watch->fd };

		if (watch->fd < 0 || poll(&hangup, 1, 0) > 0)
			return watch->pid;
	}
	uprobes->all_alive_at = now;
	return 0;
}

u64 uprobes_ns_since_all_alive(const struct uprobes *uprobes)
{
	return clock_ns(CLOCK_MONOTONIC) - uprobes->all_alive_at;
}

void uprobes_dismiss(struct uprobes *uprobes, u32 pid)
{
	array_for_each(watch, &uprobes->watches) {
		if (watch->pid == pid) {
			close_watch(watch);
			*watch = uprobes->watches.items[--uprobes->watches.count];
			return;
		}
	}
}

bool uprobes_outlive_thread(const struct uprobes *uprobes)
{
	return uprobes->link_object;
}

int uprobes_plant_everywhere(struct uprobes *uprobes)
{
	struct sources *sources = uprobes->sources;

	close_watches(uprobes);
	/* Another process's own event would report each of its hits a second time. */
	array_for_each(source, &sources->global.all) {
		if (!uprobes->link_object &&
		    sources->events->events.items[source->event].kind->is_uprobe) {
			close_fd(&source->link);
			close_fd(&source->fd);
		}
	}
	return plant(uprobes, 0, true);
}
