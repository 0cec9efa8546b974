#include "model/tree.h"

void tree_init(struct tree *tree)
{
	*tree = (struct tree){};
	array_push(&tree->nodes, (struct tree_node){});
}

void tree_deinit(struct tree *tree)
{
	free(tree->nodes.items);
	table_clear(&tree->children, NULL);
}

u32 tree_add_child(struct tree *tree, u32 parent, u32 label)
{
	u64 key = (u64)parent << 32 | label, first = tree->nodes.items[parent].latest_child;
	uintptr_t child = first ? (uintptr_t)table_get(&tree->children, key) : TREE_ROOT;

	if (!child) {
		child = tree->nodes.count;
		array_push(&tree->nodes, (struct tree_node){ parent, label });
		/* Most nodes have one child, and then the table is not needed. */
		if (first) {
			table_put(&tree->children,
				  (u64)parent << 32 | tree->nodes.items[first].label,
				  (void *)first);
			table_put(&tree->children, key, (void *)child);
		}
	}
	return tree->nodes.items[parent].latest_child = child;
}

void tree_sum(struct tree *tree)
{
	for (size_t i = tree->nodes.count; i--;) {
		struct tree_node *node = &tree->nodes.items[i];

		for (enum side side = 0; side < SIDE_COUNT; side++) {
			node->total[side] += node->self[side];
			tree->nodes.items[node->parent].total[side] += i ? node->total[side] : 0;
		}
	}
}

void tree_link(struct tree *tree)
{
	struct tree_node *nodes = tree->nodes.items;

	for (size_t i = tree->nodes.count; --i;) {
		nodes[i].sibling = nodes[nodes[i].parent].first_child;
		nodes[nodes[i].parent].first_child = i;
	}
}

void tree_order(struct tree *tree, int (*compare)(const void *, const void *, void *),
		void *context)
{
	struct tree_node *nodes = tree->nodes.items;
	ARRAY(u32) children = {};

	tree_link(tree);
	array_for_each(parent, &tree->nodes) {
		children.count = 0;
		for (u32 child = parent->first_child; child; child = nodes[child].sibling)
			array_push(&children, child);
		if (children.count < 2)
			continue;
		qsort_r(children.items, children.count, sizeof(u32), compare, context);
		parent->first_child = children.items[0];
		for (size_t i = 0; i < children.count; i++)
			nodes[children.items[i]].sibling =
				i + 1 < children.count ? children.items[i + 1] : TREE_ROOT;
	}
	free(children.items);
}

u32 tree_next(const struct tree *tree, u32 top, u32 node, bool descend)
{
	const struct tree_node *nodes = tree->nodes.items;

	if (descend && nodes[node].first_child)
		return nodes[node].first_child;
	while (node != top && !nodes[node].sibling)
		node = nodes[node].parent;
	return node == top ? TREE_ROOT : nodes[node].sibling;
}
