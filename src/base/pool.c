#include "base/pool.h"

/* Bytes whose hash is taken move on to the next key. `*key` ends as theirs, or as a free one. */
static const struct pool_item *find(const struct pool *pool, const void *bytes, size_t size,
				    u64 *key)
{
	const struct pool_item *item;

	for (*key = hash_bytes(bytes, size, 0); (item = table_get(&pool->by_hash, *key)); ++*key) {
		if (item->size == size && !memcmp(item->bytes, bytes, size))
			break;
	}
	return item;
}

const struct pool_item *pool_find(const struct pool *pool, const void *bytes, size_t size)
{
	return find(pool, bytes, size, &(u64){ 0 });
}

u32 pool_add(struct pool *pool, const void *bytes, size_t size)
{
	u64 key;
	const struct pool_item *found = find(pool, bytes, size, &key);

	if (found)
		return found->id;

	struct pool_item *item = xrealloc(NULL, sizeof(*item) + size + 1);

	*item = (struct pool_item){ pool->all.count, size };
	*(char *)mempcpy(item->bytes, bytes, size) = '\0';
	table_put(&pool->by_hash, key, item);
	array_push(&pool->all, item);
	return item->id;
}

void pool_clear(struct pool *pool)
{
	table_clear(&pool->by_hash, free);
	free(pool->all.items);
	*pool = (struct pool){};
}
