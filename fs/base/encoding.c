#include "fs/base/encoding.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>

void base64_encode(struct buffer *out, const char *bytes, size_t size)
{
	if (buffer_reserve(out, (size + 2) / 3 * 4))
		out->size += (size_t)EVP_EncodeBlock((unsigned char *)out->data + out->size,
		                                     (const unsigned char *)bytes, (int)size);
}

bool base64_decode(struct buffer *out, const char *text)
{
	size_t digits = strcspn(text, "=");
	if (text[digits + strspn(text + digits, "=")] || digits % 4 == 1)
		return false;
	for (size_t at = 0; at < digits; at += 4) {
		unsigned char group[4] = { 'A', 'A', 'A', 'A' }, bytes[3];
		size_t count = MIN(digits - at, sizeof(group));
		memcpy(group, text + at, count);
		if (EVP_DecodeBlock(bytes, group, sizeof(group)) != sizeof(bytes))
			return false;
		buffer_append(out, bytes, count - 1);
	}
	return true;
}

void percent_encode(struct buffer *out, const char *text)
{
	for (; *text; text++)
		if (isalnum((unsigned char)*text) || strchr("-._~", *text))
			buffer_append(out, text, 1);
		else
			buffer_printf(out, "%%%02X", (unsigned char)*text);
}

void percent_decode(struct buffer *out, const char *text, size_t size)
{
	for (size_t at = 0; at < size; at++) {
		unsigned char byte = (unsigned char)text[at];
		if (byte == '%' && size - at > 2) {
			int high = OPENSSL_hexchar2int((unsigned char)text[at + 1]);
			int low = OPENSSL_hexchar2int((unsigned char)text[at + 2]);
			if (high >= 0 && low >= 0) {
				byte = (unsigned char)(high << 4 | low);
				at += 2;
			}
		}
		buffer_append(out, &byte, 1);
	}
}
