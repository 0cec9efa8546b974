#include "format/format.h"

#include "base/log.h"
#include "base/suggest.h"

static const struct format *const formats[] = { &json_format,  &text_format,   &perf_format,
						&table_format, &folded_format, &svg_format,
						&html_format,  &pprof_format };

const struct format *format_by_name(const char *name)
{
	struct suggestions near = { .typed = name };

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (streq(name, formats[i]->name))
			return formats[i];
		suggest_offer(&near, formats[i]->name);
	}
	log_note("unknown format '%s': %s", name,
		 suggest_text(&near, "use json, text, perf, table, folded, svg, html or pprof"));
	return NULL;
}

const struct format *format_for_path(const char *path)
{
	AUTO_FREE char *name =
		xstrndup(path, strlen(path) - (has_suffix(path, ".gz") ? strlen(".gz") : 0));
	AUTO_FREE char *extension =
		xasprintf("|%s|", strrchr(name, '.') ? strrchr(name, '.') + 1 : "");

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcasestr(formats[i]->extensions, extension))
			return formats[i];
	}
	return NULL;
}
