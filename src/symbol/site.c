#include "symbol/site.h"

void site_deinit(struct site *site)
{
	for (struct place *outer = site->place.inlined_into, *next; outer; outer = next) {
		next = outer->inlined_into;
		free(outer);
	}
	free(site->rule);
	free(site->recipes);
	free(site->outline);
	free(site->operand);
}

void site_destroy(void *site)
{
	if (site)
		site_deinit(site);
	free(site);
}

static bool drop_if_idle(void *value, void *context UNUSED)
{
	struct site *site = value;

	if (!site->is_recent) {
		site_destroy(site);
		return true;
	}
	site->is_recent = false;
	return false;
}

void sites_forget_idle(struct table *sites)
{
	table_prune(sites, drop_if_idle, NULL);
}
