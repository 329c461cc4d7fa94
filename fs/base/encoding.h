/* encoding.h - base64 and percent-encoding. Each function appends to `out`. */
#pragma once

#include "fs/base/buffer.h"

void base64_encode(struct buffer *out, const char *bytes, size_t size);

/* Returns false if `text` isn't base64. Padding may be left out. */
bool base64_decode(struct buffer *out, const char *text);

/* Escapes every byte but those that RFC 3986 calls unreserved. */
void percent_encode(struct buffer *out, const char *text);

/* A '%' that starts no escape stands for itself. */
void percent_decode(struct buffer *out, const char *text, size_t size);
