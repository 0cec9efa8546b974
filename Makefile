# `make` builds build/tgprof and installs nothing. V=1 shows the commands.
VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
ZSH_COMPLETIONS ?= $(PREFIX)/share/zsh/site-functions
CLANG ?= clang
# Ubuntu's bpftool on the PATH is a wrapper that wants a package for the running kernel.
BPFTOOL ?= $(lastword bpftool $(wildcard /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool))
# On x86, gcc would clear each sample with `rep stos`, which takes as long as naming it.
NO_REP_STOS := $(shell $(CC) -mstringop-strategy=libcall -fsyntax-only -xc /dev/null 2> /dev/null \
	&& echo -mstringop-strategy=libcall)
CFLAGS ?= -O2 -g -flto=auto -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong $(NO_REP_STOS)
LDFLAGS ?= -Wl,-z,relro,-z,now
# The distribution's own, which has the packages that tools/setup.sh installs.
PYTHON ?= /usr/bin/python3

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
OTHER_ARCH := $(filter-out $(ARCH),x86_64 aarch64)
# Warnings fail CI, but a newer compiler's new ones must not fail a user's build.
WARNINGS := -Wall -Wextra $(if $(CI),-Werror) -Wno-missing-field-initializers
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -Isrc -iquote . -isystem $(BUILD)/generated $(WARNINGS) \
	-Wshadow -Wmissing-prototypes
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -Ivmlinux $(WARNINGS) -Wno-unused-parameter \
	-Wno-sign-compare -D__TARGET_ARCH_$(if $(filter x86_64,$(ARCH)),x86,arm64) \
	-idirafter /usr/include/$(shell gcc -print-multiarch)
LIBS := -lbpf -ldw -lelf -lz -lzstd -llzma -liberty -lpfm -ltraceevent -lncursesw -ltinfo \
	-lpthread -lm $(if $(filter x86_64,$(ARCH)),-lZydis)

SOURCES := $(filter-out %_$(OTHER_ARCH).c,$(wildcard src/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
LIBRARY_OBJECTS := $(filter-out $(BUILD)/src/cli/%,$(OBJECTS))
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_TARGETS ?= $(basename $(notdir $(filter-out %_$(OTHER_ARCH).c,$(wildcard tests/fuzz/*.c))))
FUZZ_SECONDS ?= 600
UNIT_SOURCES := $(wildcard tests/unit/*.c)
GENERATED := $(BUILD)/generated/tgprof.skel.h $(BUILD)/generated/syscall_numbers.h \
	$(BUILD)/generated/version.h

ifeq ($(V),1)
step =
else
step = @printf '  %-8s %s\n' $(1) $@;
endif

.PHONY: all bench clean deb demo dist fuzz install lint soak test test-sanitized test-vm
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/tgprof

$(BUILD)/tgprof: $(OBJECTS)
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(call step,CC) $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

# The assembler embeds these, so the compiler's list of dependencies lacks them.
$(BUILD)/src/format/assets.o: $(wildcard src/format/assets/*)
$(BUILD)/src/format/assets.o: override CFLAGS += -fno-lto

$(BUILD)/generated/tgprof.bpf.o: bpf/tgprof.bpf.c $(wildcard bpf/*.h vmlinux/*.h)
	@mkdir -p $(@D)
	$(call step,BPF) $(CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. -c -o $@.full $<
	@$(BPFTOOL) gen object $@ $@.full

$(BUILD)/generated/tgprof.skel.h: $(BUILD)/generated/tgprof.bpf.o
	$(call step,SKELETON) $(BPFTOOL) gen skeleton $< name tgprof_bpf > $@

$(BUILD)/generated/syscall_numbers.h:
	@mkdir -p $(@D)
	$(call step,GENERATE) $(CC) -E -dM -include asm/unistd.h - < /dev/null | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) .*/{ "\1", __NR_\1 },/p' > $@

$(BUILD)/generated/version.h: Makefile
	@mkdir -p $(@D)
	$(call step,GENERATE) echo '#define TGPROF_VERSION "$(VERSION)"' > $@

$(BUILD)/unit-tests: $(UNIT_SOURCES:%.c=$(BUILD)/%.o) $(LIBRARY_OBJECTS)
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(BUILD)/demo: tools/demo.c
	$(call step,CC) $(CC) $(SOURCE_FLAGS) -O2 -g -pthread -o $@ $<

demo: $(BUILD)/tgprof $(BUILD)/demo

test: $(BUILD)/tgprof $(BUILD)/unit-tests
	$(BUILD)/unit-tests
	BUILD=$(BUILD) $(PYTHON) -m pytest -q tests --ignore=tests/guest $(TESTS)

test-vm: $(BUILD)/tgprof
	BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/guest $(TESTS)

# perf and bpftrace need tracefs, so it is mounted where only they see it.
bench: $(BUILD)/tgprof
	BUILD=$(BUILD) unshare --mount sh -c 'mount -t tracefs none /sys/kernel/tracing 2> /dev/null; \
		exec $(PYTHON) tools/bench.py $(ROWS)'

lint: $(GENERATED)
	SOURCE_FLAGS="$(SOURCE_FLAGS) -Werror" BPF_FLAGS="$(BPF_FLAGS) -Werror" tools/lint.sh

# The tests of packaging are left out, as they would package this build.
test-sanitized:
	$(MAKE) test BUILD=$(BUILD)/sanitized CFLAGS="$(SANITIZE)" \
		TESTS="--ignore=tests/test_install.py $(TESTS)"

$(BUILD)/fuzz-%: $(BUILD)/tests/fuzz/%.o $(LIBRARY_OBJECTS)
	$(call step,LINK) $(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS)

run-fuzz-%: $(BUILD)/fuzz-%
	tools/fuzz.sh $< $(FUZZ_SECONDS)

fuzz:
	$(MAKE) $(FUZZ_TARGETS:%=run-fuzz-%) BUILD=$(BUILD)/fuzz CC=$(CLANG) \
		CFLAGS="$(SANITIZE) -fsanitize=fuzzer-no-link"

soak: $(BUILD)/tgprof
	BUILD=$(BUILD) $(PYTHON) tools/soak.py $(MINUTES)

install: $(BUILD)/tgprof
	install -D $< $(DESTDIR)$(PREFIX)/bin/tgprof
	install -Dm644 docs/tgprof.1 $(DESTDIR)$(PREFIX)/share/man/man1/tgprof.1
	install -Dm644 tools/completions/tgprof.bash \
		$(DESTDIR)$(PREFIX)/share/bash-completion/completions/tgprof
	install -Dm644 tools/completions/tgprof.zsh $(DESTDIR)$(ZSH_COMPLETIONS)/_tgprof
	install -Dm644 -t $(DESTDIR)$(PREFIX)/share/doc/tgprof LICENSE docs/*.md docs/*.json

deb dist: $(BUILD)/tgprof
	tools/package.sh $@ $(BUILD) $(VERSION)

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/*/*/*.d)
