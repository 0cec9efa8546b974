/* Writes out its own registers, stack and mappings, for tests to replay as a sample. */
#include <signal.h>

#include "snapshot.h"
#include "workload.h"

#ifndef LEAF
#define LEAF leaf
#endif
#define RED_ZONE 128

extern char __executable_start, *__libc_stack_end; // NOLINT
long counters[8] = { 1 };

static struct snapshot snapshot;
static char stack[256 * 1024];

static inline __attribute__((always_inline)) void inlined(void)
{
#ifdef __x86_64__
	__asm__ volatile("lea 0(%%rip), %0; mov %%rsp, %1; mov %%rbp, %2"
			 : "=&a"(snapshot.ip), "=&c"(snapshot.sp), "=&d"(snapshot.fp));
#else
	__asm__ volatile("adr %0, .; mov %1, sp; str x29, %2; str x30, %3"
			 : "=&r"(snapshot.ip), "=&r"(snapshot.sp), "=m"(snapshot.fp),
			   "=m"(snapshot.link));
#endif
}

KEEP static void LEAF(void)
{
	inlined();
	snapshot.base = snapshot.sp - RED_ZONE;
	snapshot.top = (uintptr_t)__libc_stack_end;
	for (uint64_t at = snapshot.base; at < snapshot.top; at++)
		stack[at - snapshot.base] = *(volatile char *)at;
}

KEEP static void inner(int unused __attribute__((unused)))
{
	volatile char locals[1024];

	locals[0] = 0;
	LEAF();
	locals[1] = locals[0];
}

KEEP static void outer(bool by_signal)
{
	signal(SIGUSR1, inner);
	if (by_signal)
		raise(SIGUSR1);
	else
		inner(0);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	FILE *maps = fopen("/proc/self/maps", "r");

	outer(argc > 1 && strcmp(argv[1], "signal") == 0);
	snapshot.function = (uintptr_t)LEAF - (uintptr_t)&__executable_start;
	snapshot.global = (uintptr_t)counters - (uintptr_t)&__executable_start;
	fwrite(&snapshot, sizeof(snapshot), 1, stdout);
	fwrite(stack, 1, snapshot.top - snapshot.base, stdout);
	for (int byte; (byte = getc(maps)) != EOF;)
		putchar(byte);
	fclose(maps);
	return 0;
}
