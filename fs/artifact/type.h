/* type.h - an artifact's kind and MIME type, from the extension of its name in any letter case. */
#pragma once

struct artifact_type {
	const char *kind, *mime_type;
};

struct artifact_type artifact_type_of(const char *name);
