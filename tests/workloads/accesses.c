/*
 * Tells the stand-in PMU of tests/guest/standin where its data and four x86 accesses are. While it
 * is profiled it spends its time after them, so that no interrupt's ip can pass for a precise one.
 */
#include <fcntl.h>

#include "workload.h"

_Alignas(64) char lines[7][64];

/* Defines a function of one instruction, to be inlined once, and NAME_ip with its address. */
#define ACCESS(name, instruction)                                               \
	extern const char *name##_ip;                                           \
	static inline __attribute__((always_inline)) void name(void)            \
	{                                                                       \
		__asm__ volatile("1: " instruction "\n"                         \
				 ".pushsection .data\n" #name "_ip: .quad 1b\n" \
				 ".popsection"                                  \
				 :                                              \
				 : "r"(lines)                                   \
				 : "rax", "memory");                            \
	}

ACCESS(load, "add (%0), %%rax")
ACCESS(store, "mov %%rax, (%0)")
ACCESS(update, "addq $1, (%0)")
ACCESS(locked, "lock xadd %%rax, (%0)")

static void tell(const char *parameter, const void *address)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/module/standin/parameters/%s", parameter);

	FILE *file = fopen(path, "w");

	if (!file || fprintf(file, "%lu", (uintptr_t)address) < 0 || fclose(file))
		abort();
}

/* Its time goes to the inner loop, to getppid and to the kernel. */
static KEEP void spin(void)
{
	for (int call = 0; call < 5000; call++) {
		load();
		store();
		update();
		locked();
		for (int i = 0; i < 1000; i++)
			__asm__ volatile("");
		getppid();
	}
}

/* Each open event holds the module. */
static bool is_profiled(int references)
{
	char digit;

	return pread(references, &digit, 1, 0) == 1 && digit != '0';
}

int main(void)
{
	tell("data", lines);
	tell("load_ip", load_ip);
	tell("store_ip", store_ip);
	tell("update_ip", update_ip);
	tell("locked_ip", locked_ip);
	say("{\"pid\":%d,\"lines\":%lu,\"load\":%lu,\"store\":%lu,\"update\":%lu,\"locked\":%lu}",
	    getpid(), (uintptr_t)lines, (uintptr_t)load_ip, (uintptr_t)store_ip,
	    (uintptr_t)update_ip, (uintptr_t)locked_ip);

	int references = open("/sys/module/standin/refcnt", O_RDONLY);

	/* It leaves the emulator to tgprof while that starts. */
	for (;;) {
		if (is_profiled(references))
			spin();
		else
			usleep(50000);
	}
}
