#include "format/counts.h"

#include "format/json.h"
#include "format/text.h"

void counts_add_json(struct buffer *out, const struct count_set *set)
{
	for (const struct count_row *row = set->rows; row < set->rows + set->row_count; row++) {
		u64 scaled;

		buffer_add_char(out, '{');
		if (set->time) {
			buffer_add_text(out, "\"time\":");
			buffer_add_seconds(out, set->time);
			buffer_add_char(out, ',');
		}
		buffer_add_text(out, "\"event\":");
		json_add_string(out, row->event);
		if (set->tid) {
			buffer_printf(out, ",\"pid\":%u,\"tid\":%u,\"comm\":", set->pid, set->tid);
			json_add_string(out, set->comm);
		}
		if (count_scale(row->count, &scaled))
			buffer_printf(out, ",\"count\":%lu", scaled);
		else
			buffer_add_text(out, ",\"count\":null");
		buffer_printf(out, ",\"raw\":%lu,\"time_enabled\":%lu,\"time_running\":%lu}\n",
			      row->count.raw, row->count.time_enabled, row->count.time_running);
	}
}

static const struct ratio {
	const char *part, *whole;
	double scale;
	const char *meaning;
} ratios[] = {
	{ "instructions", "cycles", 1, " instructions per cycle" },
	{ "instructions", "cpu-cycles", 1, " instructions per cycle" },
	{ "branch-misses", "branches", 100, "% of branches" },
	{ "cache-misses", "cache-references", 100, "% of cache references" },
	{ "L1-dcache-load-misses", "L1-dcache-loads", 100, "% of L1 loads" },
	{ "LLC-load-misses", "LLC-loads", 100, "% of LLC loads" },
	{ "dTLB-load-misses", "dTLB-loads", 100, "% of dTLB loads" },
	{ "stalled-cycles-frontend", "cycles", 100, "% of cycles" },
	{ "stalled-cycles-backend", "cycles", 100, "% of cycles" },
};

/* Both events must have the same modifiers. Returns 0 if there is no such event. */
static u64 find_whole(const struct count_set *set, const char *name, const char *modifiers)
{
	for (const struct count_row *row = set->rows; row < set->rows + set->row_count; row++) {
		const char *rest = after_prefix(row->event, name);
		u64 scaled;

		if (rest && streq(rest, modifiers) && count_scale(row->count, &scaled))
			return scaled;
	}
	return 0;
}

static void add_ratio(struct buffer *out, const struct count_set *set, const struct count_row *row,
		      double count)
{
	for (const struct ratio *ratio = ratios; ratio < ratios + ARRAY_SIZE(ratios); ratio++) {
		const char *modifiers = after_prefix(row->event, ratio->part);
		u64 whole = modifiers ? find_whole(set, ratio->whole, modifiers) : 0;

		if (whole) {
			buffer_printf(out, "  %.2f%s", ratio->scale * count / (double)whole,
				      ratio->meaning);
			return;
		}
	}
	if (row->is_time)
		buffer_printf(out, "  %.2f CPUs busy", count / (double)MAX(set->elapsed, 1));
	else if (after_prefix(row->event, "cycles") && row->count.time_enabled)
		buffer_printf(out, "  %.2f GHz", count / (double)row->count.time_enabled);
	else
		buffer_printf(out, "  %.1f a second",
			      count * NS_PER_SEC / (double)MAX(set->elapsed, 1));
}

static void add_row(struct buffer *out, const struct count_set *set, const struct count_row *row,
		    int name_width)
{
	struct buffer amount = {};
	u64 scaled;
	bool has_run = count_scale(row->count, &scaled);

	if (has_run)
		text_add_amount(&amount, (double)scaled, row->is_time ? UNIT_NS : UNIT_COUNT);
	buffer_printf(out, "%18s  ", has_run ? buffer_text(&amount) : "not counted");
	text_add_padded(out, row->event, name_width);
	buffer_printf(out, " %6.1f%%",
		      row->count.time_enabled ? 100.0 * (double)row->count.time_running /
							(double)row->count.time_enabled :
						100);
	if (has_run)
		add_ratio(out, set, row, (double)scaled);
	buffer_add_char(out, '\n');
	free(amount.data);
}

void counts_add_table(struct buffer *out, const struct count_set *set)
{
	int name_width = strlen("EVENT");

	for (size_t i = 0; i < set->row_count; i++)
		name_width = MAX(name_width, (int)strlen(set->rows[i].event));
	buffer_add_char(out, '\n');
	if (set->tid) {
		text_add(out, set->comm);
		buffer_printf(out, " (pid %u, tid %u), ", set->pid, set->tid);
	}
	buffer_printf(out, "in %.3f s:\n%18s  %-*s COUNTED\n", (double)set->elapsed / NS_PER_SEC,
		      "COUNT", name_width, "EVENT");
	for (size_t i = 0; i < set->row_count; i++)
		add_row(out, set, &set->rows[i], name_width);
}
