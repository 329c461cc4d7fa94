/* headers.h - the headers of a download that have a grammar: ranges, entity tags and file names. */
#pragma once

#include "tools/jobfsd/http/call.h"

struct byte_range {
	uint64_t start, end; /* the end is left out */
};

/* Narrows the whole to what the call's Range asks for, with its headers. Gives the status. */
MUST_CHECK int call_choose_part(struct call *call, struct byte_range *part, struct error *err);

/* Whether an If-Match or If-None-Match is "*" or lists the tag, which is "" if there is none. */
bool tags_include(const char *header, const char *tag, bool takes_weak);

/* Sets Content-Disposition. The name may be any bytes. */
void call_set_filename(struct call *call, bool is_inline, const char *name);
