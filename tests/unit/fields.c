#include "base/buffer.h"
#include "event/fields.h"
#include "event/layout.h"
#include "unit.h"

/* As on a real-time kernel, an extra common field moves every other one. */
static const char format[] =
	"name: mock\nID: 42\nformat:\n"
	"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
	"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n"
	"\tfield:unsigned char common_preempt_lazy_count;\toffset:8;\tsize:1;\tsigned:0;\n\n"
	"\tfield:short delta;\toffset:12;\tsize:2;\tsigned:1;\n"
	"\tfield:__u8 saddr[2];\toffset:14;\tsize:2;\tsigned:0;\n"
	"\tfield:void * where;\toffset:16;\tsize:8;\tsigned:0;\n"
	"\tfield:char comm[4];\toffset:24;\tsize:4;\tsigned:0;\n"
	"\tfield:__data_loc char[] path;\toffset:28;\tsize:4;\tsigned:0;\n"
	"\tfield:__rel_loc char[] note;\toffset:32;\tsize:4;\tsigned:0;\n"
	"\tfield:__data_loc s16[] steps;\toffset:36;\tsize:4;\tsigned:1;\n"
	"\tfield:__data_loc char[] beyond;\toffset:40;\tsize:4;\tsigned:0;\n\n"
	"print fmt: \"%s\", NO_PARSER_KNOWS(REC->delta)\n";

static void describe(struct buffer *text, const struct field *field)
{
	if (field->type == FIELD_NULL)
		buffer_add_text(text, "null");
	else if (field->type == FIELD_TEXT)
		buffer_add(text, field->text, field->length);
	else if (field->type != FIELD_ARRAY)
		buffer_printf(text, field->type == FIELD_HEX ? "%#lx" : "%ld", field->number);
	for (u32 i = 0; field->type == FIELD_ARRAY && i < field->length; i++) {
		describe(text, &field->items[i]);
		buffer_add_char(text, ',');
	}
}

TEST(fields_are_where_the_format_says)
{
	const struct {
		u8 common[12];
		int16_t delta;
		u8 saddr[2];
		u64 where;
		char comm[4];
		u16 path[2], note[2], steps[2], beyond[2];
		char strings[8];
		int16_t items[2];
	} record = { {},	-5,	   { 10, 255 }, 0xffff888000001234, "full",   { 44, 4 },
		     { 12, 3 }, { 52, 4 }, { 50, 900 }, "/ab\0hi",	    { 1, -2 } };
	struct event_list list = {};
	struct event *event = event_append(&list, "mock", &tracepoint_kind);
	struct decoded_fields decoded = {};
	struct buffer text = {};

	assert_int_equal(layout_parse(event, format), 42);
	fields_decode(&decoded, event, (const u8 *)&record, sizeof(record));
	array_for_each(field, &decoded.fields) {
		buffer_printf(&text, " %s=", field->name);
		describe(&text, field);
	}
	assert_string_equal(
		buffer_text(&text),
		" delta=-5 saddr=10,255, where=0xffff888000001234 comm=full path=/ab note=hi steps=1,-2, beyond=null");
	free(text.data);
	fields_deinit(&decoded);
	event_list_deinit(&list);
}

int field_tests(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(fields_are_where_the_format_says) };

	return cmocka_run_group_tests_name("fields", tests, NULL, NULL);
}
