#include "base/suggest.h"

#include <ctype.h>
#include <stdio.h>

static size_t edit_distance(const char *a, const char *b)
{
	size_t row[SUGGEST_MAX_NAME], length = strlen(b);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replace = diagonal + (tolower((u8)*a) != tolower((u8)b[j - 1]));

			diagonal = row[j];
			row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

void suggest_offer(struct suggestions *suggestions, const char *name)
{
	size_t typed_length = strlen(suggestions->typed), at = 0;

	if (strlen(name) >= SUGGEST_MAX_NAME || typed_length >= SUGGEST_MAX_NAME)
		return;

	size_t distance = edit_distance(suggestions->typed, name);
	bool contained = typed_length >= 4 && strstr(name, suggestions->typed);

	if (!contained && distance > MAX(2, typed_length / 4))
		return;
	for (; at < suggestions->count && suggestions->best[at].distance <= distance; at++) {
		if (streq(suggestions->best[at].name, name))
			return;
	}
	if (at == ARRAY_SIZE(suggestions->best))
		return;
	suggestions->count = MIN(suggestions->count + 1, ARRAY_SIZE(suggestions->best));
	for (size_t i = suggestions->count - 1; i > at; i--)
		suggestions->best[i] = suggestions->best[i - 1];
	snprintf(suggestions->best[at].name, SUGGEST_MAX_NAME, "%s", name);
	suggestions->best[at].distance = distance;
}

const char *suggest_text(struct suggestions *suggestions, const char *otherwise)
{
	char *end = suggestions->text;

	if (!suggestions->count)
		return otherwise;
	for (size_t i = 0; i < suggestions->count; i++) {
		if (suggestions->best[i].distance > suggestions->best[0].distance + 1)
			break;
		end = stpcpy(end, i ? "' or '" : "did you mean '");
		end = stpcpy(end, suggestions->best[i].name);
	}
	stpcpy(end, "'?");
	return suggestions->text;
}
