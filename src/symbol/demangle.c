#include "symbol/demangle.h"

#define HAVE_DECL_BASENAME 1 /* keeps libiberty's own declaration out */
#include <libiberty/demangle.h>
#include <setjmp.h>

/* libiberty's header also declares xstrndup(), as base/alloc.h does. */
#undef ARRAY_SIZE
#include "base/util.h"

#define MAX_NAME 8192

/* A short name full of back-references can expand without bound, so expansion is cut off. */
struct expansion {
	char text[MAX_NAME];
	size_t length;
	jmp_buf too_long;
};

static void append(const char *piece, size_t length, void *context)
{
	struct expansion *expansion = context;

	if (length >= sizeof(expansion->text) - expansion->length)
		longjmp(expansion->too_long, 1);
	memcpy(expansion->text + expansion->length, piece, length);
	expansion->length += length;
}

static bool expand(const char *symbol, struct expansion *expansion,
		   int (*demangler)(const char *, int, demangle_callbackref, void *))
{
	expansion->length = 0;
	if (setjmp(expansion->too_long))
		return false;
	return demangler(symbol, DMGL_ANSI, append, expansion);
}

char *demangle(const char *symbol)
{
	const char *version = strchr(symbol, '@');
	char *plain = xstrndup(
		symbol,
		MIN(version && version > symbol ? (size_t)(version - symbol) : SIZE_MAX, MAX_NAME));
	struct expansion expansion;

	/* Rust's older scheme looks like C++, so it is tried first. */
	if (plain[0] != '_' || (!expand(plain, &expansion, rust_demangle_callback) &&
				!expand(plain, &expansion, cplus_demangle_v3_callback)))
		return plain;
	free(plain);
	return xstrndup(expansion.text, expansion.length);
}

const char *demangle_once(struct table *names, const char *symbol, bool is_stub)
{
	u64 key = (u64)symbol << 1 | is_stub;
	char *name = table_get(names, key);

	if (!name && symbol) {
		AUTO_FREE char *plain = demangle(symbol);

		name = xasprintf("%s%s", plain, is_stub ? "@plt" : "");
		table_put(names, key, name);
	}
	return name;
}
