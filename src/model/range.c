#include "model/range.h"

#include <ctype.h>

#include "base/parse.h"

#define EARLIEST_UNIX_TIME (1000000000 * NS_PER_SEC)
#define HALF_A_DAY (NS_PER_SEC * 12 * 3600)

/* Takes 15:29, 15:29:05 or 15:29:05.25, or the same without colons. Returns the rest, or NULL. */
static const char *parse_time_of_day(const char *text, u64 *ns)
{
	struct tm clock = {};
	const char *rest = strptime(text, strchr(text, ':') ? "%H:%M" : "%H%M", &clock);

	if (rest && (*rest == ':' || isdigit((u8)*rest)))
		rest = strptime(rest + (*rest == ':'), "%S", &clock);
	if (!rest)
		return NULL;
	*ns = ((clock.tm_hour * 60 + clock.tm_min) * 60 + clock.tm_sec) * NS_PER_SEC;
	if ((*rest == '.' || *rest == ',') && isdigit((u8)rest[1])) {
		for (u64 digit = NS_PER_SEC / 10; isdigit((u8) * ++rest); digit /= 10)
			*ns += (*rest - '0') * digit;
	}
	return rest;
}

/* `zone` is the offset from UTC in seconds, or NULL for local time. */
static u64 unix_time(struct tm day, u64 time_of_day, const long *zone)
{
	u64 seconds = time_of_day / NS_PER_SEC;

	day.tm_hour = (int)(seconds / 3600);
	day.tm_min = (int)(seconds / 60 % 60);
	day.tm_sec = (int)(seconds % 60);
	day.tm_isdst = -1;

	time_t time = zone ? timegm(&day) - *zone : mktime(&day);

	return MIN((u64)MAX(time, 0), INT64_MAX / NS_PER_SEC) * NS_PER_SEC +
	       time_of_day % NS_PER_SEC;
}

/* strptime() takes the 31st of any month. */
static bool is_real_day(struct tm day)
{
	int given = day.tm_mday;

	timegm(&day);
	return day.tm_mday == given;
}

static bool parse_date(const char *text, u64 *ns)
{
	struct tm day = {}, zone = {};
	const char *rest = strptime(text, "%F", &day);
	u64 time_of_day = 0;

	if (!rest && strchr(text, 'T'))
		rest = strptime(text, "%Y%m%d", &day);
	if (rest && *rest)
		rest = strchr("Tt ", *rest) ? parse_time_of_day(rest + 1, &time_of_day) : NULL;
	if (!rest || !is_real_day(day))
		return false;

	const char *end = *rest ? strptime(rest, "%z", &zone) : rest;

	*ns = unix_time(day, time_of_day, *rest ? &zone.tm_gmtoff : NULL);
	return end && !*end;
}

bool moment_parse(const char *text, struct moment *moment)
{
	u64 now = clock_ns(CLOCK_REALTIME), ago;

	moment->kind = MOMENT_UNIX;
	if (text[0] == '-' && parse_duration(text + 1, &ago)) {
		moment->ns = now - MIN(ago, now);
		return true;
	}
	if (parse_duration(text, &moment->ns)) {
		if (moment->ns < EARLIEST_UNIX_TIME)
			moment->kind = MOMENT_AFTER_START;
		return true;
	}
	if (parse_date(text, &moment->ns))
		return true;

	const char *rest = strchr(text, ':') ? parse_time_of_day(text, &moment->ns) : NULL;

	moment->kind = MOMENT_OF_DAY;
	return rest && !*rest;
}

bool range_is_empty(const struct time_range *range)
{
	const struct moment *from = &range->from, *to = &range->to;

	if (to->kind == MOMENT_AFTER_START && !to->ns)
		return true;
	if (!to->kind || to->kind != from->kind || to->ns > from->ns)
		return false;
	/* From 23:55 to 00:05 goes past midnight. */
	return to->kind != MOMENT_OF_DAY || from->ns - to->ns <= HALF_A_DAY;
}

/* A time of day that was more than half a day before the first sample means the next day's. */
static u64 resolve(struct moment moment, u64 first_time)
{
	time_t second = (time_t)(first_time / NS_PER_SEC);
	struct tm day = {};

	if (moment.kind == MOMENT_AFTER_START)
		return first_time + moment.ns;
	if (moment.kind != MOMENT_OF_DAY)
		return moment.ns;
	localtime_r(&second, &day);
	if (unix_time(day, moment.ns, NULL) + HALF_A_DAY < first_time)
		day.tm_mday++;
	return unix_time(day, moment.ns, NULL);
}

void range_resolve(const struct time_range *range, u64 first_time, u64 *from, u64 *to)
{
	*from = resolve(range->from, first_time);
	*to = range->to.kind ? resolve(range->to, first_time) : UINT64_MAX;
	if (*to > *from || range->from.kind != MOMENT_OF_DAY || range->to.kind != MOMENT_OF_DAY)
		return;
	/* The two fell on the wrong days: 00:00 to 23:00 keeps to one, and 23:55 to 00:05 does not.
	 */
	if (range->from.ns < range->to.ns)
		*from = resolve(range->from, *to - range->to.ns);
	else
		*to = resolve(range->to, *from);
}
