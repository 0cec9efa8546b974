#include "base/parse.h"

#include <ctype.h>
#include <errno.h>

struct suffix_scale {
	const char *suffix;
	double scale;
};

bool parse_u64(const char *text, u64 *value)
{
	char *end;

	if (!isdigit((u8)text[0]))
		return false;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	return !errno && !*end;
}

/* Returns what follows the number, or NULL. strtod() alone would take signs, hex and "nan". */
static const char *parse_decimal(const char *text, double *number)
{
	char *end;

	*number = strtod(text, &end);
	return end != text && end == text + strspn(text, "0123456789.") ? end : NULL;
}

bool parse_factor(const char *text, double *factor)
{
	const char *rest = parse_decimal(text, factor);

	return rest && !*rest && *factor > 0 && *factor < 0x1p62;
}

static bool parse_scaled(const char *text, const struct suffix_scale *units, u64 *value)
{
	double rounded;
	const char *end = parse_decimal(text, &rounded);

	if (!end)
		return false;

	/* A double would be off by a fraction of a microsecond in Unix time. */
	long double number = strtold(text, NULL);

	for (; units->suffix; units++) {
		if (strcasecmp(end, units->suffix) == 0 && number * units->scale < 0x1p62) {
			*value = (u64)(number * units->scale + 0.5);
			return true;
		}
	}
	return false;
}

bool parse_duration(const char *text, u64 *ns)
{
	static const struct suffix_scale units[] = {
		{ "", 1e9 },	 { "ns", 1 },	   { "us", 1e3 },
		{ "ms", 1e6 },	 { "s", 1e9 },	   { "m", 60e9 },
		{ "h", 3600e9 }, { "d", 86400e9 }, {}
	};

	return parse_scaled(text, units, ns);
}

bool parse_size(const char *text, u64 *bytes)
{
	static const struct suffix_scale units[] = {
		{ "", 1 }, { "K", 0x1p10 }, { "M", 0x1p20 }, { "G", 0x1p30 }, {}
	};

	return parse_scaled(text, units, bytes);
}
