/* Paths of labels that share their beginnings: call stacks, or the rows of a table. */
#pragma once

#include "base/alloc.h"
#include "base/table.h"

#define TREE_ROOT 0

/* A report compares a recording with a base, or has only the first. */
enum side {
	SIDE_MAIN,
	SIDE_BASE,
	SIDE_COUNT
};

struct tree_node {
	u32 parent, label;
	u32 latest_child;	  /* usually the next one wanted too, which spares a look-up */
	u32 first_child, sibling; /* set by tree_link(); TREE_ROOT for none */
	u32 stamp;		  /* for the caller */
	u64 samples;
	u64 self[SIDE_COUNT], total[SIDE_COUNT];
};

/* A node comes after its parent. */
struct tree {
	ARRAY(struct tree_node) nodes;
	struct table children;
};

void tree_init(struct tree *tree);
void tree_deinit(struct tree *tree);

u32 tree_add_child(struct tree *tree, u32 parent, u32 label);

/* Returns the child with that label, which it adds if need be. Pointers to nodes may go stale. */
static inline u32 tree_child(struct tree *tree, u32 parent, u32 label)
{
	u32 latest = tree->nodes.items[parent].latest_child;

	return latest && tree->nodes.items[latest].label == label ?
		       latest :
		       tree_add_child(tree, parent, label);
}

/* Sets each node's total to its own weight and that of everything below it. */
void tree_sum(struct tree *tree);

/* Links each node's children, in the order in which they came. */
void tree_link(struct tree *tree);

/* Links them in the order that `compare`, which is given node numbers, sets. */
void tree_order(struct tree *tree, int (*compare)(const void *, const void *, void *),
		void *context);

/*
 * Steps through the nodes below `top`, parents first; with `descend` false it skips a subtree. Ends
 * with TREE_ROOT.
 */
u32 tree_next(const struct tree *tree, u32 top, u32 node, bool descend);
