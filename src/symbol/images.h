/*
 * Shares one image among the copies of a file, as in containers. Anyone can claim a build id, so it
 * only finds candidates: a copy gets an image if every byte that the image was made from is the
 * same in that copy, and in the debug file that the copy's own root provides.
 */
#pragma once

#include "symbol/image.h"

/* Zeroed, it is empty. */
struct images {
	struct table by_build_id;
	size_t size; /* about how many bytes they all take */
};

/* Like image_create(), but returns a reference. */
struct image *images_get(struct images *images, int fd, const struct debug_search *search);
void images_put(struct images *images, struct image *image);

/* Call it after the last reference is put. */
void images_deinit(struct images *images);
