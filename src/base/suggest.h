/* Finds the known names nearest to a mistyped one. Set `typed`, offer each name, take the text. */
#pragma once

#include "base/util.h"

#define SUGGEST_MAX_NAME 128

struct suggestions {
	const char *typed;
	size_t count;
	struct suggestion {
		char name[SUGGEST_MAX_NAME];
		size_t distance;
	} best[3];
	char text[4 * SUGGEST_MAX_NAME];
};

void suggest_offer(struct suggestions *suggestions, const char *name);

/* Returns "did you mean 'a' or 'b'?", or `otherwise` if nothing offered was near. */
const char *suggest_text(struct suggestions *suggestions, const char *otherwise);
