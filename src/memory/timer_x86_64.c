#include "memory/timer.h"

#define MAX_FUNCTION_BYTES (4 * MIB)
#define WINDOW_BYTES 512
#define CX 1
#define DIRECTION_FLAG 0x400

/* A path's instructions are mostly neighbours, so one read serves many. */
struct fetcher {
	struct code_reader *reader;
	u64 load_bias, function_start, function_end;
	u64 window_start, window_size;
	u8 window[WINDOW_BYTES];
};

static bool fetch(void *context, u64 address, void *buffer, size_t size)
{
	struct fetcher *fetcher = context;

	if (!range_fits(address - fetcher->window_start, size, fetcher->window_size)) {
		fetcher->window_start =
			address - MIN(address - fetcher->function_start, WINDOW_BYTES - 2 * size);
		fetcher->window_size =
			MIN(WINDOW_BYTES, fetcher->function_end - fetcher->window_start);
		if (!code_read(fetcher->reader, fetcher->window_start + fetcher->load_bias,
			       fetcher->window, fetcher->window_size))
			return false;
	}
	memcpy(buffer, fetcher->window + (address - fetcher->window_start), size);
	return true;
}

/* The sampled thread, and one of its functions. */
struct table_reader {
	struct code_reader *reader;
	const struct image *image;
	u64 function;
};

/* By the file's own addresses, so that the entries are those of the code, and not relocated. */
static bool read_table(void *context, u64 address, void *buffer, size_t size)
{
	const struct table_reader *tables = context;
	const struct mapping *text = space_find(tables->reader->process->space, tables->function);
	const GElf_Phdr *segment = image_segment_at(tables->image, address);

	return segment && text && text->file &&
	       code_read_file(tables->reader, text, address - segment->p_vaddr + segment->p_offset,
			      buffer, size);
}

/* x86 can be decoded only forwards, so from the function's start. That is done once for each. */
static const struct outline *outline_of(struct code_reader *reader, u64 start, u64 size,
					u64 load_bias)
{
	struct site *entry = code_site(reader, start + load_bias, false);

	if (entry && !entry->outline && entry->image && size <= MAX_FUNCTION_BYTES) {
		AUTO_FREE u8 *bytes = xrealloc(NULL, size);
		struct table_reader tables = { .reader = reader,
					       .image = entry->image,
					       .function = start + load_bias };
		const struct function_code code = { .bytes = bytes,
						    .start = start,
						    .size = size,
						    .read_table = read_table,
						    .context = &tables };

		if (code_read(reader, start + load_bias, bytes, size))
			entry->outline = outline_create(&code);
	}
	return entry ? entry->outline : NULL;
}

static struct paths *paths_of(struct code_reader *reader, struct site *site, u64 load_bias)
{
	u64 start, size;

	if (site->recipes || gelf_getclass(site->image->elf) != ELFCLASS64 ||
	    !image_function_bounds(site->image, site->address, &start, &size))
		return site->recipes;

	const struct outline *outline = outline_of(reader, start, size, load_bias);

	if (outline)
		site->recipes =
			paths_create(outline, site->address, fetch,
				     &(struct fetcher){ reader, load_bias, start, start + size });
	return site->recipes;
}

static struct recipe_inputs inputs_from(const u64 *words, u64 load_bias, u64 thread_pointer)
{
	static const u8 word_of[] = ENCODED_REGISTER_WORDS;
	struct recipe_inputs inputs = { .load_bias = load_bias, .thread_pointer = thread_pointer };

	for (size_t i = 0; i < ARRAY_SIZE(word_of); i++)
		inputs.registers[i] = words[word_of[i]];
	inputs.registers[RECIPE_INPUTS - 1] = words[WORD_FLAGS];
	return inputs;
}

/* Every path that the registers do not rule out must tell the same story. */
enum timer_verdict timer_judge(struct paths *paths, const struct recipe_inputs *inputs,
			       enum memory_op op, struct timer_access *access)
{
	bool in_string_move = paths->is_in_string_move && inputs->registers[CX];
	const struct path *first = paths->all + (paths->is_in_string_move && !in_string_move),
			  *chosen = NULL;
	const struct path *end = paths->all + (in_string_move ? 1 : paths->count);
	u64 blamed = 0, agreed = 0;

	for (const struct path *path = first; path < end; path++) {
		u64 address = 0;
		enum recipe_result result =
			recipe_solve(paths_recipe(paths, path->recipe), inputs, op, &address);
		u64 instruction = result == RECIPE_NO_ACCESS ? 0 : path->access;

		if (result == RECIPE_CONTRADICTED)
			continue;
		if (chosen && instruction != blamed)
			return TIMER_UNCERTAIN;
		agreed = result == RECIPE_SOLVED && (!chosen || address == agreed) ? address : 0;
		blamed = instruction;
		chosen = path;
	}
	if (!chosen || !blamed)
		return chosen ? TIMER_NO_ACCESS : TIMER_UNCERTAIN;
	/* Recipes take string instructions to move upwards. */
	if (inputs->registers[RECIPE_INPUTS - 1] & DIRECTION_FLAG)
		agreed = 0;
	*access = (struct timer_access){ .ip = blamed + inputs->load_bias,
					 .address = agreed,
					 .paths = paths,
					 .upcoming = paths_recipe(paths, chosen->upcoming),
					 .load_bias = inputs->load_bias };
	if (!agreed && chosen->next_run)
		access->next_address =
			recipe_foresee(paths_recipe(paths, chosen->next_run), inputs, op);
	return TIMER_ACCESS;
}

enum timer_verdict timer_blame(struct code_reader *reader, u64 ip,
			       const struct sample_payload *payload, enum memory_op op,
			       struct timer_access *access)
{
	if (is_kernel_address(ip))
		return TIMER_IN_KERNEL;

	struct site *site = code_site(reader, ip, false);
	struct paths *paths =
		site && site->image ? paths_of(reader, site, ip - site->address) : NULL;

	if (!paths)
		return TIMER_UNCERTAIN;

	struct recipe_inputs inputs = inputs_from((const u64 *)payload->registers,
						  ip - site->address, payload->thread_pointer);

	inputs.peeks = payload->peeks;
	return timer_judge(paths, &inputs, op, access);
}

u64 timer_upcoming_address(const struct timer_access *access, const u64 *words, u64 thread_pointer,
			   enum memory_op op)
{
	struct recipe_inputs inputs = inputs_from(words, access->load_bias, thread_pointer);

	return recipe_foresee(access->upcoming, &inputs, op);
}
