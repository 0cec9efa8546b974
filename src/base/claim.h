/*
 * Keeps two writers from one file. Claims are advisory locks, so they end with the process however
 * it ends. Where a file system has no locks, every claim is granted.
 */
#pragma once

#include "base/util.h"

/*
 * Claims a name in a directory, whether or not a file has it yet. Returns false if it is taken.
 * `*holder` is set to a descriptor for claim_release(), or to -1.
 */
bool claim_name(int directory, const char *name, int *holder);

/*
 * Claims an open file under all its names. Writers that share a position, or that all append, do
 * not overwrite each other, and so do not conflict.
 */
bool claim_file(int fd);

/* Ends either kind of claim, even if a child has inherited the descriptor, and closes it. */
void claim_release(int *holder);

/* Whether both descriptors lead to one regular file. */
bool is_same_regular_file(int first, int second);
