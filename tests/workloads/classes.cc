/* Loads from objects whose classes are known, and from things that only look like them. */
#include <sstream>
#include <typeinfo>

#include <stdio.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

namespace shop
{
struct Order {
	long padding[12], price;
	virtual ~Order() = default;
	KEEP virtual long total() const { return price; }
};
}

struct Named {
	long name[3];
	virtual ~Named() = default;
};

struct Counted {
	long count;
	virtual long counted() const { return count; }
};

struct Both : Named, Counted {
};

struct Small {
	long own;
	virtual ~Small() = default;
	virtual long get() const { return own; }
};

struct Holder {
	Small first;
	long padding[6], beyond;
};

/* Its first word points to data that has all of a vtable's shape but the type_info. */
static const struct { long to_top; const void *text; int (*function)(void); } fake = { 0, "5Small", getchar };

struct Lookalike {
	const void *pointer = &fake.function;
	long value;
};

#define LOAD(name, offset)                                                             \
	extern "C" KEEP void name(const void *object)                                  \
	{                                                                              \
		for (long i = 0, value; i < 40000; i++)                                \
			__asm__ volatile("clflush " #offset "(%1); mfence; mov " #offset "(%1),%0; add %0,%0" \
					 : "=&r"(value) : "r"(object));  \
	}

LOAD(load_price, 0x68)
LOAD(load_8, 8)
LOAD(load_beyond, 0x40)
LOAD(load_first, 0)

static void run(const char *name, void (*load)(const void *), const void *object, long offset)
{
	load(object);
	printf("{\"name\":\"%s\",\"address\":%lu}\n", name, (long)object + offset);
}

int main()
{
	printf("{\"pid\":%d}\n", getpid());
	fflush(stdout);
	getchar();

	static auto *volatile order = new shop::Order();
	static auto *volatile both = new Both();
	static auto *volatile holder = new Holder();
	static auto *volatile lookalike = new Lookalike();
	static auto *volatile stream = new std::stringbuf();

	run("order", load_price, order, 0x68);
	run("second base", load_8, static_cast<Counted *>(both), 8);
	run("first member", load_8, holder, 8);
	run("beyond", load_beyond, holder, 0x40);
	run("lookalike", load_8, lookalike, 8);
	run("library", load_8, stream, 8);
	const void *slot;

	__asm__("lea getppid@GOTPCREL(%%rip),%0" : "=r"(slot));
	run("GOT", load_first, slot, 0);
	run("vtable", load_8, *(void **)order, 8);
}
