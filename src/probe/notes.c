#include "probe/notes.h"

#include <ctype.h>
#include <fnmatch.h>
#include <regex.h>

#include "base/log.h"
#include "probe/patch.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

/* The operands that every libbpf since 1.1 understands. It refuses a probe with any other. */
#define NUMBER "-?(0|[1-9][0-9]{0,17})"
#ifdef __x86_64__
#define WHOLE_REGISTER "r([a-d]x|[sd]i|[sb]p|[89]|1[0-5])"
#define REGISTER "([re]?([a-d]x|[sd]i|[sb]p)|([a-d]|[sd]i|[sb]p)l|r([89]|1[0-5])[dwb]?)"
#define OPERAND "\\$" NUMBER "|%" REGISTER "|(" NUMBER ")?\\(%" WHOLE_REGISTER "\\)"
#else
#define REGISTER "(x[12]?[0-9]|x30|sp)"
#define OPERAND NUMBER "|" REGISTER "|\\[" REGISTER "(, ?" NUMBER ")?]"
#endif
#define READABLE_ARGUMENT "^-?[1248]@(" OPERAND ")$"
#define LONGEST_READABLE 64

/* Spaces part the arguments, except within arm64's brackets. */
static size_t argument_length(const char *text)
{
	size_t length = 0;

	for (bool in_brackets = false; text[length] && (in_brackets || text[length] != ' ');
	     length++)
		in_brackets = text[length] == '[' || (in_brackets && text[length] != ']');
	return length;
}

static void parse_arguments(struct note *note, const char *text, const regex_t *readable)
{
	while (*text && note->argument_count < MAX_VALUES) {
		size_t length = argument_length(text);
		AUTO_FREE char *argument = xstrndup(text, MIN(length, LONGEST_READABLE));
		char *end;
		long size = strtol(argument, &end, 10);
		bool has_size =
			*end == '@' && size >= -(long)sizeof(u64) && size <= (long)sizeof(u64);

		note->sizes[note->argument_count++] = has_size ? (int)size : 0;
		note->is_readable &= !regexec(readable, argument, 0, NULL, 0);
		text += length + strspn(text + length, " ");
	}
	note->is_readable &= !*text;
}

/* Returns NULL if the string does not end before `end`. */
static const char *take_string(const char **next, const char *end)
{
	const char *string = *next, *terminator = memchr(string, '\0', end - string);

	*next = terminator ? terminator + 1 : end;
	return terminator ? string : NULL;
}

static bool is_name(const char *name)
{
	for (const char *next = name; next && *next; next++) {
		if (!isgraph((u8)*next) || *next == ':')
			return false;
	}
	return name && *name;
}

/* `base` is where the section .stapsdt.base is now: prelink moves it, and leaves the notes. */
static bool add_note(struct notes *notes, const char *bytes, size_t size, u64 base,
		     const regex_t *readable)
{
	struct {
		u64 address, base, semaphore;
	} linked;

	if (size < sizeof(linked))
		return false;
	memcpy(&linked, bytes, sizeof(linked));

	const char *next = bytes + sizeof(linked), *end = bytes + size;
	const char *provider = take_string(&next, end), *name = take_string(&next, end);
	const char *arguments = take_string(&next, end);

	if (!is_name(provider) || !is_name(name) || !arguments)
		return false;

	u64 shift = base && linked.base ? base - linked.base : 0;
	struct note note = { .provider = xstrdup(provider),
			     .name = xstrdup(name),
			     .address = linked.address + shift,
			     .semaphore = linked.semaphore ? linked.semaphore + shift : 0,
			     /* libbpf would leave the semaphore where it was. */
			     .is_readable = !base || base == linked.base };

	parse_arguments(&note, *arguments == ':' ? "" : arguments, readable);
	array_push(&notes->all, note);
	return true;
}

static int compare_probes(const struct note *a, const struct note *b)
{
	return strcmp(a->provider, b->provider) ?: strcmp(a->name, b->name);
}

static int compare_notes(const void *left, const void *right)
{
	const struct note *a = left, *b = right;

	return compare_probes(a, b) ?: (a->address > b->address) - (a->address < b->address);
}

/* The first of that name, whatever it holds, as libbpf takes it. */
static Elf_Scn *find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names = 0;

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, header) &&
		    streq(elf_strptr(elf, names, header->sh_name) ?: "", name))
			return section;
	}
	return NULL;
}

static bool add_notes(struct notes *notes, Elf *elf)
{
	GElf_Shdr header;
	u64 base = find_section(elf, ".stapsdt.base", &header) ? header.sh_addr : 0;
	Elf_Data *data = elf_getdata(find_section(elf, ".note.stapsdt", &header), NULL);
	size_t owner, contents;
	bool is_sound = true;
	regex_t readable;
	GElf_Nhdr note;

	if (!data || regcomp(&readable, READABLE_ARGUMENT, REG_EXTENDED | REG_NOSUB))
		return !data;
	for (size_t at = 0; is_sound && (at = gelf_getnote(data, at, &note, &owner, &contents));) {
		const char *bytes = data->d_buf;

		is_sound = note.n_type == NOTE_TYPE && note.n_namesz == sizeof(NOTE_OWNER) &&
			   !memcmp(bytes + owner, NOTE_OWNER, sizeof(NOTE_OWNER)) &&
			   add_note(notes, bytes + contents, note.n_descsz, base, &readable);
	}
	regfree(&readable);
	return is_sound;
}

int notes_read(struct notes *notes, int fd, const char *path)
{
	Elf *elf = elf_open(fd);
	GElf_Ehdr file;
	int result = 0;

	if (!gelf_getehdr(elf, &file) || gelf_getclass(elf) != ELFCLASS64 ||
	    !opcode_knows_machine(&file))
		result = log_error(
			"cannot read USDT probes from %s: it is not 64-bit code for this CPU",
			path);
	else if (!add_notes(notes, elf))
		result = log_error("%s has a malformed USDT note: 'readelf -n' shows them", path);
	else if (!notes->all.count)
		result = log_error("%s has no USDT probes: uprobe:FILE:FUNCTION needs none", path);
	elf_end(elf);
	array_sort(&notes->all, compare_notes);
	return result;
}

void notes_deinit(struct notes *notes)
{
	array_for_each(note, &notes->all) {
		free(note->provider);
		free(note->name);
	}
	free(notes->all.items);
}

bool notes_next_probe(const struct notes *notes, struct usdt_probe *probe)
{
	if (!notes->all.count)
		return false;

	const struct note *end = notes->all.items + notes->all.count;

	probe->first = probe->end = probe->end ?: notes->all.items;
	while (probe->end < end && !compare_probes(probe->first, probe->end))
		probe->end++;
	return probe->first < end;
}

bool usdt_probe_matches(struct usdt_probe probe, const char *wanted)
{
	AUTO_FREE char *whole = xasprintf("%s:%s", probe.first->provider, probe.first->name);

	return !fnmatch(wanted, strchr(wanted, ':') ? whole : probe.first->name, 0);
}

bool usdt_probe_is_readable(struct usdt_probe probe)
{
	for (const struct note *note = probe.first; note < probe.end; note++) {
		if (!note->is_readable)
			return false;
	}
	return true;
}

u32 usdt_probe_argument_count(struct usdt_probe probe)
{
	u32 count = 0;

	for (const struct note *note = probe.first; note < probe.end; note++)
		count = MAX(count, note->argument_count);
	return count;
}

int usdt_probe_argument_size(struct usdt_probe probe, u32 index)
{
	int most_signed = 0, most_unsigned = 0;

	for (const struct note *note = probe.first; note < probe.end; note++) {
		most_signed = MAX(most_signed, -note->sizes[index]);
		most_unsigned = MAX(most_unsigned, note->sizes[index]);
	}
	if (!most_signed || most_unsigned == sizeof(u64))
		return most_unsigned;
	return -MAX(most_signed, 2 * most_unsigned);
}

/* If segments overlapped, libbpf might take another one than was checked. */
static const GElf_Phdr *only_segment_at(const struct image *image, u64 address)
{
	size_t count = 0;

	array_for_each(segment, &image->segments)
		count +=
			segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz;
	return count == 1 ? image_segment_at(image, address) : NULL;
}

/* The kernel adds one to these two bytes of the file, in each process that maps them writable. */
static const char *locate_semaphore(const struct image *image, u64 address, u64 *offset)
{
	const GElf_Phdr *segment = only_segment_at(image, address);

	if (!segment || (segment->p_flags & (PF_W | PF_X)) != PF_W ||
	    !range_fits(address - segment->p_vaddr, sizeof(u16), segment->p_filesz))
		return "its semaphore is outside the file's writable data";
	*offset = address - segment->p_vaddr + segment->p_offset;
	if (!*offset || *offset % sizeof(u16) || *offset > UINT32_MAX)
		return "its semaphore is at an offset that the kernel cannot use";
	return NULL;
}

/*
 * No path from a function's start leads to most of its cold part, or to the code that catches an
 * exception. There the note must point to a no-op, in what is instructions from end to end.
 */
static bool is_unreached_no_op(const struct binary *binary, u64 address)
{
	AUTO_BODY struct body body;
	struct opcode opcode;
	bool is_found = false;

	if (body_read(&body, binary, address))
		return false;
	body_follow(&body, 0);
	for (u64 at = 0; at < body.size; at += opcode.length) {
		if (!body_decode(&body, at, &opcode) || body.uses[at] & ~STARTS_INSTRUCTION)
			return false;
		if (body.start + at == address)
			is_found = !body.uses[at] && opcode.is_padding && !opcode.harm;
	}
	return is_found;
}

const char *note_locate(const struct note *note, const struct binary *binary, u64 *offset,
			u64 *semaphore_offset)
{
	const GElf_Phdr *code = only_segment_at(binary->image, note->address);

	*semaphore_offset = 0;
	if (!code)
		return "it is not code";
	*offset = note->address - code->p_vaddr + code->p_offset;

	const char *objection = patch_objection(binary, note->address);

	if (objection && is_unreached_no_op(binary, note->address))
		objection = NULL;
	if (objection || !note->semaphore)
		return objection;
	return locate_semaphore(binary->image, note->semaphore, semaphore_offset);
}
