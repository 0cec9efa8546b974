/*
 * The kernel takes about 0.1 s to remove each classic tracepoint, probe or fexit hook, one after
 * another. That wait falls to whoever closes it last, which need not be us.
 */
#pragma once

/* Starts a child that keeps our descriptors open until the returned one, if not -1, is closed. */
int keeper_start(void);
