/* Parsing the small part of XML that S3's responses use. */
#include <expat.h>
#include <string.h>

#include "fs/bucket/bucket.h"

/* Limits that are far above what S3 sends. */
#define PATH_BYTES_MAX KIB
#define TEXT_BYTES_MAX (16 * KIB)

struct xml_reader {
	XML_Parser parser;
	struct buffer path, text;
	xml_visitor *visit;
	void *context;
	struct error *err;
	int result;
};

static void check_size(struct xml_reader *reader)
{
	if (reader->path.size > PATH_BYTES_MAX || reader->text.size > TEXT_BYTES_MAX ||
	    reader->path.failed || reader->text.failed)
		XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *argument, const char *name, const char **attributes)
{
	struct xml_reader *reader = argument;
	buffer_printf(&reader->path, "/%s", name);
	buffer_consume(&reader->text, reader->text.size);
	check_size(reader);
}

static void on_text(void *argument, const char *text, int size)
{
	struct xml_reader *reader = argument;
	buffer_append(&reader->text, text, (size_t)size);
	check_size(reader);
}

static void on_end(void *argument, const char *name)
{
	struct xml_reader *reader = argument;
	if (reader->result == 0)
		reader->result = reader->visit(reader->context, buffer_text(&reader->path),
		                               buffer_text(&reader->text), reader->err);
	if (reader->result < 0)
		XML_StopParser(reader->parser, XML_FALSE);
	size_t size = MIN(strlen(name) + 1, reader->path.size);
	buffer_splice(&reader->path, reader->path.size - size, size, NULL, 0);
	buffer_consume(&reader->text, reader->text.size);
}

/* Refuses a DOCTYPE, since it would bring entities, which can grow without end. */
static void on_doctype(void *argument, const char *name, const char *system, const char *public,
                       int has_subset)
{
	XML_StopParser(((struct xml_reader *)argument)->parser, XML_FALSE);
}

int xml_read(const struct buffer *document, xml_visitor *visit, void *context, struct error *err)
{
	struct xml_reader reader = { XML_ParserCreate(NULL), .visit = visit, .context = context,
		                     .err = err };
	if (!reader.parser)
		return error_oom(err);
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, on_start, on_end);
	XML_SetCharacterDataHandler(reader.parser, on_text);
	XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
	bool is_whole = XML_Parse(reader.parser, buffer_text(document), (int)document->size,
	                          XML_TRUE) == XML_STATUS_OK;
	XML_ParserFree(reader.parser);
	buffer_free(&reader.path);
	buffer_free(&reader.text);
	if (reader.result < 0 || is_whole)
		return reader.result;
	return error_msg(err, EBADMSG, "its answer isn't S3's XML");
}
