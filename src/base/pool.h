/* Gives each distinct run of bytes a number, counting from 0, and keeps one copy of it. */
#pragma once

#include "base/alloc.h"
#include "base/table.h"

struct pool_item {
	u32 id, size;
	u64 bytes[]; /* followed by a zero byte, so that text can be used as it is */
};

/* Zeroed, it is empty. */
struct pool {
	struct table by_hash;
	ARRAY(struct pool_item *) all;
};

u32 pool_add(struct pool *pool, const void *bytes, size_t size);

/* Returns NULL if the bytes were never added. */
const struct pool_item *pool_find(const struct pool *pool, const void *bytes, size_t size);

static inline u32 pool_add_text(struct pool *pool, const char *text)
{
	return pool_add(pool, text, strlen(text));
}

static inline const void *pool_get(const struct pool *pool, u32 id)
{
	return pool->all.items[id]->bytes;
}

void pool_clear(struct pool *pool);
