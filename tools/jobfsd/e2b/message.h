/* message.h - readers for the fields of E2B's requests, beside those of fields.h. */
#pragma once

#include "tools/jobfsd/http/jobs/fields.h"

field_reader field_ignored;  /* no place */
field_reader field_optional; /* as field_text, but "" is absent, as it is to protobuf */
field_reader field_whole;    /* uint32_t, from a number or its digits */

/* -ENOTSUP unless it is null. Newer SDKs send new fields, and in one that we don't know, false or
 * an empty list may be the value that forbids something. */
field_reader field_unknown;

/* -ENOTSUP unless it is false or empty. For a field in which those are known to ask for nothing. */
field_reader field_unoffered;

#define MESSAGE_END                                                                                \
	{                                                                                          \
		.read = field_unknown                                                              \
	}
