/* main.c - docgen, which the build runs to document the tables of runner/spec.
 *
 *     docgen man FILE       prints an scdoc page, with entries in the place of each marker line
 *     docgen openapi FILE   prints an OpenAPI document, with the fields of Submission and Limits
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/spec/fields.h"

/* Prints PATH[:NAME] as _PATH_[:_NAME_]. */
static void print_placeholder(const char *placeholder)
{
	bool in_italics = false;
	for (const char *c = placeholder;; c++) {
		bool is_upper = isupper((unsigned char)*c);
		if (is_upper != in_italics)
			putchar('_');
		in_italics = is_upper;
		if (!*c)
			return;
		putchar(*c);
	}
}

static void print_job_options(void)
{
	struct spec_flag flag;
	for (size_t i = 0; spec_flag_at(i, &flag); i++) {
		printf("%s*%s*", i ? "\n" : "", flag.name);
		if (flag.placeholder) {
			putchar(' ');
			print_placeholder(flag.placeholder);
		}
		printf("\n\t%s\n", flag.description);
	}
}

static void print_policy_limits(void)
{
	EACH_LIMIT (limit)
		printf("%s*%s.%s*\n\t%s\n", limit == limit_defs ? "" : "\n",
		       limit->section == LIMIT_SECTION_ARTIFACTS ? "artifacts" : "limits",
		       limit->key, limit->description);
}

static void print_ceilings(void)
{
	EACH_LIMIT (limit)
		if (limit->has_ceiling)
			printf("%s*limits.%s*", limit == limit_defs ? "" : ", ", limit->key);
	putchar('\n');
}

static int print_man_page(const char *path)
{
	FILE *page = fopen(path, "re");
	if (!page)
		return -1;
	AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, page) > 0;) {
		if (strcmp(line, "; docgen: job options\n") == 0)
			print_job_options();
		else if (strcmp(line, "; docgen: policy limits\n") == 0)
			print_policy_limits();
		else if (strcmp(line, "; docgen: ceilings\n") == 0)
			print_ceilings();
		else
			printf("%s", line);
	}
	bool failed = ferror(page);
	return fclose(page) != 0 || failed ? -1 : 0;
}

/* Null is the same as leaving a field out, so every schema below allows it. */
static json_t *reference_schema(const char *name)
{
	return json_pack("{s:[{s:s+}, {s:s}]}", "anyOf", "$ref", "#/components/schemas/", name,
	                 "type", "null");
}

static json_t *limit_schema(const struct limit_def *limit)
{
	switch (limit->unit) {
	case LIMIT_UNIT_SIZE:
		return reference_schema("Size");
	case LIMIT_UNIT_DURATION:
		return reference_schema("Duration");
	case LIMIT_UNIT_CPUS:
		return json_pack("{s:[s, s, s]}", "type", "number", "string", "null");
	case LIMIT_UNIT_COUNT:
		break;
	}
	return json_pack("{s:[s, s, s]}", "type", "integer", "string", "null");
}

/* Returns the schema of an object of strings. `max_length` limits each value, and may be NULL. */
static json_t *string_map_schema(size_t max_items, json_t *max_length)
{
	return json_pack("{s:[s, s], s:{s:[s, s], s:o*}, s:I}", "type", "object", "null",
	                 "additionalProperties", "type", "string", "null", "maxLength", max_length,
	                 "maxProperties", (json_int_t)max_items);
}

static json_t *field_schema(const struct spec_field *field)
{
	switch (field->type->http_form) {
	case HTTP_FORM_BOOLEAN:
		return json_pack("{s:[s, s]}", "type", "boolean", "null");
	case HTTP_FORM_STRING:
		if (field->http_schema)
			return reference_schema(field->http_schema);
		return json_pack("{s:[s, s]}", "type", "string", "null");
	case HTTP_FORM_DURATION:
		return reference_schema("Duration");
	case HTTP_FORM_STRINGS:
		return json_pack("{s:[s, s], s:{s:s}, s:I}", "type", "array", "null", "items",
		                 "type", "string", "maxItems", (json_int_t)field->max_items);
	case HTTP_FORM_ENV:
		return string_map_schema(field->max_items, NULL);
	case HTTP_FORM_LABELS:
		return string_map_schema(field->max_items, json_integer(LABEL_VALUE_MAX));
	case HTTP_FORM_LIMITS:
		return reference_schema("Limits");
	case HTTP_FORM_NONE:
		break;
	}
	return NULL;
}

/* Adds the property `key` to the document's schema named `owner`. Consumes `schema`. */
static int add_property(json_t *document, const char *owner, const char *key, json_t *schema,
                        const char *description)
{
	AUTO_JSON json_t *property = schema;
	json_t *schemas = json_object_get(json_object_get(document, "components"), "schemas");
	json_t *properties = json_object_get(json_object_get(schemas, owner), "properties");
	if (description &&
	    json_object_set_new(property, "description", json_string(description)) < 0)
		return -1;
	return json_object_set(properties, key, property);
}

static int print_openapi(const char *path)
{
	json_error_t parse_error;
	AUTO_JSON json_t *document = json_load_file(path, JSON_REJECT_DUPLICATES, &parse_error);
	if (!document) {
		(void)fprintf(stderr, "%s:%d: %s\n", path, parse_error.line, parse_error.text);
		return -1;
	}
	EACH_SPEC_FIELD (field)
		if (field->setter == SET_BY_HTTP &&
		    add_property(document, "Submission", field->key, field_schema(field),
		                 field->http_description) < 0)
			return -1;
	EACH_LIMIT (limit)
		if (add_property(document, limit->is_top_level_in_http ? "Submission" : "Limits",
		                 limit->key, limit_schema(limit), limit->description) < 0)
			return -1;
	return json_dumpf(document, stdout, JSON_INDENT(1));
}

int main(int argc, char **argv)
{
	int rc = -1;
	if (argc == 3 && strcmp(argv[1], "man") == 0)
		rc = print_man_page(argv[2]);
	else if (argc == 3 && strcmp(argv[1], "openapi") == 0)
		rc = print_openapi(argv[2]);
	if (rc == 0 && fflush(stdout) == 0)
		return EXIT_SUCCESS;
	(void)fprintf(stderr, "docgen: can't generate from '%s'\n", argv[argc - 1]);
	return EXIT_FAILURE;
}
