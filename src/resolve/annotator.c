#include "resolve/annotator.h"

#include "base/log.h"
#include "model/places.h"
#include "symbol/builds.h"
#include "unwind/unwind.h"

#define MAX_OPEN_FILES 256

/* Finds files by their build ids alone. */
struct disk {
	struct host host;
	struct downloads *downloads;
	struct pool without_id, not_found; /* paths */
};

struct annotator {
	struct sink sink;
	struct sink *next;
	struct disk disk;
	struct files files;
	struct modules modules;
	struct place_cache places; /* a note points to the place's module */
	struct frames frames, waker_frames;
};

static int locate_file(struct host *host, const struct file_request *request, struct stat *status,
		       struct root **root)
{
	struct disk *disk = (struct disk *)host;
	int fd = request->build_id ? build_open(host->own_root, request->path, request->build_id) :
				     -1;

	if (fd < 0)
		fd = downloads_open(disk->downloads, DOWNLOAD_BINARY, request->build_id,
				    request->path, NULL);
	*root = root_ref(host->own_root);
	if (fd >= 0 && fstat(fd, status))
		close_fd(&fd);
	if (fd < 0)
		pool_add_text(request->build_id ? &disk->not_found : &disk->without_id,
			      request->path);
	return fd;
}

static struct module *module_of(struct annotator *annotator, const struct place *place)
{
	const struct reported_mapping mapping = { .path = place->dso, .build_id = place->build_id };
	struct file *file = file_get(&annotator->files, &mapping, 0);

	return file->module.data ?: module_create(&annotator->modules, file, &(struct file_view){});
}

/* Returns NULL for a place that has its line already, or is in no binary that can be trusted. */
static struct site *site_of(struct annotator *annotator, struct place *place, bool is_return)
{
	if (place->file || !place->has_off || !place->dso || place->dso[0] != '/')
		return NULL;
	if (place->sym && !annotator->modules.wants_lines)
		return NULL;

	struct module **note = place_cache_note(&annotator->places, place);

	if (!*note)
		*note = module_of(annotator, place);

	const GElf_Phdr *segment = image_segment_at((*note)->image, place->off - is_return);

	if (!segment)
		return NULL;
	return module_site(*note, place->off - segment->p_vaddr + segment->p_offset, is_return);
}

/* Without a line, the recorded name is kept: the file on disk may have been stripped since. */
static bool adds_to(const struct site *site, const struct place *saved)
{
	return site &&
	       (site->place.file || site->place.inlined_into || (site->place.sym && !saved->sym));
}

/* Whether the next frame's address is one that was about to run, and not a return address. */
static bool interrupts_caller(const struct frame *frame, struct site *site)
{
	if (frame->place->kind == PLACE_KERNEL)
		return true;
	if (site)
		return rule_for(site)->is_signal_frame;
	return frame->place->sym && (streq(frame->place->sym, "__kernel_rt_sigreturn") ||
				     streq(frame->place->sym, "__restore_rt"));
}

/* Replaces the stack with one that is held in `frames`. */
static void annotate_stack(struct annotator *annotator, struct frames *frames,
			   const struct frame **stack, u32 *depth)
{
	bool is_return = false;

	frames->all.count = frames->real_count = 0;
	for (u32 i = 0; i < *depth; i++) {
		const struct frame *frame = *stack + i;
		bool was_expanded = frame->inlined || (i && frame[-1].inlined);
		struct site *site =
			was_expanded ? NULL : site_of(annotator, frame->place, is_return);

		if (adds_to(site, frame->place))
			frames_add(frames, frame->ip, &site->place);
		else
			array_push(&frames->all, *frame);
		is_return = !interrupts_caller(frame, site);
	}
	*stack = frames->all.items;
	*depth = frames->all.count;
}

static void annotate(struct sink *sink, const struct sample *saved)
{
	struct annotator *annotator = (struct annotator *)sink;
	struct sample sample = *saved;
	struct waker waker;
	struct site *leaf = site_of(annotator, sample.leaf.place, false);

	if (adds_to(leaf, sample.leaf.place)) {
		sample.leaf.place = &leaf->place;
		sample.leaf.inlined = leaf->place.inlined_into != NULL;
	}
	annotate_stack(annotator, &annotator->frames, &sample.stack, &sample.depth);
	if (sample.waker) {
		waker = *sample.waker;
		annotate_stack(annotator, &annotator->waker_frames, &waker.stack, &waker.depth);
		sample.waker = &waker;
	}
	annotator->next->sample(annotator->next, &sample);
	sink->is_closed = annotator->next->is_closed;
}

static void pass_loss(struct sink *sink, const struct loss *loss)
{
	struct sink *next = ((struct annotator *)sink)->next;

	next->loss(next, loss);
}

struct annotator *annotator_create(struct sink *next, bool wants_lines, struct downloads *downloads)
{
	struct annotator *annotator = xcalloc(1, sizeof(*annotator));

	annotator->sink = (struct sink){ .sample = annotate, .loss = pass_loss };
	annotator->next = next;
	host_init(&annotator->disk.host);
	annotator->disk.host.locate_file = locate_file;
	files_init(&annotator->files, &annotator->disk.host, MAX_OPEN_FILES);
	annotator->modules = (struct modules){ .files = &annotator->files,
					       .downloads = downloads,
					       .wants_lines = wants_lines };
	annotator->disk.downloads = downloads;
	annotator->frames.limit = annotator->waker_frames.limit = SIZE_MAX;
	return annotator;
}

void annotator_destroy(struct annotator *annotator)
{
	if (!annotator)
		return;
	files_deinit(&annotator->files);
	modules_deinit(&annotator->modules);
	host_deinit(&annotator->disk.host);
	pool_clear(&annotator->disk.without_id);
	pool_clear(&annotator->disk.not_found);
	place_cache_clear(&annotator->places);
	free(annotator->frames.all.items);
	free(annotator->waker_frames.all.items);
	free(annotator);
}

struct sink *annotator_sink(struct annotator *annotator)
{
	return &annotator->sink;
}

void annotator_report(const struct annotator *annotator)
{
	const char *what = annotator->modules.wants_lines ? "lines" : "names";
	AUTO_FREE char *not_found = build_list_paths(&annotator->disk.not_found);
	AUTO_FREE char *without_id = build_list_paths(&annotator->disk.without_id);

	if (*not_found)
		log_note("no %s were added for files that are gone or are of another build: %s",
			 what, not_found);
	if (*without_id)
		log_note(
			"no %s were added for files that have no build id in the recording (those of format version 1 have none): %s",
			what, without_id);
}
