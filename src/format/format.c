#include "format/format.h"

#include "base/log.h"
#include "base/suggest.h"

const struct format *const formats[] = { &json_format,	&text_format,	   &perf_format,
					 &table_format, &histogram_format, &folded_format,
					 &svg_format,	&html_format,	   &pprof_format,
					 NULL };

void format_list_names(struct buffer *out)
{
	for (size_t i = 0; formats[i]; i++) {
		if (i)
			buffer_add_text(out, formats[i + 1] ? ", " : " or ");
		buffer_add_text(out, formats[i]->name);
	}
}

const struct format *format_by_name(const char *name)
{
	struct suggestions near = { .typed = name };
	struct buffer choices = {};

	for (size_t i = 0; formats[i]; i++) {
		if (streq(name, formats[i]->name))
			return formats[i];
		suggest_offer(&near, formats[i]->name);
	}
	buffer_add_text(&choices, "use ");
	format_list_names(&choices);
	log_note("unknown format '%s': %s", name, suggest_text(&near, buffer_text(&choices)));
	free(choices.data);
	return NULL;
}

static char *without_compression(const char *path)
{
	return xstrndup(path, output_compression_suffix(path) - path);
}

/* `extensions` has each between bars. A last .gz or .zst is passed over. */
static bool has_extension(const char *path, const char *extensions)
{
	AUTO_FREE char *name = without_compression(path);
	const char *dot = strrchr(name, '.');
	AUTO_FREE char *extension = xasprintf("|%s|", dot ? dot + 1 : "");

	return strcasestr(extensions, extension);
}

const struct format *format_for_path(const char *path)
{
	for (size_t i = 0; formats[i]; i++) {
		if (has_extension(path, formats[i]->extensions))
			return formats[i];
	}
	return NULL;
}

/* They are listed, because names such as run.1 and tmp.x7Qz promise nothing. */
bool format_is_foreign(const char *path)
{
	static const char foreign[] =
		"|csv|tsv|xls|xlsx|ods|parquet|arrow|avro|db|sqlite|sql|xml|yaml|yml|toml|md"
		"|pdf|ps|eps|png|jpg|jpeg|gif|webp|svgz|dot"
		"|data|pftrace|perfetto|perfetto-trace|ctf|etl|jfr|nettrace|cpuprofile|callgrind"
		"|otlp|speedscope"
		"|gz|gzip|zst|zstd|xz|lzma|bz2|lz4|br|zip|7z|tar|tgz|";
	AUTO_FREE char *name = without_compression(path);

	return has_extension(path, foreign) || has_suffix(name, ".speedscope.json");
}
