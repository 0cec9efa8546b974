#include "symbol/hints.h"

#include "base/log.h"

#define MAX_TRACKED_FILES 1024
#define MIN_UNNAMED_SAMPLES 10
#define MIN_UNNAMED_PERCENT 5
/* Which runtime a process has does not change, so few samples need to ask. */
#define RUNTIME_CHECK_EVERY 16

static const struct runtime {
	const char *file_prefix, *advice;
} runtimes[] = {
	{ "node",
	  "to name JavaScript functions, start node with --perf-basic-prof --interpreted-frames-native-stack" },
	{ "libnode",
	  "to name JavaScript functions, start node with --perf-basic-prof --interpreted-frames-native-stack" },
	{ "libjvm.so",
	  "to name Java methods, start java with -XX:+PreserveFramePointer and run 'jcmd PID Compiler.perfmap'" },
	{ "libcoreclr.so", "to name .NET methods, set DOTNET_PerfMapEnabled=1" },
	{ "python3", "to name Python functions, start Python 3.12 or later with -X perf" },
	{ "libpython3", "to name Python functions, start Python 3.12 or later with -X perf" },
};

static u32 runtimes_in(const struct space *space)
{
	u32 found = 0;

	space_for_each(mapping, space) {
		for (size_t i = 0; mapping->executable && mapping->file && i < ARRAY_SIZE(runtimes);
		     i++)
			found |= !!after_prefix(basename(mapping->file->path),
						runtimes[i].file_prefix)
				 << i;
	}
	return found;
}

static void observe_runtime(struct hints *hints, struct code_reader *reader)
{
	const struct space *space = reader->process->space;

	if (!space || hints->runtime_samples++ < hints->next_runtime_check)
		return;

	u32 found = runtimes_in(space);

	/* A check visits every mapping, so where there are many it is rarer. */
	hints->next_runtime_check =
		hints->runtime_samples + RUNTIME_CHECK_EVERY * space->mappings.block_count;
	hints->runtimes_seen |= found;
	if (found && code_has_jit_map(reader))
		hints->runtimes_with_map |= found;
}

static void observe_unnamed(struct hints *hints, const struct site *leaf)
{
	const char *path = leaf->place.dso;
	u64 key = hash_bytes(path, strlen(path), 0);
	struct unnamed_file *file = table_get(&hints->unnamed_by_path, key);

	if (!file && hints->unnamed_by_path.count < MAX_TRACKED_FILES) {
		file = xclone(&(struct unnamed_file){ xstrdup(path) }, sizeof(*file));
		table_put(&hints->unnamed_by_path, key, file);
	}
	if (file)
		file->samples++;
}

void hints_observe(struct hints *hints, struct code_reader *reader, const struct site *leaf)
{
	const char *name = leaf->place.sym;

	hints->samples++;
	if (leaf == &reader->index->anonymous ||
	    (name && name[0] == '_' && after_prefix(name, "_PyEval_EvalFrame")))
		observe_runtime(hints, reader);
	else if (!name && leaf->image && !leaf->image->has_symtab &&
		 leaf->module != reader->index->vdso)
		observe_unnamed(hints, leaf);
}

void hints_print(const struct hints *hints, const struct code_index *index)
{
	const struct unnamed_file *worst = NULL;
	u32 lacking = hints->runtimes_seen & ~hints->runtimes_with_map;

	table_for_each(slot, &hints->unnamed_by_path) {
		const struct unnamed_file *file = slot->value;

		if (!worst || file->samples > worst->samples)
			worst = file;
	}
	if (worst && worst->samples >= MIN_UNNAMED_SAMPLES &&
	    worst->samples * 100 >= hints->samples * MIN_UNNAMED_PERCENT)
		log_note(
			"hint: %lu samples are in unnamed functions of %s: install its debug symbols (Debian: 'find-dbgsym-packages %s'; Fedora: 'dnf debuginfo-install')",
			worst->samples, worst->path, worst->path);
	if (index->jit_maps.uncertain_frames >= MIN_UNNAMED_SAMPLES)
		log_note(
			"%lu JIT frames have no name: tgprof was held up, and their code was replaced before it could read the perf map",
			index->jit_maps.uncertain_frames);
	if (lacking)
		log_note("hint: no perf map was found; %s",
			 runtimes[__builtin_ctz(lacking)].advice);
}

static void destroy_file(void *value)
{
	free(((struct unnamed_file *)value)->path);
	free(value);
}

void hints_deinit(struct hints *hints)
{
	table_clear(&hints->unnamed_by_path, destroy_file);
}
