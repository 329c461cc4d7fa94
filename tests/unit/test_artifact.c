/* Sniffing, classification and manifests. */
#include "fs/artifact/classify.h"
#include "fs/artifact/manifest.h"
#include "fs/artifact/sniffer.h"
#include "fs/base/buffer.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1
#define PNG "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x02\0\0\0"
#define BOM "\xef\xbb\xbf"
#define SVG "<svg xmlns='http://www.w3.org/2000/svg'/>"

static void test_bytes_give_the_type(void **state)
{
	static const struct {
		const char *bytes;
		size_t size;
		const char *type;
	} cases[] = {
		{ BYTES(""), "text/plain" },
		{ BYTES("x"), "text/plain" },
		{ BYTES("\0"), MIME_UNKNOWN },
		{ BYTES("GIF89a is a format\n"), "text/plain" },
		{ BYTES("\xff\xfeh\0i\0\n\0"), "text/plain" },
		{ BYTES("{\"a\": [1]}\n"), "application/json" },
		{ BYTES("#!/bin/sh\necho\n"), "text/x-shellscript" },
		{ BYTES(BOM "\n<!DOCTYPE html><p>"), "text/html" },
		{ BYTES("%PDF-1.4\n1 0 obj\n"), "application/pdf" },
		{ BYTES(PNG), "image/png" },
		{ BYTES("\x89PNG\r\n\x1a\n<script>"), MIME_UNKNOWN },
		{ BYTES(SVG), "image/svg+xml" },
		{ BYTES(BOM "<?xml version='1.0'?>\r\n<!-- a > b -->\r\n" SVG), "image/svg+xml" },
		{ BYTES("<!DOCTYPE svg [\n<!ENTITY a 'b'>\n]>\n" SVG), "image/svg+xml" },
		{ BYTES("<?xml version=\"1.0\"?>\n<book>" SVG "</book>"), "text/xml" },
	};
	struct sniffer *sniffer = sniffer_new();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		struct mime_type type;
		assert_succeeded(
			sniffer_examine(sniffer, cases[i].bytes, cases[i].size, &type, &err), &err);
		assert_string_equal(type.text, cases[i].type);
	}
	sniffer_free(sniffer);
}

static const char *describe(const struct classify_input *input, struct buffer *text)
{
	struct classification classification;
	classify_file(input, &classification);
	buffer_free(text);
	buffer_printf(text, "%s %s%s", classification.kind, classification.mime_type,
	              classification.is_raster ? " raster" : "");
	if (classification.reason_code)
		buffer_printf(text, " %s", classification.reason_code);
	assert_int_equal(classification.reason_code != NULL, classification.reason[0] != '\0');
	return buffer_text(text);
}

static void test_classification(void **state)
{
	static const char *const allowed[] = { ".png", ".tar.gz", NULL };
	static const struct {
		struct classify_input input;
		const char *classification;
	} cases[] = {
		{ { "a.PNG", "image/png" }, "image image/png raster" },
		{ { "a.png", "image/jpeg" }, "image image/jpeg raster" },
		{ { "a.csv", "image/png" }, "image image/png raster" },
		{ { "a.tif", "image/tiff" }, "image image/tiff" },
		{ { "a.svg", "image/svg+xml" }, "image image/svg+xml" },
		{ { "a.png", NULL }, "image image/png" },
		{ { "a.png", "image/svg+xml" }, "image image/svg+xml type_mismatch" },
		{ { "a.png", "text/html" }, "document text/html type_mismatch" },
		{ { "a.svg", "text/plain" }, "text text/plain type_mismatch" },
		{ { "a.pdf", "image/png" }, "image image/png type_mismatch" },
		{ { "a.pdf", "text/plain", .incomplete = true }, "text text/plain" },
		{ { "a.csv", "text/plain" }, "table text/csv" },
		{ { "a.csv", "text/html" }, "document text/html" },
		{ { "a.csv", MIME_UNKNOWN }, "other " MIME_UNKNOWN },
		{ { "a.md", "text/html" }, "document text/markdown" },
		{ { "a.ipynb", "application/json" }, "notebook application/x-ipynb+json" },
		{ { "a.zip", "text/plain" }, "text text/plain" },
		{ { "a.parquet", MIME_UNKNOWN }, "dataset " MIME_UNKNOWN },
		{ { "a", "application/zip" }, "archive application/zip" },
		{ { "a.csv", "text/plain", "dataset" }, "dataset text/csv" },
		{ { "a.csv", "text/plain", "image" }, "table text/csv" },
		{ { "a.Tar.GZ", "application/gzip", NULL, allowed }, "archive application/gzip" },
		{ { "a.gz", NULL, NULL, allowed },
		  "archive application/gzip extension_not_allowed" },
		{ { "png", "image/png", NULL, allowed }, "image image/png extension_not_allowed" },
	};
	AUTO_BUFFER struct buffer text = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(describe(&cases[i].input, &text), cases[i].classification);
}

static void note(void *warnings, const char *path, const char *reason_code, const char *reason)
{
	buffer_printf(warnings, "%s %s\n", path, reason_code);
}

static struct manifest *parse(const char *text, struct buffer *warnings)
{
	struct error err;
	struct manifest *manifest = NULL;
	assert_succeeded(manifest_parse(text, strlen(text), NULL, note, warnings, &manifest, &err),
	                 &err);
	return manifest;
}

static void test_a_manifest_as_people_save_it(void **state)
{
	AUTO_BUFFER struct buffer warnings = { 0 };
	struct manifest *manifest =
		parse(BOM "\r\n{\"Version\": \"1\", \"ARTIFACTS\": [\r\n"
	                  "{\"Path\": \"/artifacts//x/../a.png\", \"Kind\": \"Image\", "
	                  "\"title\": \"T\", \"caption\": null, \"inline\": \"True\",\r\n"
	                  "\"source_files\": [\"/inputs/./d.csv\", \"e.csv\"]},\r\n"
	                  "{\"path\": \"./b/c\", \"source_files\": \"f\"}]}\r\n\r\n",
	              &warnings);
	assert_string_equal(buffer_text(&warnings), "");
	const struct manifest_entry *entry = manifest_find(manifest, "a.png");
	assert_ptr_equal(entry, manifest_at(manifest, 0));
	assert_string_equal(entry->kind, "image");
	assert_string_equal(entry->title, "T");
	assert_null(entry->caption);
	assert_true(entry->wants_inline);
	assert_string_equal(entry->source_files[0], "/inputs/d.csv");
	assert_string_equal(entry->source_files[1], "/artifacts/e.csv");
	assert_null(entry->source_files[2]);
	assert_string_equal(entry->source_names[1], "e.csv");
	assert_string_equal(manifest_find(manifest, "b/c")->source_files[0], "/artifacts/f");
	assert_null(manifest_find(manifest, "c"));
	manifest_free(manifest);
}

static void test_a_wrong_entry_or_field_costs_only_itself(void **state)
{
	AUTO_BUFFER struct buffer warnings = { 0 };
	struct manifest *manifest =
		parse("{\"artifacts\": [7, {\"path\": \"../etc/passwd\"}, "
	              "{\"path\": \"/artifacts2/a\"}, {\"path\": \"a\", \"title\": \"old\"},"
	              "{\"path\": \"a\", \"title\": \"new\", \"kind\": \"chart\", \"titel\": 1}]}",
	              &warnings);
	assert_string_equal(buffer_text(&warnings), "manifest.json manifest_entry_invalid\n"
	                                            "../etc/passwd manifest_path_outside\n"
	                                            "/artifacts2/a manifest_path_outside\n"
	                                            "a manifest_field_invalid\n"
	                                            "a manifest_field_invalid\n"
	                                            "a manifest_entry_repeated\n");
	assert_int_equal(manifest_count(manifest), 1);
	assert_string_equal(manifest_find(manifest, "a")->title, "new");
	manifest_free(manifest);
}

static const char *zeros(struct buffer *text, size_t count)
{
	buffer_free(text);
	buffer_printf(text, "{\"artifacts\": [0");
	for (size_t i = 1; i < count; i++)
		buffer_printf(text, ",0");
	buffer_printf(text, "]}");
	return buffer_text(text);
}

static void refuse(const char *text, size_t size, const char *words)
{
	struct error err;
	struct manifest *manifest;
	assert_refused(manifest_parse(text, size, NULL, note, NULL, &manifest, &err), &err, words);
}

static void test_warnings_and_entries_are_limited(void **state)
{
	AUTO_BUFFER struct buffer text = { 0 };
	AUTO_BUFFER struct buffer warnings = { 0 };
	manifest_free(parse(zeros(&text, 20000), &warnings));
	assert_int_equal(warnings.size, 101 * strlen("manifest.json manifest_entry_invalid\n"));
	assert_contains(buffer_text(&warnings), "manifest_more_warnings");
	zeros(&text, 20001);
	refuse(text.data, text.size, "more than 20000 entries");
	zeros(&text, 2 * MIB);
	refuse(text.data, text.size, "larger than 4 MiB");
}

static void test_a_broken_manifest_names_the_cause(void **state)
{
	refuse(BYTES(""), "is empty");
	refuse(BYTES("{\n\"artifacts\": [,]}"), "not JSON: line 2");
	refuse(BYTES("\xff\xfe{\0}\0"), "UTF-16");
	refuse(BYTES("{\"artifacts\": [\"\xe9\"]}"), "not UTF-8");
	refuse(BYTES("[]"), "a list of \"artifacts\"");
	refuse(BYTES("{\"version\": 2, \"artifacts\": []}"), "must be 1");
	static char deep[100000];
	memset(deep, '[', sizeof(deep));
	refuse(deep, sizeof(deep), "depth");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_bytes_give_the_type),
		cmocka_unit_test(test_classification),
		cmocka_unit_test(test_a_manifest_as_people_save_it),
		cmocka_unit_test(test_a_wrong_entry_or_field_costs_only_itself),
		cmocka_unit_test(test_warnings_and_entries_are_limited),
		cmocka_unit_test(test_a_broken_manifest_names_the_cause),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
