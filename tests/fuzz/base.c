/* base.c - fuzz targets for fs/base: JSON, units and the wire. */
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/json_scan.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "tests/fuzz/targets.h"

/* NOLINTNEXTLINE(misc-no-recursion): jansson limits the depth */
static int64_t depth_of(json_t *value)
{
	int64_t deepest = 0;
	for (size_t i = 0; i < json_array_size(value); i++) {
		int64_t depth = depth_of(json_array_get(value, i));
		deepest = MAX(deepest, depth);
	}
	for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
		int64_t depth = depth_of(json_object_iter_value(at));
		deepest = MAX(deepest, depth);
	}
	return deepest + (json_is_array(value) || json_is_object(value));
}

static size_t count_newlines(const char *data, size_t size)
{
	size_t count = 0;
	for (size_t i = 0; i < size; i++)
		count += data[i] == '\n';
	return count;
}

/* A repair keeps the lines, and leaves valid JSON as it is. A scan finds the true depth. */
void fuzz_json(const char *data, size_t size)
{
	AUTO_BUFFER struct buffer repaired = { 0 };
	size_t damaged_line = json_repair(data, size, &repaired);
	REQUIRE(count_newlines(repaired.data, repaired.size) == count_newlines(data, size));
	REQUIRE(damaged_line <= count_newlines(data, size) + 1);

	struct json_scan scan = { 0 };
	for (size_t i = 0; i < size; i++)
		json_scan_step(&scan, data[i]);
	AUTO_JSON json_t *value =
		json_loadb(data, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
	if (!value || memchr(data, '\0', size)) /* jansson skips a NUL after a number or a word */
		return;
	REQUIRE(scan.depth == 0 && !scan.is_quoted && scan.deepest == depth_of(value));
	REQUIRE(damaged_line == 0 && fuzz_equal(&repaired, data, size));
}

void fuzz_units(const char *data, size_t size)
{
	AUTO_FREE char *text = fuzz_string(data, size);
	struct error err;
	uint64_t number, again;
	if (count_parse(text, &number, &err) == 0)
		REQUIRE(number <= INT64_MAX && number == strtoull(text, NULL, 10));
	if (size_parse(text, &number, &err) == 0)
		REQUIRE(number <= INT64_MAX && size_format(number).text[0]);
	if (cpus_parse(text, &number, &err) == 0)
		REQUIRE(cpus_parse(cpus_format(number).text, &again, &err) == 0 && again == number);

	int64_t duration, explicit;
	bool is_duration = duration_parse(text, &duration, &err) == 0;
	if (is_duration)
		REQUIRE(duration >= 0 && duration_format(duration).text[0]);
	if (duration_parse_explicit(text, &explicit, &err) == 0)
		REQUIRE(is_duration && explicit == duration);
}

static void decode_members(json_t *message)
{
	for (void *at = json_object_iter(message); at; at = json_object_iter_next(message, at)) {
		json_t *member = json_object_iter_value(at);
		struct error err;
		REQUIRE(wire_to_error(member, &err) < 0);
		free(wire_to_bytes(member));
		wire_vector_free(wire_to_vector(member));
	}
}

/* A peer may send anything, and any string survives the encoding. */
void fuzz_wire(const char *data, size_t size)
{
	AUTO_CLOSE int socket = fuzz_socket(data, size);
	struct wire wire = { .fd = socket };
	struct error err;
	json_t *message;
	while (wire_receive(&wire, NEVER, &message, NULL, &err) == 0) {
		REQUIRE(json_is_object(message));
		decode_members(message);
		json_decref(message);
	}
	wire_free(&wire);

	AUTO_FREE char *text = fuzz_string(data, size);
	AUTO_JSON json_t *encoded = wire_from_bytes(text);
	AUTO_FREE char *decoded = wire_to_bytes(encoded);
	REQUIRE(decoded && strcmp(decoded, text) == 0);
}
