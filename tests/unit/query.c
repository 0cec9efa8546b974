#include "query/query.h"

#include "query/accessor.h"
#include "query/normalise.h"
#include "unit.h"

#define MYSQL DIALECT_MYSQL
#define POSTGRESQL DIALECT_POSTGRESQL
#define SECRET "zq"

struct example {
	enum dialect dialect; /* DIALECT_NONE for both */
	const char *text, *expected;
};

/* In a block of its own, so that the sanitizer sees a read past its end. */
static const char *normalise(struct sql sql, struct buffer *out)
{
	char *copy = malloc(MAX(sql.length, 1));

	sql.text = memcpy(copy, sql.text, sql.length);
	sql_normalise(&sql, out);
	free(copy);
	return buffer_text(out);
}

static void check(const struct example *examples, size_t count, bool is_cut)
{
	struct buffer out = {};

	for (const struct example *example = examples; example < examples + count; example++) {
		for (enum dialect dialect = MYSQL; dialect <= POSTGRESQL; dialect++) {
			struct sql sql = { .text = example->text,
					   .length = strlen(example->text),
					   .dialect = dialect,
					   .is_cut = is_cut };

			if (!example->dialect || example->dialect == dialect)
				assert_string_equal(normalise(sql, &out), example->expected);
		}
	}
	free(out.data);
}

TEST(literals_become_marks)
{
	static const struct example examples[] = {
		{ 0, "SELECT c FROM sbtest1 WHERE id=42", "SELECT c FROM sbtest1 WHERE id=?" },
		{ 0, "select 'a''b', N'c', x'ff', B'01', 'd'\n'e'", "select ?, ?, ?, ?, ?" },
		{ 0, "select 1.5e-3, .5, 1., 0x1e, 0b1, 1_000", "select ?, ?, ?, ?, ?, ?" },
		{ 0, "select -1, a-1, a - -1, (a)+1, 0x1e+a", "select ?, a-?, a - ?, (a)+?, ?+a" },
		{ 0, "select a between -1 and + 2", "select a between ? and ?" },
		{ 0, "update t set a=TRUE, b=null where c is not null and d is true",
		  "update t set a=?, b=? where c is not null and d is true" },
		{ 0, "select date '2020-01-01', t1.a$2", "select date ?, t1.a$2" },
		{ MYSQL, "select \"a\", `b c`, _utf8'd', _binary 'e', \\N, ?",
		  "select ?, `b c`, ?, ?, ?, ?" },
		{ MYSQL, "create user 'a'@'b' identified by 'c'",
		  "create user ?@? identified by ?" },
		{ POSTGRESQL, "select \"a's\", E'b\\'c', U&'d', $1, $$e'$$, $f$ $$ $f$, g ? 'h'",
		  "select \"a's\", ?, ?, ?, ?, ?, g ? ?" },
		{ POSTGRESQL, "select E'a'\n'b\\' c', d", "select ?, d" },
	};

	check(examples, ARRAY_SIZE(examples), false);
}

TEST(comments_and_extra_space_are_dropped)
{
	static const struct example examples[] = {
		{ 0, " /* a' */ select\n\t b/**/c -- d'\n from t -- e", "select b c from t" },
		{ MYSQL, "select a # b'\n, c--1 /* /* */ d", "select a , c-? d" },
		{ MYSQL, "select /*!40001 'a' */ /*+ BKA(t) */ b", "select b" },
		{ MYSQL, "select /*! 'a */ b' */ c", "select ..." },
		{ POSTGRESQL, "select a # b /* /* c */ d */ e--f\rg", "select a # b e g" },
	};

	check(examples, ARRAY_SIZE(examples), false);
}

TEST(lists_are_folded)
{
	static const struct example examples[] = {
		{ 0, "select a in (1), b IN('c', -2, null)", "select a in (...), b IN(...)" },
		{ 0, "select (a, b) in ((1, 2), (3, 4)) - 1", "select (a, b) in (...) - ?" },
		{ 0, "select 1 in (a, b), f(1, 2)", "select ? in (a, b), f(?, ?)" },
		{ 0, "select a in (select b where c in (1, 2))",
		  "select a in (select b where c in (...))" },
		{ 0, "insert into t values (1, now())", "insert into t values (...)" },
		{ 0, "insert into t values (default), (true) returning a, b",
		  "insert into t values (...) returning a, b" },
		{ 0, "insert into t values ((select 1), 2), ((select 3), 4);",
		  "insert into t values ((select ?), ?);" },
		{ MYSQL, "insert t values row(1), row(2) on duplicate key update a=values(a), b=1",
		  "insert t values row(...) on duplicate key update a=values(a), b=?" },
		{ POSTGRESQL, "select ARRAY[[$1], ['a'::text]], b[1]", "select ARRAY[...], b[?]" },
	};

	check(examples, ARRAY_SIZE(examples), false);
}

TEST(text_is_cut_safely)
{
	static const struct example examples[] = {
		{ 0, "select a, 'b", "select a, ? ..." },
		{ 0, "select a, TRU", "select a, ..." },
		{ 0, "select a /* b", "select a ..." },
		{ 0, "select a in (1, 'b", "select a in (...)" },
		{ 0, "insert into t values (1), (2", "insert into t values (...)" },
		{ 0, "insert into t values (1), ", "insert into t values (...)" },
		{ 0, "insert into t values (1)", "insert into t values (...)" },
		{ 0, "insert into t values ('a\\'b'), ('c", "insert into t values (...)" },
		{ POSTGRESQL, "select $a$ b $", "select ? ..." },
	};

	check(examples, ARRAY_SIZE(examples), true);
}

TEST(unseen_settings_hide_only_what_is_in_doubt)
{
	static const struct example examples[] = {
		{ 0, "select 'O\\'Brien', 'D\\'Arcy' from t", "select ?, ? from t" },
		{ 0, "select 'C:\\', 'secret' from t", "select ?, ? from t" },
		{ 0, "select a, 'b\\', c -- ', d", "select a, ..." },
		{ 0, "select 1, 'O'Brien secret', a", "select ?, ..." },
		{ 0, "select 'O'Brien secret D'Arcy'", "select ? ..." },
		{ MYSQL, "select '\xbf\\', 'secret\\'' from t", "select ?, ? from t" },
		{ MYSQL, "select `\xe5\x90\x8d`, `\xe5\x90\x8d`",
		  "select `\xe5\x90\x8d`, `\xe5\x90\x8d`" },
		{ MYSQL, "do $js$ secret $js$", "do ..." },
	};

	check(examples, ARRAY_SIZE(examples), false);
}

static const char *query_of_bytes(struct query_reader *reader, enum dialect dialect,
				  const char *bytes, size_t length)
{
	struct statement statement = { .length = length, .dialect = dialect };

	memcpy(statement.text, bytes, length);
	return query_of(reader, &statement);
}

#define QUERY(dialect, bytes) query_of_bytes(&reader, dialect, bytes, sizeof(bytes))

TEST(other_data_is_not_taken_for_a_statement)
{
	struct query_reader reader = {};

	assert_null(QUERY(MYSQL, "cret' and b = 'c'"));
	assert_null(QUERY(POSTGRESQL, "\x10\x20\x7f\0\0\0\0\0secret"));
	assert_null(QUERY(POSTGRESQL, ""));
	assert_string_equal(QUERY(MYSQL, "select a\0secret"), "select a");
	assert_string_equal(QUERY(POSTGRESQL, "select a\0secret"), "select a");
	assert_string_equal(QUERY(MYSQL, "select a \x01secret"), "select a ...");
	assert_string_equal(QUERY(MYSQL, "select '\0secret', a"), "select ?, a");
	assert_string_equal(query_of_bytes(&reader, MYSQL, "select a, bc", 12), "select a, ...");
	query_reader_deinit(&reader);
}

struct session {
	enum dialect dialect;
	struct reading reading;
	u64 *seed;
};

static void add_any(struct buffer *text, u64 *seed, const char *const *choices, size_t count)
{
	buffer_add_text(text, choices[random_below(seed, count)]);
}

static void add_quotation(struct buffer *text, const struct session *session, char quote,
			  bool has_escapes)
{
	static const char *const plain[] = { SECRET, ",", ")",	"-- ", "/*",  "*/",
					     "#",    "`", "\n", "$$",  " 77 " };
	static const char *const pairs[] = { [CHARSET_ASCII_SAFE] = "\xe5\x90\x8d",
					     [CHARSET_GBK] = "\xbf\\",
					     [CHARSET_BIG5] = "\xb3\\",
					     [CHARSET_SJIS] = "\xb1\x95\\" };

	buffer_add_char(text, quote);
	for (u64 count = random_below(session->seed, 6); count; count--) {
		u64 choice = random_below(session->seed, 8);

		if (choice == 0)
			buffer_printf(text, "%c%c", has_escapes ? '\\' : quote, quote);
		else if (choice == 1)
			buffer_add_text(text, has_escapes ? "\\\\" : "\\");
		else if (choice == 2)
			buffer_add_char(text, quote == '"' ? '\'' : '"');
		else if (choice == 3)
			buffer_add_text(text, pairs[session->reading.charset]);
		else if (choice == 4)
			buffer_add_text(text, " " SECRET " ");
		else
			add_any(text, session->seed, plain, ARRAY_SIZE(plain));
	}
	buffer_add_char(text, quote);
}

static void add_literal(struct buffer *text, const struct session *session)
{
	static const char *const others[] = {
		"77", "-7.7e+7", "0x77", "x'77'", "/* ' " SECRET " */ 7", "-- \" " SECRET "\n7"
	};
	u64 choice = random_below(session->seed, 6);

	if (choice == 0) {
		add_any(text, session->seed, others, ARRAY_SIZE(others));
	} else if (choice == 1 && session->dialect == MYSQL) {
		add_quotation(text, session, '"', session->reading.escapes_in_double);
	} else if (choice == 1) {
		buffer_add_char(text, 'E');
		add_quotation(text, session, '\'', true);
	} else if (choice == 2 && session->dialect == POSTGRESQL) {
		buffer_add_text(text, "$a$ ' " SECRET " $$ $a$");
	} else {
		add_quotation(text, session, '\'', session->reading.escapes_in_single);
	}
}

TEST(no_literal_survives_in_any_session_wherever_the_text_is_cut)
{
	static const char *const joints[] = { ", ", " and a=", ", b in (1), ", " + " };
	struct buffer text = {}, out = {};
	u64 seed = 1;

	for (int round = 0; round < 4000; round++) {
		bool is_mysql = round % 2;
		u64 escapes = random_below(&seed, 3);
		struct session session = {
			.dialect = is_mysql ? MYSQL : POSTGRESQL,
			.reading = { .escapes_in_single = escapes > 0,
				     .escapes_in_double = escapes > 1,
				     .charset = is_mysql ? random_below(&seed, CHARSET_COUNT) : 0 },
			.seed = &seed,
		};

		text.length = 0;
		buffer_add_text(&text, "select a");
		for (u64 count = 1 + random_below(&seed, 5); count; count--) {
			add_any(&text, &seed, joints, ARRAY_SIZE(joints));
			add_literal(&text, &session);
		}
		for (size_t length = strlen("select a"); length <= text.length; length++) {
			struct sql sql = { .text = text.data,
					   .length = length,
					   .dialect = session.dialect,
					   .is_cut = length < text.length };
			const char *shown = normalise(sql, &out);

			if (strpbrk(shown, SECRET "7") || !after_prefix(shown, "select"))
				fail_msg("%.*s became %s", (int)length, text.data, shown);
		}
	}
	free(text.data);
	free(out.data);
}

/* As compilers make them, with and without a frame and branch protection. */
TEST(accessors_are_followed)
{
#ifdef __x86_64__
	static const char variable[] =
		"\x55\x48\x89\xe5\x66\x66\x66\x64\x48\x8b\x04\x25\0\0\0\0\x5d"
		"\x48\x8b\x80\x10\0\0\0\xc3";
	static const char pair[] = "\xf3\x0f\x1e\xfa\x48\x8b\x47\x68\x48\x8b\x57\x70\xc3";
	static const char call[] = "\xe8\0\0\0\0\xc3";
#else
	static const u32 variable[] = { 0xa9bf7bfd, 0xd53bd041, 0x910003fd, 0xd2a00000, 0xf2800200,
					0xd503201f, 0xf8606820, 0xa8c17bfd, 0xd65f03c0 };
	static const u32 pair[] = { 0xd503245f, 0xa9468400, 0xd65f03c0 };
	static const u32 call[] = { 0x94000001, 0xd65f03c0 };
#endif
	struct term results[2];

	assert_true(accessor_evaluate((const u8 *)variable, sizeof(variable), results));
	assert_true(results[0].base == BASE_THREAD_POINTER && results[0].is_loaded);
	assert_int_equal(results[0].offset, 0x10);
	assert_true(accessor_evaluate((const u8 *)pair, sizeof(pair), results));
	assert_true(results[1].base == BASE_ARGUMENT && results[1].is_loaded);
	assert_int_equal(results[0].offset, 0x68);
	assert_int_equal(results[1].offset, 0x70);
	assert_false(accessor_evaluate((const u8 *)pair, 8, results));
	assert_false(accessor_evaluate((const u8 *)call, sizeof(call), results));
}

int query_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(literals_become_marks),
		cmocka_unit_test(comments_and_extra_space_are_dropped),
		cmocka_unit_test(lists_are_folded),
		cmocka_unit_test(text_is_cut_safely),
		cmocka_unit_test(unseen_settings_hide_only_what_is_in_doubt),
		cmocka_unit_test(other_data_is_not_taken_for_a_statement),
		cmocka_unit_test(no_literal_survives_in_any_session_wherever_the_text_is_cut),
		cmocka_unit_test(accessors_are_followed),
	};

	return cmocka_run_group_tests_name("query", tests, NULL, NULL);
}
