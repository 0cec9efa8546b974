/* The output formats. */
#pragma once

#include "base/output.h"
#include "model/profile.h"

/* What a format's functions are given. */
struct format_context {
	bool is_diff, is_terminal;
	struct output *output;	/* which a long report may flush between its lines */
	struct buffer *out;	/* the output's buffer */
	struct profile profile; /* for the formats that add samples up */
	void *state;		/* `state_size` bytes, zeroed at first */
};

struct format {
	const char *name;
	const char *extensions; /* each between bars: "|json|jsonl|" */
	bool needs_stacks, is_compressed, can_diff;
	bool needs_lengths; /* it shows only calls and waits */
	bool takes_totals;  /* it understands a sample that has a `count` */
	bool is_verbatim;   /* it copies a saved sample as it is */
	size_t state_size;

	void (*sample)(struct format_context *context, const struct sample *sample);
	/* These may be NULL. Losses are counted in the profile in any case. */
	void (*start)(struct format_context *context);
	void (*loss)(struct format_context *context, const struct loss *loss);
	void (*finish)(struct format_context *context); /* NULL for a format that streams */
	void (*deinit)(void *state);
};

extern const struct format json_format, text_format, perf_format, table_format, histogram_format,
	folded_format, svg_format, html_format, pprof_format;

/* In the order of the help. It ends with NULL. */
extern const struct format *const formats[];

/* "json, text... or pprof" */
void format_list_names(struct buffer *out);

/* Returns NULL, once reported, if there is no such format. */
const struct format *format_by_name(const char *name);

/* By the path's extension. Returns NULL if that says nothing. */
const struct format *format_for_path(const char *path);

/* Whether the path's extension promises a format, or a compression, that tgprof does not write. */
bool format_is_foreign(const char *path);
