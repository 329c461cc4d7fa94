#include "fs/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (buffer->failed)
		return false;
	if (extra < buffer->capacity - buffer->size)
		return true;
	size_t capacity = MAX(buffer->size + extra + 1, MAX(buffer->capacity * 2, 64));
	char *data = extra < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;
	if (!data) {
		buffer->failed = true;
		return false;
	}
	data[buffer->size] = '\0';
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

bool buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
	if (!buffer_reserve(buffer, size))
		return false;
	if (size > 0)
		memcpy(buffer->data + buffer->size, bytes, size);
	buffer->size += size;
	buffer->data[buffer->size] = '\0';
	return true;
}

bool buffer_printf(struct buffer *buffer, const char *format, ...)
{
	char *text = NULL;
	va_list args;
	va_start(args, format);
	int size = vasprintf(&text, format, args);
	va_end(args);
	if (size < 0) {
		buffer->failed = true;
		return false;
	}
	buffer_append(buffer, text, (size_t)size);
	free(text);
	return !buffer->failed;
}

bool buffer_splice(struct buffer *buffer, size_t offset, size_t removed, const void *bytes,
                   size_t size)
{
	if (size > removed && !buffer_reserve(buffer, size - removed))
		return false;
	if (size == 0 && removed == 0)
		return true;
	char *at = buffer->data + offset;
	memmove(at + size, at + removed, buffer->size - offset - removed);
	if (size > 0)
		memcpy(at, bytes, size);
	buffer->size = buffer->size - removed + size;
	buffer->data[buffer->size] = '\0';
	return true;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
	buffer_splice(buffer, 0, size, NULL, 0);
}

void buffer_shrink(struct buffer *buffer)
{
	char *data = buffer->data ? realloc(buffer->data, buffer->size + 1) : NULL;
	if (data) {
		data[buffer->size] = '\0';
		buffer->data = data;
		buffer->capacity = buffer->size + 1;
	}
}

const char *buffer_text(const struct buffer *buffer)
{
	return buffer->data ? buffer->data : "";
}

bool buffer_add_string(struct buffer *buffer, const char *text)
{
	return buffer_append(buffer, text, strlen(text) + 1);
}

const char *buffer_next_string(const struct buffer *buffer, const char *after)
{
	size_t at = after ? (size_t)(after - buffer->data) + strlen(after) + 1 : 0;
	return at < buffer->size ? buffer->data + at : NULL;
}

char *buffer_take(struct buffer *buffer)
{
	char *text = NULL;
	if (buffer_reserve(buffer, 0)) {
		text = buffer->data;
		buffer->data = NULL;
	}
	buffer_free(buffer);
	return text;
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}
