/* The members of a saved sample's objects: which one comes next, and its value. */
#pragma once

#include "base/alloc.h"
#include "format/scanner.h"
#include "model/keys.h"

/* What to do with a member of an object. */
enum action {
	SKIP,
	READ_KEY, /* of the table */
	READ_TIME,
	READ_IP,
	READ_BUILD_ID,
	READ_PERIOD,
	READ_EVENT,
	READ_UNIT,
	READ_MEMORY,
	READ_STACK,
	READ_WAKER,
	READ_LOST_EVENT,
	READ_LOST_COUNT
};

/* A name that an object may have. */
struct member {
	const char *name;
	enum action action;
	const struct key *key;
	char *quoted; /* "name": */
	size_t quoted_length;
	struct member *next;		   /* what came after it last time, and so probably will */
	ARRAY(struct field) fields, items; /* of its value, if that is an object */
};

/* The names of one kind of object. Zeroed, it has none. */
struct members {
	ARRAY(struct member) all;
	struct member start, other;
};

/* Add them all before reading. `key` is NULL for a member that is not in the table of keys. */
void members_add(struct members *members, const char *name, enum action action,
		 const struct key *key);

/* Adds a key of the table, by its name within its object. */
void members_add_key(struct members *members, const struct key *key);

void members_deinit(struct members *members);

/* Returns `other` for a name that is not known. */
struct member *members_find(struct members *members, const char *name);

/* Takes the name and its colon. An object's first member follows `start`. */
static inline struct member *members_next(struct members *members, struct scanner *scanner,
					  struct member *previous)
{
	struct member *likely = previous->next;

	if (!likely || !likely->quoted ||
	    !scan_expected_key(scanner, likely->quoted, likely->quoted_length))
		previous->next = members_find(members, scan_key(scanner));
	return previous->next;
}

/* The member must have a key. An object's fields are valid until the member is read again. */
struct field member_read(struct member *member, struct scanner *scanner);

/* Reads the value into the struct that holds the member's key. */
void member_read_into(struct member *member, struct scanner *scanner, void *holder);
