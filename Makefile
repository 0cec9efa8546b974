# `make` builds build/tgprof and installs nothing. V=1 shows the commands.
VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(shell command -v bpftool || echo /usr/sbin/bpftool)
CFLAGS ?= -O2 -g -flto=auto -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
PYTEST ?= /usr/bin/python3 -m pytest

ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
OTHER_ARCH := $(filter-out $(ARCH),x86_64 aarch64)
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes -Wno-missing-field-initializers
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DTGPROF_VERSION='"$(VERSION)"' \
	-Isrc -iquote . -isystem $(BUILD)/generated $(WARNINGS)
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter -Ivmlinux \
	-Wno-sign-compare -Wno-missing-field-initializers -D__TARGET_ARCH_$(if $(filter x86_64,$(ARCH)),x86,arm64) \
	-idirafter /usr/include/$(shell gcc -print-multiarch)
LIBS := -lbpf -ldw -lelf -lz -llzma -liberty -lpfm -ltraceevent -lpthread -lm \
	$(if $(filter x86_64,$(ARCH)),-lZydis)

SOURCES := $(filter-out %_$(OTHER_ARCH).c,$(wildcard src/*/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
LIBRARY_OBJECTS := $(filter-out $(BUILD)/src/cli/%,$(OBJECTS))
GENERATED := $(BUILD)/generated/tgprof.skel.h $(BUILD)/generated/syscall_numbers.h

ifeq ($(V),1)
step =
else
step = @printf '  %-8s %s\n' $(1) $@;
endif

.PHONY: all clean
.DELETE_ON_ERROR:

all: $(BUILD)/tgprof

$(BUILD)/tgprof: $(OBJECTS)
	$(call step,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(call step,CC) $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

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

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
