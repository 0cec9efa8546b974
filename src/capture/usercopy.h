/*
 * From Linux 5.19 until a fix in 6.1.36 and 6.3.10, CONFIG_HARDENED_USERCOPY makes BPF's reads of
 * user memory take vmap_area_lock. One that interrupts the lock's holder hangs the machine.
 */
#pragma once

#include "event/event.h"

#define USERCOPY_FIX "upgrade the kernel, or boot with hardened_usercopy=off"

/* Takes the text of /proc/version, and of Ubuntu's /proc/version_signature or NULL. */
bool usercopy_version_can_hang(const char *version, const char *signature);

bool usercopy_can_hang(void);

/* Refuses a run whose stacks would be copied from where the kernel may hold that lock. */
int usercopy_check(const struct event_list *list);
