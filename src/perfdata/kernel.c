#include "perfdata/kernel.h"

#include <fcntl.h>
#include <search.h>

#include "symbol/builds.h"
#include "symbol/elf.h"

struct loadable {
	u64 start, end;
	bool is_module;
	char name[]; /* a module's is in square brackets */
};

void recorded_kernel_deinit(struct recorded_kernel *kernel)
{
	tdestroy(kernel->loadable, free);
	kallsyms_deinit(&kernel->cached.symbols);
	kallsyms_deinit(&kernel->running.symbols);
	free(kernel->printed.data);
	free(kernel->mapped_build_id);
	free(kernel->anchor);
}

static int compare_ranges(const void *left, const void *right)
{
	const struct loadable *a = left, *b = right;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

static struct loadable *find_loadable(const struct recorded_kernel *kernel, u64 start, u64 end)
{
	const struct loadable range = { .start = start, .end = end };
	struct loadable **found =
		start < end ? tfind(&range, &kernel->loadable, compare_ranges) : NULL;

	return found ? *found : NULL;
}

static void replace_loadable(struct recorded_kernel *kernel, u64 start, u64 end, const char *name,
			     bool is_module)
{
	for (struct loadable *old; (old = find_loadable(kernel, start, end)); free(old))
		tdelete(old, &kernel->loadable, compare_ranges);
	if (!name || start >= end)
		return;

	struct loadable *code = xcalloc(1, sizeof(*code) + strlen(name) + 1);

	*code = (struct loadable){ .start = start, .end = end, .is_module = is_module };
	memcpy(code->name, name, strlen(name) + 1);
	if (!tsearch(code, &kernel->loadable, compare_ranges))
		free(code);
}

void recorded_kernel_set_symbol(struct recorded_kernel *kernel, u64 start, u64 end,
				const char *name)
{
	replace_loadable(kernel, start, end, name, false);
}

/* From "/lib/modules/.../snd-seq.ko.xz" to "[snd_seq]". Returns NULL for what is no module. */
static char *module_name(const char *path)
{
	const char *file = basename(path), *suffix = strstr(file, ".ko");

	if (path[0] == '[')
		return xstrdup(path);
	if (!suffix)
		return NULL;

	char *name = xasprintf("[%.*s]", (int)(suffix - file), file);

	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return name;
}

void recorded_kernel_map(struct recorded_kernel *kernel, const struct reported_mapping *mapping)
{
	const char *anchor = after_prefix(mapping->path, KERNEL_PATH);
	AUTO_FREE char *module = anchor ? NULL : module_name(mapping->path);

	if (module)
		replace_loadable(kernel, mapping->start, mapping->end, module, true);
	if (!anchor || kernel->anchor)
		return;
	kernel->anchor = xstrdup(anchor);
	kernel->anchor_address = mapping->offset;
	kernel->mapped_build_id = mapping->build_id ? xstrdup(mapping->build_id) : NULL;
}

const char *recorded_kernel_build_id(const struct recorded_kernel *kernel)
{
	return kernel->mapped_build_id ?: recording_build_id(kernel->recording, KERNEL_PATH);
}

static char *running_build_id(void)
{
	AUTO_CLOSE int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	u8 notes[4 * KIB];
	ssize_t size = fd >= 0 ? read(fd, notes, sizeof(notes)) : 0;

	for (struct bytes bytes = bytes_of(notes, MAX(size, 0)); bytes_remain(&bytes);) {
		Elf64_Nhdr note;

		bytes_copy(&bytes, &note, sizeof(note));

		const u8 *owner = bytes_skip(&bytes, roundup((u64)note.n_namesz, sizeof(u32)));
		const u8 *id = bytes_skip(&bytes, roundup((u64)note.n_descsz, sizeof(u32)));

		if (!bytes.failed && note.n_type == NT_GNU_BUILD_ID &&
		    note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(owner, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)))
			return elf_format_build_id(id, note.n_descsz);
	}
	return NULL;
}

bool recorded_kernel_is_running(const struct recorded_kernel *kernel)
{
	AUTO_FREE char *running = running_build_id();

	return build_id_matches(recorded_kernel_build_id(kernel), running);
}

/* Takes over `fd`. */
static void load_list(const struct recorded_kernel *kernel, struct symbol_list *list, int fd)
{
	list->was_tried = true;
	if (fd >= 0 && kernel->anchor_address)
		kallsyms_read(&list->symbols, fd);
	close_fd(&fd);

	u64 anchor = kallsyms_address_of(&list->symbols, kernel->anchor ?: "");

	list->shift = anchor - kernel->anchor_address;
	if (!anchor)
		kallsyms_deinit(&list->symbols);
}

/* The cache's copy may be from another boot, when the same kernel was loaded elsewhere. */
static struct symbol_list *cached_list(struct recorded_kernel *kernel)
{
	if (!kernel->cached.was_tried)
		load_list(kernel, &kernel->cached,
			  build_open_cached(kernel->root, recorded_kernel_build_id(kernel),
					    "kallsyms"));
	return &kernel->cached;
}

static struct symbol_list *running_list(struct recorded_kernel *kernel)
{
	struct symbol_list *list = &kernel->running;

	if (list->was_tried)
		return list;
	load_list(kernel, list,
		  recorded_kernel_is_running(kernel) ?
			  open("/proc/kallsyms", O_RDONLY | O_CLOEXEC) :
			  -1);
	if (list->shift)
		kallsyms_deinit(&list->symbols);
	return list;
}

/* The cache comes first, as the kernel takes 50 ms to print its list. */
static struct symbol_list *core_list(struct recorded_kernel *kernel)
{
	return cached_list(kernel)->symbols.core_size ? &kernel->cached : running_list(kernel);
}

bool recorded_kernel_has_names(struct recorded_kernel *kernel)
{
	return core_list(kernel)->symbols.core_size;
}

static struct kernel_symbol find_in_module(struct recorded_kernel *kernel,
					   const struct loadable *module, u64 address)
{
	struct kernel_symbol symbol = kallsyms_find_in_module(&cached_list(kernel)->symbols,
							      module->name, module->start, address);

	if (symbol.name)
		return symbol;
	return kallsyms_find_in_module(&running_list(kernel)->symbols, module->name, module->start,
				       address);
}

const char *recorded_kernel_name(struct recorded_kernel *kernel, u64 address)
{
	const struct loadable *code = find_loadable(kernel, address, address + 1);
	struct buffer *printed = &kernel->printed;
	struct kernel_symbol symbol;

	if (!code) {
		const struct symbol_list *list = core_list(kernel);

		symbol = kallsyms_find(&list->symbols, address + list->shift);
		kernel->lacked_names |= !list->symbols.core_size;
	} else if (code->is_module) {
		symbol = find_in_module(kernel, code, address);
	} else {
		symbol = (struct kernel_symbol){ .name = code->name,
						 .length = (int)strlen(code->name) };
	}
	printed->length = 0;
	if (symbol.name) {
		buffer_add(printed, symbol.name, symbol.length);
		buffer_add_text(printed, "+0x");
	}
	if (code && code->is_module)
		buffer_printf(printed, " %s", code->name);
	else if (code && after_prefix(code->name, "bpf_"))
		buffer_add_text(printed, " [bpf]");
	return buffer_text(printed);
}

void recorded_kernel_report(const struct recorded_kernel *kernel)
{
	const char *name = kernel->recording->name, *build_id = recorded_kernel_build_id(kernel);

	if (!kernel->lacked_names)
		return;
	if (!kernel->anchor_address)
		log_note(
			"%s: kernel functions are not named, since it does not say where the kernel was",
			name);
	else if (!build_id)
		log_note(
			"%s: kernel functions are not named, since it has no build id for the kernel: 'perf record --buildid-mmap' always writes one",
			name);
	else if (recorded_kernel_is_running(kernel))
		log_note(
			"%s: kernel functions are not named, since /proc/kallsyms hides its addresses from this user or is of another boot, and ~/.debug has no copy",
			name);
	else
		log_note(
			"%s: kernel functions are not named, since it is of another kernel (%s) that ~/.debug lacks: 'perf archive' brings it along",
			name, build_id);
}
