#include "symbol/site.h"

void site_deinit(struct site *site)
{
	for (struct place *outer = site->place.inlined_into, *next; outer; outer = next) {
		next = outer->inlined_into;
		free(outer->memo);
		free(outer);
	}
	free(site->place.memo);
	free(site->rule);
	free(site->recipes);
	free(site->outline);
}
