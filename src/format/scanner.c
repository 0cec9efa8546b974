#include "format/scanner.h"

#include <ctype.h>

#define MAX_NESTING 100
#define BYTES(byte) (0x0101010101010101 * (u64)(byte))

void scan_fail(struct scanner *scanner, const char *problem)
{
	scanner->problem = scanner->problem ?: problem;
}

bool scan_ran_out(const struct scanner *scanner)
{
	const char *rest = scanner->at;

	while (rest < scanner->end && (!*rest || isspace((u8)*rest)))
		rest++;
	return rest >= scanner->end;
}

char scan_peek_slowly(struct scanner *scanner)
{
	if (scanner->problem)
		return '\0';
	for (; *scanner->at == ' ' || *scanner->at == '\n' || *scanner->at == '\r' ||
	       *scanner->at == '\t';
	     scanner->at++)
		scanner->line += *scanner->at == '\n';
	return *scanner->at;
}

static bool take(struct scanner *scanner, char wanted)
{
	bool is_there = scan_peek(scanner) == wanted;

	scanner->at += is_there;
	return is_there;
}

static bool take_word(struct scanner *scanner, const char *word)
{
	if (scan_peek(scanner) != *word)
		return false;
	for (; *word && *scanner->at == *word; word++)
		scanner->at++;
	if (*word)
		scan_fail(scanner, "expected true, false or null");
	return true;
}

bool scan_null(struct scanner *scanner)
{
	return take_word(scanner, "null");
}

bool scan_bool(struct scanner *scanner)
{
	if (take_word(scanner, "true"))
		return true;
	if (!take_word(scanner, "false") && !scan_null(scanner))
		scan_fail(scanner, "expected true or false");
	return false;
}

bool scan_next_slowly(struct scanner *scanner, char opening, bool *first)
{
	bool is_array = opening == '[', was_first = *first;

	*first = false;
	if (was_first && !take(scanner, opening))
		scan_fail(scanner, is_array ? "expected [" : "expected {");
	if (!was_first && take(scanner, ','))
		return true;
	if (take(scanner, is_array ? ']' : '}'))
		return false;
	if (!was_first)
		scan_fail(scanner, is_array ? "expected , or ]" : "expected , or }");
	return !scanner->problem;
}

static int hex_digit(char character)
{
	if (character >= '0' && character <= '9')
		return character - '0';
	character |= 0x20;
	return character >= 'a' && character <= 'f' ? character - 'a' + 10 : -1;
}

static u32 take_code_unit(struct scanner *scanner)
{
	u32 unit = 0;

	for (int i = 0; i < 4 && !scanner->problem; i++) {
		if (hex_digit(*scanner->at) < 0)
			scan_fail(scanner, "expected four hex digits after \\u");
		else
			unit = unit << 4 | hex_digit(*scanner->at++);
	}
	return unit;
}

/* A zero, which C strings cannot hold, and half a surrogate pair both become U+FFFD. */
static char *decode_unicode(struct scanner *scanner, char *out)
{
	u32 code = take_code_unit(scanner);

	if (code >> 10 == 0xd800 >> 10 && scanner->at[0] == '\\' && scanner->at[1] == 'u' &&
	    (scanner->at[2] | 0x20) == 'd' && hex_digit(scanner->at[3]) >= 0xc) {
		scanner->at += 2;
		code = 0x10000 + ((code & 0x3ff) << 10 | (take_code_unit(scanner) & 0x3ff));
	}
	if (!code || code >> 11 == 0xd800 >> 11)
		code = 0xfffd;

	int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	*out++ = (char)(trailing ? 0xff80 >> trailing | code >> 6 * trailing : code);
	while (trailing--)
		*out++ = (char)(0x80 | (code >> 6 * trailing & 0x3f));
	return out;
}

static char *decode_escape(struct scanner *scanner, char *out)
{
	static const char letters[] = "\"\\/bfnrtu", meanings[] = "\"\\/\b\f\n\r\t";
	const char *letter = *++scanner->at ? strchr(letters, *scanner->at) : NULL;

	if (!letter) {
		scan_fail(scanner, "unknown escape in a string");
		return out;
	}
	scanner->at++;
	if (*letter == 'u')
		return decode_unicode(scanner, out);
	*out = meanings[letter - letters];
	return out + 1;
}

/* Copies eight bytes at a time, up to a quote, a backslash or a control character. */
static char *copy_plain(struct scanner *scanner, char *out)
{
	for (const char *at = scanner->at;; at += sizeof(u64), out += sizeof(u64)) {
		u64 word;

		memcpy(&word, at, sizeof(word));
		memcpy(out, &word, sizeof(word));

		u64 special = ((word - BYTES(' ')) | ((word ^ BYTES('"')) - BYTES(1)) |
			       ((word ^ BYTES('\\')) - BYTES(1))) &
			      ~word & BYTES(0x80);

		if (special) {
			scanner->at = at + __builtin_ctzl(special) / 8;
			return out + __builtin_ctzl(special) / 8;
		}
	}
}

const char *scan_string(struct scanner *scanner)
{
	char *start = scanner->strings, *out = start;

	if (!take(scanner, '"')) {
		if (!scan_null(scanner))
			scan_fail(scanner, "expected a string");
		return NULL;
	}
	for (out = copy_plain(scanner, out); *scanner->at == '\\' && !scanner->problem;) {
		out = decode_escape(scanner, out);
		out = scanner->problem ? out : copy_plain(scanner, out);
	}
	if (*scanner->at != '"')
		scan_fail(scanner, "a string is not closed");
	if (scanner->problem)
		return NULL;
	scanner->at++;
	*out = '\0';
	scanner->strings = out + 1;
	return start;
}

const char *scan_key(struct scanner *scanner)
{
	const char *key = scan_peek(scanner) == '"' ? scan_string(scanner) : NULL;

	if (!key || !take(scanner, ':'))
		scan_fail(scanner, key ? "expected :" : "expected a key in quotes");
	return key ?: "";
}

u64 scan_hex(struct scanner *scanner)
{
	const char *start = scanner->at, *text = scan_string(scanner);
	u64 value = 0;
	int count = 0;

	if (!text)
		return 0;
	for (const char *digits = after_prefix(text, "0x"); digits && hex_digit(digits[count]) >= 0;
	     count++)
		value = value << 4 | hex_digit(digits[count]);
	if (!count || count > 16 || text[count + 2]) {
		scanner->at = start;
		scan_fail(scanner, "expected an address such as \"0x1f00\"");
	}
	return value;
}

/* Returns the number times ten to the `decimals`. jq may write any number with an exponent. */
static long double take_number(struct scanner *scanner, int decimals)
{
	const char *start = scanner->at;
	char *end;

	if (!isdigit((u8)start[*start == '-'])) {
		scanner->at += *start == '-';
		scan_fail(scanner, "expected a number");
		return 0;
	}

	long double number = strtold(start, &end);

	scanner->at = end;
	/* The text may end in the middle of an exponent. */
	if (*end == 'e' || *end == 'E') {
		scanner->at += strspn(end, "eE+-");
		scan_fail(scanner, "expected an exponent");
	}
	while (decimals--)
		number *= 10;
	return number;
}

/* Appends the digits at `at` to `*value`, and returns their end. */
static const char *add_digits(const char *at, u64 *value)
{
	u64 sum = *value;

	for (u32 digit; (digit = (u8)*at - '0') <= 9; at++)
		sum = sum * 10 + digit;
	*value = sum;
	return at;
}

/* The usual case: digits, and exactly `decimals` more after a point. */
static bool take_plain_number(struct scanner *scanner, int decimals, u64 *value)
{
	*value = 0;

	const char *point = add_digits(scanner->at, value), *end = point;

	if (*point == '.') {
		end = add_digits(point + 1, value);
		if (!decimals || end - point - 1 != decimals)
			return false;
	} else if (decimals) {
		return false;
	}
	if (end == scanner->at || end - scanner->at > 18 || (*end | 0x20) == 'e')
		return false;
	scanner->at = end;
	return true;
}

static u64 scan_scaled(struct scanner *scanner, int decimals, u64 most)
{
	u64 value;

	if (!scan_peek(scanner) && scanner->problem)
		return 0;

	const char *start = scanner->at;

	if (take_plain_number(scanner, decimals, &value) && value <= most)
		return value;
	scanner->at = start;
	if (scan_null(scanner))
		return 0;

	long double number = take_number(scanner, decimals);

	if (number >= 0 && number <= most)
		return (u64)(number + (number < 0x1p63L ? 0.5L : 0));
	scanner->at = start;
	scan_fail(scanner, "a number is negative or too large");
	return 0;
}

u64 scan_unsigned(struct scanner *scanner)
{
	return scan_scaled(scanner, 0, UINT64_MAX);
}

u64 scan_seconds(struct scanner *scanner)
{
	return scan_scaled(scanner, 6, UINT64_MAX / NS_PER_US) * NS_PER_US;
}

bool scan_integer(struct scanner *scanner, u64 *magnitude, bool *is_negative)
{
	*is_negative = scan_peek(scanner) == '-';
	if (scanner->problem || take_plain_number(scanner, 0, magnitude))
		return !scanner->problem;

	long double number = take_number(scanner, 0) * (*is_negative ? -1 : 1);

	*magnitude = number < 0x1p63L ? (u64)number : 0;
	return *magnitude == number;
}

static void skip_nested(struct scanner *scanner, int depth)
{
	char opening = scan_peek(scanner);

	if (depth > MAX_NESTING) {
		scan_fail(scanner, "values are nested more than 100 deep");
	} else if (opening == '[' || opening == '{') {
		for (bool first = true; scan_next(scanner, opening, &first);
		     skip_nested(scanner, depth + 1)) {
			if (opening == '{')
				scan_key(scanner);
		}
	} else if (opening == '"') {
		scan_string(scanner);
	} else if (opening == 't' || opening == 'f' || opening == 'n') {
		scan_bool(scanner);
	} else if (!scanner->problem) {
		take_number(scanner, 0);
	}
}

void scan_skip(struct scanner *scanner)
{
	skip_nested(scanner, 0);
}
