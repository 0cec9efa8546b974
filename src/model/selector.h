/* A key or a field, as the user names it in --by and --where. */
#pragma once

#include "base/suggest.h"
#include "model/keys.h"

#define MAX_SELECTOR_NAME 95

struct selector {
	const struct key *key;
	char name[MAX_SELECTOR_NAME + 1]; /* as typed */
	u8 field_start;			  /* in `name`, if the key is an object */
};

/* A name that is no key's is taken for a field's. Returns NULL, or what is wrong with the name. */
const char *selector_parse(struct selector *selector, const char *name, size_t length);

/* Returns the name within the key, such as "ret" in "fields", or NULL for a plain key. */
static inline const char *selector_field(const struct selector *selector)
{
	return selector->key->type == VALUE_OBJECT ? selector->name + selector->field_start : NULL;
}

/* Returns false if the sample lacks it. */
bool selector_get(const struct selector *selector, const struct subject *subject,
		  struct field *value);

/* Whether the sample or any of its frames has it, even if as null. */
bool selector_is_in(const struct selector *selector, const struct sample *sample,
		    struct buffer *scratch);

/* Adds the name of every key, with commas between. */
void selector_list_keys(struct buffer *out);

/* Offers every key, as a correction to a name. */
void selector_suggest_keys(struct suggestions *near);
