#include "types/nodes.h"

#define MAX_COPIES 16

/* libstdc++'s classes that point to a node's links alone, and cast them to the whole node. */
static const struct node_user {
	const char *prefix, *links, *node;
} node_users[] = {
	{ "_List_base<", "std::__detail::_List_node_base", "std::_List_node" },
	{ "_List_iterator<", "std::__detail::_List_node_base", "std::_List_node" },
	{ "_List_const_iterator<", "std::__detail::_List_node_base", "std::_List_node" },
	{ "_Rb_tree_iterator<", "std::_Rb_tree_node_base", "std::_Rb_tree_node" },
	{ "_Rb_tree_const_iterator<", "std::_Rb_tree_node_base", "std::_Rb_tree_node" },
};

static const struct node_user *node_user_of(const struct die *die)
{
	const char *name = die_name(die) ?: "";

	for (size_t i = 0; i < ARRAY_SIZE(node_users); i++) {
		if (after_prefix(name, node_users[i].prefix))
			return &node_users[i];
	}
	return NULL;
}

/* It is 0 unless the program asked for one. */
static s64 alignment_of(const struct type *type)
{
	struct die die;

	return die_read(type->types->index->dwarf, type->id, &die) ?
		       (s64)die_constant(&die, AT_ALIGNMENT) :
		       0;
}

struct node_maker {
	const struct node_user *user;
	const struct die *die;
	struct type *value;
	struct type *pointer; /* to the node; NULL until its links are met */
	int copies;
};

static void point_to_nodes(struct node_maker *maker, struct type *type);

/* Other containers share the original. */
static struct type *copy_for_nodes(struct node_maker *maker, struct type *original)
{
	if (original->kind != TYPE_STRUCT || ++maker->copies > MAX_COPIES)
		return original;

	struct type *copy = type_create(original->types, TYPE_STRUCT, maker->die);

	type_lay_out(original);
	copy->name_id = original->name_id;
	copy->size = original->size;
	copy->is_laid_out = true;
	array_for_each(member, &original->members)
		array_push(&copy->members, *member);
	point_to_nodes(maker, copy);
	return copy;
}

static void make_node(struct node_maker *maker, struct type *links)
{
	struct type *node = type_create(links->types, TYPE_STRUCT, maker->die);
	const char *value_name = type_name(maker->value);

	node->name = xasprintf("%s<%s%s>", maker->user->node, value_name,
			       has_suffix(value_name, ">") ? " " : "");
	node->size = links->size + roundup(type_size(maker->value), (s64)sizeof(u64));
	node->is_laid_out = true;
	maker->pointer = type_create(links->types, TYPE_POINTER, maker->die);
	maker->pointer->size = sizeof(u64);
	maker->pointer->target = node;

	const struct member base = { .type = copy_for_nodes(maker, links), .size = links->size };

	array_push(&node->members, base);
	array_push(&node->members, (struct member){ .name = "_M_storage",
						    .type = maker->value,
						    .offset = links->size,
						    .size = maker->value->size });
}

static void point_to_nodes(struct node_maker *maker, struct type *type)
{
	array_for_each(member, &type->members) {
		struct type *links =
			member->type->kind == TYPE_POINTER ? type_pointee(member->type) : NULL;

		/* A value that is aligned to more than the links' size would not follow them at
		 * once. */
		if (!links || !streq(type_name(links), maker->user->links) ||
		    alignment_of(maker->value) > type_size(links)) {
			member->type = copy_for_nodes(maker, member->type);
			continue;
		}
		if (!maker->pointer)
			make_node(maker, links);
		member->type = maker->pointer;
	}
}

void nodes_retarget(struct type *type, const struct die *die)
{
	struct node_maker maker = { .user = node_user_of(die), .die = die };
	struct die child;

	if (!maker.user)
		return;
	die_for_each_child(&child, die)
	{
		if (child.tag == DW_TAG_template_type_parameter) {
			maker.value = type_of(type->types, &child);
			break;
		}
	}
	if (maker.value)
		point_to_nodes(&maker, type);
}
