/* An address in code, with everything that has been worked out about it. */
#pragma once

#include "model/sample.h"

struct site {
	struct place place;  /* the innermost frame there */
	struct image *image; /* NULL for the kernel, JIT code and unknown addresses */
	u64 address; /* within the ELF file; for a return address, that of the call's last byte */
	/* Blocks that the unwinder and the decoder attach, freed with the site. */
	void *rule, *recipes, *outline;
};

/* Frees what hangs from the site, but neither the site nor its strings. */
void site_deinit(struct site *site);
