/* Code that arrives at run time: plugins, JIT output, and text moved onto anonymous memory. */
#include <dlfcn.h>

#include "workload.h"

#ifdef __x86_64__
/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const unsigned char countdown[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
					   0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#else
/* 1: subs x0, x0, 1; b.ne 1b; ret */
static const uint32_t countdown[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#endif

static void *open_plugin(const char *path, void (**outer)(double))
{
	void *plugin = dlopen(path, RTLD_NOW);

	if (!plugin)
		abort();
	*outer = (void (*)(double))dlsym(plugin, "outer");
	return plugin;
}

static void run_plugin(const char *path, double duration)
{
	void (*outer)(double);
	void *plugin = open_plugin(path, &outer);

	say("{\"at\":%lu,\"time\":%f}", (uintptr_t)outer, seconds(CLOCK_REALTIME));
	outer(duration);
	dlclose(plugin);
}

static void plugins(double duration)
{
	ready();
	run_plugin("./a.so", duration);
	run_plugin("./b.so", duration);
}

static void flood(double count)
{
	for (long i = 0; i < (long)count; i++)
		munmap(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		       PAGE);
}

static void storm(double count)
{
	ready();
	flood(count);
}

/* Swaps the plugin behind enough mapping records to overflow any buffer. */
static void plugins_in_flood(double count)
{
	ready();
	run_plugin("./a.so", 0.2);
	flood(count);

	void (*outer)(double);

	open_plugin("./b.so", &outer);
	say("{\"time\":%f}", seconds(CLOCK_REALTIME));
	outer(0.2);
	ready();
	outer(0.3);
}

/* The library is loaded, and then the test may do what it likes to the file. */
static void held_plugin(double duration)
{
	void (*outer)(double);

	open_plugin("./a.so", &outer);
	ready();
	outer(duration);
}

KEEP static void run_code(void *code, double duration)
{
	for (double end = thread_seconds() + duration; thread_seconds() < end;)
		((void (*)(long))code)(1000000);
}

static void *emit_code(void)
{
	char *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(code, countdown, sizeof(countdown));
	__builtin___clear_cache(code, code + sizeof(countdown));
	return code;
}

/* The test writes the perf map. Each line of input runs the code for a while. */
static void jit(double duration)
{
	void *code = emit_code();
	char byte;

	say("{\"pid\":%d,\"code\":%lu}", getpid(), (uintptr_t)code);
	while (read(STDIN_FILENO, &byte, 1) == 1) {
		run_code(code, duration);
		say("{\"time\":%f}", seconds(CLOCK_REALTIME));
	}
}

/* Runs the bytes of a file that the test has spoiled, after its first page. */
static void spoiled_file(double duration)
{
	FILE *file = fopen("./a.so", "r+");
	char *code = mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0);

	if (pwrite(fileno(file), countdown, sizeof(countdown), PAGE) < 0)
		abort();
	ready();
	run_code(code + PAGE, duration);
}

struct text {
	char *start;
	size_t size;
};

static struct text text_around(void *function)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *next;

	while (fgets(line, sizeof(line), maps)) {
		char *first = (char *)strtoul(line, &next, 16),
		     *end = (char *)strtoul(next + 1, NULL, 16);

		if (first <= (char *)function && (char *)function < end) {
			fclose(maps);
			return (struct text){ .start = first, .size = end - first };
		}
	}
	abort();
}

static void move_text(void *function)
{
	struct text text = text_around(function);
	char *copy = memcpy(malloc(text.size), text.start, text.size);

	if (mmap(text.start, text.size, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		abort();
	memcpy(text.start, copy, text.size);
	mprotect(text.start, text.size, PROT_READ | PROT_EXEC);
	free(copy);
}

static void remap(void *from, size_t size, void *to)
{
	if (mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED)
		abort();
}

/* Makes the copy elsewhere, and then puts it in the text's place. */
static void remapped_copy(double duration)
{
	void (*outer)(double);

	ready();
	open_plugin("./a.so", &outer);

	struct text text = text_around((void *)outer);

	remap(memcpy(map_pages((long)text.size / PAGE), text.start, text.size), text.size,
	      text.start);
	mprotect(text.start, text.size, PROT_READ | PROT_EXEC);
	outer(duration);
}

KEEP static void called_back(void)
{
	burn(0.4);
}

/* Moves b.so's text to where a.so's was. It must need nothing outside that text. */
static void remapped_plugin(double unused __attribute__((unused)))
{
	void (*closed)(double), (*moved)(double);

	ready();

	void *plugin = open_plugin("./a.so", &closed);

	open_plugin("./b.so", &moved);

	struct text to = text_around((void *)closed), from = text_around((void *)moved);
	void (*outer)(void (*)(void)) = (void *)(to.start + ((char *)moved - from.start));

	dlclose(plugin);
	remap(from.start, from.size, to.start);
	outer(called_back);
	/* b.so's destructors are no longer where the loader expects them. */
	_exit(0);
}

static void moved_text(double before_start)
{
	void (*outer)(double);

	open_plugin("./a.so", &outer);
	if (before_start)
		move_text((void *)outer);
	ready();
	if (!before_start)
		move_text((void *)outer);
	outer(0.3);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "plugins", plugins },
		{ "plugins-in-flood", plugins_in_flood },
		{ "storm", storm },
		{ "held", held_plugin },
		{ "jit", jit },
		{ "spoiled", spoiled_file },
		{ "moved-text", moved_text },
		{ "remapped-copy", remapped_copy },
		{ "remapped-plugin", remapped_plugin },
		{},
	};

	return run_mode(modes, argc, argv);
}
