/* entry.h - a file as the protocol describes it. */
#pragma once

#include "runner/job/spot.h"
#include "tools/jobfsd/e2b/guest.h"

/* NULL for no memory. Bytes that aren't UTF-8 become U+FFFD. */
json_t *entry_describe(const struct guest *guest, const struct file_facts *file);
