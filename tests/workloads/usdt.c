/*
 * Fires USDT probes of the provider "shop" as often as its argument says, for each line of input.
 * It then says what its semaphore holds. With -DFLAW=N, one more note is wrong.
 */
#include "workload.h"

#define NOTE(place, name, semaphore, arguments)              \
	".pushsection .note.stapsdt, \"\", %%note\n"         \
	".balign 4\n"                                        \
	".4byte 8, 3f - 2f, 3\n"                             \
	".asciz \"stapsdt\"\n"                               \
	"2: .8byte " place ", 0, " semaphore "\n"            \
	".asciz \"shop\", \"" name "\", \"" arguments "\"\n" \
	"3: .balign 4\n"                                     \
	".popsection\n"
#define PROBE(name, semaphore, arguments, ...)                             \
	__asm__ volatile("1: nop\n" NOTE("1b", name, semaphore, arguments) \
			 :                                                 \
			 : __VA_ARGS__                                     \
			 : "memory")

__attribute__((section(".probes"), visibility("hidden"),
	       used)) volatile unsigned short sale_semaphore;

static inline __attribute__((always_inline)) void inlined(long place)
{
	PROBE("inlined", "0", "-8@%0", "nr"(place));
}

KEEP static void sell(int i, const char *item, const long *unmapped)
{
	const short in_memory[] = { -2, (short)-i };

	if (sale_semaphore)
		PROBE("sale__start", "sale_semaphore", "-4@%0 8@%1 1@%2 -2@%3", "r"((long)-i),
		      "r"(item), "r"(0x1ffL), "m"(in_memory[1]));
	if (sale_semaphore)
		PROBE("odd", "sale_semaphore", "-4@total(%%rip) -4@%0", "r"((long)i));
	PROBE("unmapped", "0", "-8@%0 -8@%1", "m"(*unmapped), "r"((long)i));
	PROBE("twelve", "0", "4@%0 4@%0 4@%0 4@%0 4@%0 4@%0 4@%0 4@%0 4@%0 4@%0 8@%2 -4@%1", "n"(7),
	      "r"((long)i), "r"(item));
	inlined(1);
	inlined(2);
#if FLAW == 1
	__asm__ volatile("1: add %0, %0\n" NOTE("1b + 1", "flawed", "0", "") : "+r"(unmapped));
#elif FLAW == 2
	PROBE("flawed", "1b", "", "n"(0));
#endif
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	char item[] = "teapot";

	ready();
	do {
		for (int i = 0; i < count; i++)
			sell(i, item, NULL);
		say("{\"semaphore\":%d}", sale_semaphore);
	} while (wait_for_line());
	return 0;
}
