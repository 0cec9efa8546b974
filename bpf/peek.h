/*
 * For memory samples on the timer. In `mov 8(%rbx),%rax; mov (%rax),%rax` the second address is in
 * no register any more, but it is still in memory. So read again what the last few loads read.
 *
 * x86 code cannot be decoded backwards, so this only guesses where the loads are. A wrong guess is
 * harmless: the loader decodes properly, and uses a value only if it was read from the right place.
 */
#pragma once

#include "arch.h"

#ifdef __TARGET_ARCH_x86

#define PEEK_CODE_BYTES 32
#define LOWEST_USER_ADDRESS 4096
#define LOWEST_OBJECT_ADDRESS (2 << 20)
#define USER_ADDRESS_LIMIT (1ULL << 47)

/* perf_event programs never nest, so one of these for each CPU is enough. */
struct peeker {
	__u64 registers[16];
	__u64 code_start;
	__u8 code[2 * PEEK_CODE_BYTES];
	__u64 count;
	struct peek peeks[MAX_PEEKS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct peeker);
} peekers SEC(".maps");

static __always_inline __u64 *register_at(struct peeker *peeker, __u64 number)
{
	barrier_var(number);
	return &peeker->registers[number % 16];
}

/* `modrm` points at an instruction's ModRM byte, which is at `address`. */
static __always_inline __u64 operand_address(struct peeker *peeker, const __u8 *modrm,
					     __u64 address, __u8 rex)
{
	__u32 mode = modrm[0] >> 6, base = modrm[0] & 7;
	const __u8 *displacement = modrm + 1;
	__u64 sum = 0;

	if (mode == 0 && base == 5)
		return address + 5 + *(const __s32 *)displacement;
	if (base == 4) {
		__u32 index = (modrm[1] >> 3 & 7) | (rex & 2) << 2;

		sum = index == 4 ? 0 : *register_at(peeker, index) << (modrm[1] >> 6);
		base = modrm[1] & 7;
		displacement++;
	}
	if (mode == 0 && base == 5)
		return sum + *(const __s32 *)displacement;
	sum += *register_at(peeker, base | (rex & 1) << 3);
	return sum + (mode == 1 ? *(const __s8 *)displacement :
		      mode == 2 ? *(const __s32 *)displacement :
				  0);
}

/* Takes the byte at `offset` for an opcode. Global, so that the verifier checks it once. */
__noinline int peek_at_opcode(__u32 offset)
{
	struct peeker *peeker = bpf_map_lookup_elem(&peekers, &(__u32){ 0 });

	/* Older verifiers check a global function even if nothing calls it. */
	if (!peeker || settings.sample_payload_size != sizeof(struct sample_payload))
		return 0;

	const __u8 *before = &peeker->code[offset % PEEK_CODE_BYTES];
	__u8 prefix = before[1], opcode = before[2], modrm = before[3];
	/* mov, movslq and add; or movzb and movzw, whose opcodes have two bytes */
	__u64 mask = opcode == 0xb6 ? 0xff : 0xffff, value;

	if (prefix == 0x0f && (opcode == 0xb6 || opcode == 0xb7))
		prefix = before[0];
	else if (opcode == 0x8b || opcode == 0x63 || opcode == 0x03)
		mask = (prefix & 0xf8) == 0x48 && opcode != 0x63 ? ~0ULL : 0xffffffff;
	else
		return 0;

	__u8 rex = (prefix & 0xf0) == 0x40 ? prefix : 0;
	__u64 address = modrm >> 6 == 3 ? 0 :
					  operand_address(peeker, before + 3,
							  peeker->code_start + offset + 3, rex);

	if (address < LOWEST_USER_ADDRESS ||
	    bpf_probe_read_user(&value, sizeof(value), (void *)address))
		return 0;
	peeker->peeks[peeker->count++ % MAX_PEEKS] = (struct peek){ address, value };

	__u64 *loaded = register_at(peeker, (modrm >> 3 & 7) | (rex & 4) << 1);

	*loaded = ((opcode == 0x03 ? *loaded : 0) + value) & mask;
	return 0;
}

static __always_inline void peek_at_recent_loads(struct sample_payload *payload)
{
	struct peeker *peeker = bpf_map_lookup_elem(&peekers, &(__u32){ 0 });
	const int words[] = ENCODED_REGISTER_WORDS;

	if (!peeker)
		return;
#pragma unroll
	for (int i = 0; i < 16; i++)
		peeker->registers[i] = payload->registers[words[i]];
	peeker->code_start = payload->registers[WORD_IP] - PEEK_CODE_BYTES;
	__builtin_memset(peeker->peeks, 0, sizeof(peeker->peeks));
	bpf_probe_read_user(peeker->code, PEEK_CODE_BYTES, (void *)peeker->code_start);
	/* The last instruction's own load is not needed, and takes at least two bytes. */
	for (__u32 offset = 0; offset < PEEK_CODE_BYTES - 5; offset++)
		peek_at_opcode(offset);
	__builtin_memcpy(payload->peeks, peeker->peeks, sizeof(payload->peeks));
}

/*
 * Reading where nothing is mapped costs a fault, so what is plainly no object is passed over.
 * Global, so that the verifier checks it once.
 */
__noinline int follow_pointer(__u64 *word)
{
	if (!word || !settings.types)
		return 0;

	__u64 address = *word;

	*word = 0;
	if (address >= LOWEST_OBJECT_ADDRESS && address < USER_ADDRESS_LIMIT &&
	    address % sizeof(*word) == 0)
		bpf_probe_read_user(word, sizeof(*word), (void *)address);
	return 0;
}

/* An object's vtable pointer must be read now: by the time the loader looks, it may be freed. */
static __always_inline void peek_at_objects(struct sample_payload *payload)
{
	const int words[] = ENCODED_REGISTER_WORDS;

#pragma unroll
	for (int i = 0; i < FIRST_WORDS; i++) {
		__u64 word = i < GENERAL_REGISTERS ? payload->registers[words[i]] :
						     payload->peeks[i - GENERAL_REGISTERS].value;

		follow_pointer(&word);
		payload->first_words[i] = word;
	}
}

#else

static __always_inline void peek_at_objects(struct sample_payload *payload)
{
}

static __always_inline void peek_at_recent_loads(struct sample_payload *payload)
{
}

#endif
