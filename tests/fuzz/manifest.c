/* manifest.c - the fuzz target for a job's manifest.json. */
#include "fs/artifact/manifest.h"

#include "fs/base/text.h"
#include "tests/fuzz/targets.h"

static void check_warning(void *context, const char *path, const char *reason_code,
                          const char *reason)
{
	REQUIRE(path && *reason_code && text_is_utf8(reason));
}

static bool is_clean_relative_path(const char *path)
{
	AUTO_BUFFER struct buffer framed = { 0 };
	REQUIRE(buffer_printf(&framed, "/%s/", path));
	return !strstr(framed.data, "//") && !strstr(framed.data, "/./") &&
	       !strstr(framed.data, "/../");
}

void fuzz_manifest(const char *data, size_t size)
{
	struct manifest *manifest = NULL;
	struct error err;
	int rc = manifest_parse(data, size, "/home/user", check_warning, NULL, &manifest, &err);
	REQUIRE(rc == 0 || rc == -EINVAL);
	for (size_t i = 0; i < manifest_count(manifest); i++) {
		const struct manifest_entry *entry = manifest_at(manifest, i);
		REQUIRE(is_clean_relative_path(entry->path));
		REQUIRE(manifest_find(manifest, entry->path) == entry);
		for (const char *const *source = entry->source_files; *source; source++)
			REQUIRE(**source == '/' &&
			        (!(*source)[1] || is_clean_relative_path(*source + 1)));
	}
	manifest_free(manifest);
}
