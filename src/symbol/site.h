/* An address in code, with everything that has been worked out about it. */
#pragma once

#include "base/table.h"
#include "model/sample.h"

struct site {
	struct place place; /* the innermost frame there */
	/* Both NULL for the kernel, JIT code and unknown addresses. */
	struct module *module;
	struct image *image;
	u64 address; /* within the ELF file; for a return address, that of the call's last byte */
	/* Blocks that the unwinder and the decoder attach, freed with the site. */
	void *rule, *recipes, *outline;
	void *operand;	/* memory/classes.c's, likewise */
	bool is_recent; /* looked up since the last sites_forget_idle() */
};

/* Frees what hangs from the site, but neither the site nor its strings. */
void site_deinit(struct site *site);
void site_destroy(void *site);

/*
 * Over hours, samples land on nearly every instruction that ever runs. This keeps a table of sites
 * to those that were looked up since the last call.
 */
void sites_forget_idle(struct table *sites);
