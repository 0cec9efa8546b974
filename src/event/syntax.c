/* The grammar of -e: lists, {groups}, /terms/ and :modifiers. */
#include <ctype.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/suggest.h"
#include "bpf/records.h"
#include "event/foreign.h"
#include "event/names.h"

#define MODIFIERS "ukhpPGHD"

/* One event's text, cut into pieces. */
struct spec {
	const char *label;
	char *name;
	char *terms; /* NULL without slashes */
	char modifiers[16];
	u64 period, frequency;
	struct buffer pmu_terms;
};

/* Returns the kind whose prefix starts `text`, or NULL. */
static const struct event_kind *kind_by_prefix(const char *text)
{
	event_kinds_for_each(kind) {
		if ((*kind)->prefix && after_prefix(text, (*kind)->prefix))
			return *kind;
	}
	return NULL;
}

/* Returns the length of the event that starts `text`. A comma between slashes or brackets is inside
 * it. */
static size_t event_length(const char *text)
{
	bool in_terms = false, has_path = kind_by_prefix(text);
	size_t length = 0;

	for (int depth = 0; text[length] && (in_terms || depth > 0 || !strchr(",{}", text[length]));
	     length++) {
		in_terms ^= text[length] == '/' && !has_path;
		depth += has_path ? (text[length] == '[') - (text[length] == ']') : 0;
	}
	return length;
}

static int add_modifiers(struct spec *spec, const char *modifiers)
{
	size_t used = strlen(spec->modifiers), length = strlen(modifiers);

	if (strspn(modifiers, MODIFIERS) != length || used + length >= sizeof(spec->modifiers))
		return log_error("bad modifier '%s' on '%s': use u, k, h, p, pp, ppp, P, G, H or D",
				 modifiers, spec->label);
	memcpy(spec->modifiers + used, modifiers, length + 1);
	return 0;
}

/* A probe's name has slashes of its own, so its terms are the last /.../ of the text. */
static void split_probe(struct spec *spec)
{
	size_t length = strlen(spec->name);
	char *open = has_suffix(spec->name, "/") ? memrchr(spec->name, '/', length - 1) : NULL;

	if (open && strchr(open, '=')) {
		spec->name[length - 1] = *open = '\0';
		spec->terms = open + 1;
	}
}

static int split_event(struct spec *spec)
{
	char *rest = spec->name, *colon;

	strsep(&rest, "/");
	spec->terms = strsep(&rest, "/");
	if (spec->terms && !rest)
		return log_error("event '%s' lacks the / that ends its terms", spec->label);
	if (rest && add_modifiers(spec, rest + (*rest == ':')))
		return -1;
	while ((colon = strrchr(spec->name, ':')) && colon[1] &&
	       !colon[1 + strspn(colon + 1, MODIFIERS)]) {
		*colon = '\0';
		if (add_modifiers(spec, colon + 1))
			return -1;
	}
	return 0;
}

/* Takes the terms that every event knows, and leaves the others for its PMU. */
static int sort_terms(struct spec *spec)
{
	for (char *rest = spec->terms; rest && *rest;) {
		const char *term = strsep(&rest, ",");
		const char *period = after_prefix(term, "period="),
			   *frequency = after_prefix(term, "freq=");

		if (period || frequency) {
			u64 *rate = period ? &spec->period : &spec->frequency;

			spec->period = spec->frequency = 0;
			if (!parse_u64(period ?: frequency, rate) || !*rate || *rate > INT64_MAX)
				return log_error("'%s' in '%s' needs a whole number above 0", term,
						 spec->label);
		} else if (after_prefix(term, "name=") && term[strlen("name=")]) {
			spec->label = term + strlen("name=");
		} else {
			buffer_printf(&spec->pmu_terms, "%s%s", spec->pmu_terms.length ? "," : "",
				      term);
		}
	}
	return 0;
}

static void offer_name(void *suggestions, const char *name, const char *description UNUSED)
{
	suggest_offer(suggestions, name);
}

static int unknown_event(struct event_list *list, const struct spec *spec)
{
	struct suggestions near = { .typed = spec->name };

	if (spec->terms && streq(spec->name, "cpu"))
		return event_unavailable(
			list,
			"cannot use '%s': this machine has no PMU named 'cpu', as is usual in virtual machines; 'cpu-clock' works everywhere",
			spec->label);
	event_kinds_for_each(kind) {
		if ((*kind)->for_each && !(*kind)->prefix && *kind != &tracepoint_kind)
			(*kind)->for_each(list, offer_name, &near);
	}
	/* These come last, as they need tracefs. */
	if (!near.count && (strchr(spec->name, ':') || geteuid() == 0))
		tracepoint_kind.for_each(list, offer_name, &near);
	if (!near.count && (isupper((u8)spec->name[0]) || strchr(spec->name, '.')) &&
	    !pmus_have_cores(&list->pmus))
		return event_unavailable(
			list,
			"cannot use '%s': vendors' events need a PMU, and this machine has no PMU, as is usual in virtual machines; 'cpu-clock' works everywhere",
			spec->label);
	return log_error("unknown event '%s': %s", spec->name,
			 suggest_text(&near, "'tgprof list' shows what this machine has"));
}

static enum match parse_name(struct event_list *list, const struct spec *spec)
{
	const struct event_kind *prefixed = kind_by_prefix(spec->name);

	if (prefixed)
		return prefixed->parse(list, spec->label, spec->name + strlen(prefixed->prefix));

	const struct pmu *pmu = spec->terms ? pmu_find(&list->pmus, spec->name) : NULL;
	enum match match = MATCH_NOT_MINE;

	if (pmu && !pmu_serves_tasks(pmu))
		return event_unavailable(list, NOT_FOR_TASKS, spec->label);
	if (pmu) {
		event_add_encoding(event_append(list, spec->label, &hardware_kind), pmu, pmu->type,
				   0);
		return MATCH_FOUND;
	}
	event_kinds_for_each(kind) {
		if (match == MATCH_NOT_MINE && (*kind)->parse && !(*kind)->prefix)
			match = (*kind)->parse(list, spec->label, spec->name);
	}
	return match;
}

static void apply_modifiers(struct encoding *encoding, const char *modifiers)
{
	struct perf_event_attr *attr = &encoding->attr;
	u32 precise = 0;

	if (strpbrk(modifiers, "ukh")) {
		attr->exclude_user = !strchr(modifiers, 'u');
		attr->exclude_kernel = !strchr(modifiers, 'k');
		attr->exclude_hv = !strchr(modifiers, 'h');
	}
	if (strpbrk(modifiers, "GH")) {
		attr->exclude_guest = !strchr(modifiers, 'G');
		attr->exclude_host = !strchr(modifiers, 'H');
	}
	attr->pinned = strchr(modifiers, 'D') != NULL;
	for (const char *next = modifiers; *next; next++)
		precise += *next == 'p';
	attr->precise_ip = MIN(precise, 3) ?: attr->precise_ip;
}

static int apply_spec(struct event_list *list, struct event *event, struct spec *spec)
{
	if (spec->modifiers[0] && !event_is_per_cpu(event))
		return log_error("'%s' takes no modifiers: remove ':%s'", event->name,
				 spec->modifiers);
	event->period = spec->period;
	event->frequency = spec->frequency;
	if (spec->pmu_terms.length && (event->kind != &hardware_kind || !event->encodings[0].pmu))
		return log_error("'%s' has no term '%s': it takes period=N, freq=N and name=NAME",
				 spec->name, buffer_text(&spec->pmu_terms));
	for (struct encoding *each = event->encodings;
	     each < event->encodings + event->encoding_count; each++) {
		u32 type = each->attr.type;

		if (spec->pmu_terms.length &&
		    pmu_encode(each->pmu, buffer_text(&spec->pmu_terms), &each->attr))
			return -1;
		each->attr.type = type;
		apply_modifiers(each, spec->modifiers);
	}
	return event->kind->settle ? event->kind->settle(list, event, spec->modifiers) : 0;
}

/* A recording tells its events apart by their names alone. */
static int check_name(const struct event_list *list, const struct event *event)
{
	if (list->options.counting)
		return 0;
	for (const struct event *earlier = list->events.items; earlier < event; earlier++) {
		if (streq(earlier->name, event->name))
			return log_error(
				"'%s' is named twice, so reports would add the two up: remove one, or give it another name with /name=NAME/",
				event->name);
	}
	return 0;
}

static int add_spec(struct event_list *list, struct spec *spec, const char *group_modifiers)
{
	size_t first = list->events.count;

	if (foreign_refuse(spec->name))
		return -1;
	if (kind_by_prefix(spec->name))
		split_probe(spec);
	else if (split_event(spec))
		return -1;
	if (add_modifiers(spec, group_modifiers) || sort_terms(spec))
		return -1;

	enum match match = parse_name(list, spec);

	if (match != MATCH_FOUND)
		return match == MATCH_FAILED ? -1 : unknown_event(list, spec);
	for (size_t i = first; i < list->events.count; i++) {
		struct event *event = &list->events.items[i];

		if (apply_spec(list, event, spec) || check_name(list, event))
			return -1;
	}
	return 0;
}

/* Adds the event at `*text`, and moves past it. */
static int add_event(struct event_list *list, const char **text, const char *group_modifiers)
{
	*text += strspn(*text, " ");

	size_t length = event_length(*text);
	AUTO_FREE char *label = xstrndup(*text, length);

	*text += length;
	while (length && label[length - 1] == ' ')
		label[--length] = '\0';
	if (!length)
		return log_error("an event's name is missing in -e: write events as a,b or {a,b}");
	if (list->events.count >= MAX_EVENTS)
		return log_error("too many events: the limit is %d", MAX_EVENTS);

	AUTO_FREE char *pieces = xstrdup(label);
	struct spec spec = { .label = label, .name = pieces };
	int result = add_spec(list, &spec, group_modifiers);

	free(spec.pmu_terms.data);
	return result;
}

static int add_group(struct event_list *list, const char **text)
{
	const char *close = strchr(*text, '}');
	u32 leader = list->events.count;

	if (!close)
		return log_error("the group '%s' lacks its }", *text);

	if (memchr(*text + 1, '{', close - *text))
		return log_error("the group '%s' has a group in it: groups do not nest", *text);

	const char *after = close + 1 + (close[1] == ':');
	AUTO_FREE char *modifiers = xstrndup(after, strcspn(after, ","));

	do {
		++*text;
		if (add_event(list, text, modifiers))
			return -1;
	} while (**text == ',' && *text < close);
	if (*text != close)
		return log_error(
			"a / is not closed before the } in -e: write terms as name/term=1/");
	for (size_t i = leader; i < list->events.count; i++)
		list->events.items[i].group = leader;
	*text = after + strlen(modifiers);
	return 0;
}

bool event_text_has_allocations(const char *text)
{
	for (; *(text += strspn(text, " ,{}")); text += event_length(text)) {
		const char *rest = after_prefix(text, "alloc") ?: after_prefix(text, "leaks");

		if (rest && strchr(" ,}/", *rest))
			return true;
	}
	return false;
}

int event_list_add(struct event_list *list, const char *text)
{
	do {
		text += strspn(text, " ");
		if (*text == '{' ? add_group(list, &text) : add_event(list, &text, ""))
			return -1;
		if (*text && *text != ',')
			return log_error("unexpected '%s' in -e: write events as a,b or {a,b}",
					 text);
	} while (*text++);
	return 0;
}
