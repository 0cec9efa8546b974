#include "model/catalog.h"

#include "model/wait.h"

struct catalog_entry {
	struct event_label label;
	struct event_label told;	  /* by the name alone */
	const struct event_label *latest; /* this label, or one that was set apart from it */
	enum memory_source source;
	bool has_samples; /* until then its meaning is open */
};

static struct catalog_entry *entry_of(struct catalog *catalog, const char *name)
{
	u32 id = pool_add_text(&catalog->names, name);

	if (id == catalog->entries.count) {
		struct catalog_entry *entry = xcalloc(1, sizeof(*entry));

		entry->label = entry->told = unit_told_by_name(pool_get(&catalog->names, id));
		entry->label.index = id;
		entry->latest = &entry->label;
		array_push(&catalog->entries, entry);
	}
	return catalog->entries.items[id];
}

static bool has_result(const struct sample *sample)
{
	return fields_find(sample->fields, sample->field_count, RESULT_FIELD);
}

/* Every call has a result, and may have an argument that is named as a wait's state is. */
static struct event_label meaning_with_unit(enum unit unit, const struct sample *sample)
{
	struct event_label meaning = { .unit = unit };

	if (unit != UNIT_NS)
		return meaning;
	if (has_result(sample))
		meaning.is_call = true;
	else if (fields_find(sample->fields, sample->field_count, STATE_FIELD))
		meaning.is_off_cpu = true;
	return meaning;
}

static struct event_label meaning_of(const struct catalog_entry *entry, const enum unit *unit,
				     const struct sample *sample)
{
	if (unit)
		return meaning_with_unit(*unit, sample);
	if (sample->memory.source)
		return (struct event_label){
			.unit = sample->memory.source == MEMORY_SOURCE_TIMER ? UNIT_NS : UNIT_COUNT,
			.source_tells_unit = true,
		};
	/* Before calls could be timed, a counted event could be given such a name. */
	if (entry->told.is_call && sample->period == 1 && !has_result(sample))
		return (struct event_label){ .unit = UNIT_COUNT };
	return entry->told;
}

/* The word that sets the sample apart from the entry's earlier ones, or NULL if it is like them. */
static const char *difference(const struct catalog_entry *entry, const struct event_label *meaning,
			      enum memory_source source)
{
	if (source && entry->source && source != entry->source)
		return memory_source_names[source];
	if (unit_means_the_same(&entry->label, meaning))
		return NULL;
	if (meaning->is_call)
		return "call";
	return meaning->is_off_cpu ? "off-cpu" : unit_names[meaning->unit];
}

const struct event_label *catalog_event_of_sample(struct catalog *catalog, const char *name,
						  const enum unit *unit,
						  const struct sample *sample)
{
	struct catalog_entry *named = entry_of(catalog, name), *entry = named;
	struct event_label meaning = meaning_of(named, unit, sample);
	const char *word;

	while (entry->has_samples && (word = difference(entry, &meaning, sample->memory.source))) {
		AUTO_FREE char *apart = xasprintf("%s (%s)", entry->label.name, word);

		entry = entry_of(catalog, apart);
	}
	meaning.name = entry->label.name;
	meaning.index = entry->label.index;
	entry->label = meaning;
	entry->source = entry->source ?: sample->memory.source;
	entry->has_samples = true;
	named->latest = &entry->label;
	return &entry->label;
}

const struct event_label *catalog_event_of_loss(struct catalog *catalog, const char *name)
{
	return entry_of(catalog, name)->latest;
}

void catalog_deinit(struct catalog *catalog)
{
	array_for_each(entry, &catalog->entries)
		free(*entry);
	free(catalog->entries.items);
	pool_clear(&catalog->names);
}
