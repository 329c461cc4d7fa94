/* diagnose.h - turns the kernel's bare refusal of a namespace into its cause and fix.
 *
 * Each function describes the failure with errno `code` and returns -code. They read the host's
 * /proc, so they are of use only before pivot_root.
 */
#pragma once

#include "fs/base/error.h"

/* Creating the namespaces failed. */
int diagnose_clone(int code, struct error *err);

/* They were created, but `action`, which needs a capability inside them, failed. */
int diagnose_setup(int code, const char *action, struct error *err);

/* Mounting a new /proc failed. */
int diagnose_proc(int code, struct error *err);

/* Root failed to make a mount of its own. */
int diagnose_root(int code, struct error *err);

/* overlay_create() failed for a directory on a file system of that type. */
int diagnose_overlay(int code, const char *type, struct error *err);
