#include "event/syscall.h"

#include <asm/unistd.h>

#include "event/arguments.h"

static const struct {
	const char *name;
	int number;
} numbers[] = {
#include <syscall_numbers.h>
	/* tracefs uses the name of the kernel's function, which for these is not the call's. */
	{ "newfstat", __NR_fstat }, { "newuname", __NR_uname }, { "sendfile64", __NR_sendfile },
	{ "umount", __NR_umount2 },
#ifdef __x86_64__
	{ "newstat", __NR_stat },   { "newlstat", __NR_lstat }, { "uretprobe", 335 },
	{ "uprobe", 336 },
#else
	{ "fadvise64_64", __NR_fadvise64 },
#endif
};

/* Calls that Debian 12's headers lack. Every architecture numbers them alike. */
#define FIRST_RECENT_CALL 451
static const char *const recent_calls[] = {
	"cachestat",	     "fchmodat2",	  "map_shadow_stack", "futex_wake",
	"futex_wait",	     "futex_requeue",	  "statmount",	      "listmount",
	"lsm_get_self_attr", "lsm_set_self_attr", "lsm_list_modules", "mseal",
	"setxattrat",	     "getxattrat",	  "listxattrat",      "removexattrat",
	"open_tree_attr",    "file_getattr",	  "file_setattr",     "listns",
	"rseq_slice_yield",
};

int syscall_number(const char *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (streq(call, numbers[i].name))
			return numbers[i].number;
	}
	for (size_t i = 0; i < ARRAY_SIZE(recent_calls); i++) {
		if (streq(call, recent_calls[i]))
			return FIRST_RECENT_CALL + (int)i;
	}
	return -1;
}

const char *syscall_name(int number)
{
	static const char *names[MAX_SYSCALLS];
	size_t recent = (size_t)number - FIRST_RECENT_CALL;

	if (number < 0 || number >= MAX_SYSCALLS)
		return NULL;
	for (size_t i = 0; !names[number] && i < ARRAY_SIZE(numbers); i++) {
		if (numbers[i].number == number)
			names[number] = numbers[i].name;
	}
	return recent < ARRAY_SIZE(recent_calls) ? recent_calls[recent] : names[number];
}

const char *syscall_traced_name(int number)
{
	for (size_t i = ARRAY_SIZE(numbers); i--;) {
		if (numbers[i].number == number)
			return numbers[i].name;
	}
	return syscall_name(number);
}

/* `words` has a bar before and after each word. */
static bool is_one_of(const char *word, const char *words)
{
	AUTO_FREE char *barred = xasprintf("|%s|", word);

	return strstr(words, barred);
}

void syscall_narrow_argument(struct field_layout *field, const char *type)
{
	type = after_prefix(type, "const ") ?: type;
	if (after_prefix(type, "cap_user_"))
		field->type = FIELD_HEX;
	if (field->type == FIELD_HEX || field->size != sizeof(u64))
		return;
	/* Some calls declare a descriptor unsigned, and are passed -1 all the same. */
	if (streq(field->name, "fd") ||
	    is_one_of(type, "|int|__s32|pid_t|clockid_t|timer_t|mqd_t|key_t|key_serial_t|rwf_t|")) {
		field->type = FIELD_SIGNED;
		field->size = sizeof(u32);
	} else if (after_prefix(type, "enum ") ||
		   is_one_of(type, "|unsigned int|unsigned|u32|__u32|uid_t|gid_t|qid_t|")) {
		field->size = sizeof(u32);
	} else if (streq(type, "umode_t")) {
		field->size = sizeof(u16);
	} else if (is_one_of(type, "|long|off_t|loff_t|")) {
		field->type = FIELD_SIGNED;
	}
}

/* Whether a pointer argument is a path or a name that the caller passes in. */
static bool syscall_is_string(const char *call, const char *argument)
{
	/* Elsewhere `name` is a buffer to fill, or text with no terminator. */
	if (streq(argument, "name"))
		return strstr(call, "xattr") || is_one_of(call, "|umount|acct|name_to_handle_at|");
	return is_one_of(
		argument,
		"|filename|pathname|path|oldname|newname|from_pathname|to_pathname|dev_name|dir_name|new_root|put_old|special|specialfile|u_name|uname|_fs_name|name_user|library|");
}

bool syscall_place_values(struct event *event, size_t most)
{
	const char *call = syscall_traced_name((int)event->syscall_number);
	u32 strings = 0;

	if (!event->fields.count || event->fields.count > 1 + most)
		return false;
	event->fields.items[0].storage = STORED_SYSCALL_NUMBER;
	for (size_t i = 1; i < event->fields.count; i++) {
		struct field_layout *field = &event->fields.items[i];

		field->offset = (i - 1) * sizeof(u64);
		if (field->type == FIELD_HEX && strings < MAX_STRINGS &&
		    syscall_is_string(call, field->name)) {
			field->storage = STORED_STRING;
			field->type = FIELD_TEXT;
			strings++;
		}
	}
	return true;
}

static bool adopt(struct event *event, const char *call, size_t most_values)
{
	int number = call ? syscall_number(call) : -1;

	if (number < 0)
		return false;
	event->syscall_number = number;
	return syscall_place_values(event, most_values);
}

static bool adopt_enter(struct event *event, const char *tracepoint)
{
	return adopt(event, after_prefix(tracepoint, "syscalls:sys_enter_"), CALL_ARGS);
}

static bool adopt_exit(struct event *event, const char *tracepoint)
{
	return adopt(event, after_prefix(tracepoint, "syscalls:sys_exit_"), 1);
}

static void describe_enter(const struct event *event, u32 index, const struct bpf_setup *setup)
{
	setup->enter_events[event->syscall_number] = index + 1;
	arguments_describe(event, index, setup);
}

static void describe_exit(const struct event *event, u32 index, const struct bpf_setup *setup)
{
	setup->exit_events[event->syscall_number] = index + 1;
}

const struct event_kind syscall_enter_kind = {
	.adopt = adopt_enter,
	.attachment = ATTACH_AS_HOOKS,
	.rate = RATE_THINNED,
	.programs = { "on_sys_enter" },
	.describe = describe_enter,
	.is_in_user_mode = true,
	.decode = arguments_decode,
};

const struct event_kind syscall_exit_kind = {
	.adopt = adopt_exit,
	.attachment = ATTACH_AS_HOOKS,
	.rate = RATE_THINNED,
	.programs = { "on_sys_exit" },
	.describe = describe_exit,
	.is_in_user_mode = true,
	.decode = fields_decode_record,
};
