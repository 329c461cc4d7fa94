/* form.c - splits a multipart/form-data body into its parts as it arrives. */
#include "fs/base/cleanup.h"
#include "runner/api/http/call.h"
#include "runner/api/http/internal.h"

/* The parser's buffer, and so the limit on one header of a part. */
#define BLOCK (64 * KIB)

struct form {
	struct http_body_sink parts;
	http_form_part_fn *open;
	struct MHD_PostProcessor *parser;
	/* The field and file name of the open part, until that part has had a byte. */
	struct buffer empty_part;
	struct error *err; /* Belongs to the call that is feeding the parser. */
	int rc;
};

/* libmicrohttpd doesn't announce a part's start, and a part's first piece may be empty. */
static int open_if_new(struct form *form, const char *field, const char *filename)
{
	AUTO_BUFFER struct buffer names = { 0 };
	if (!buffer_printf(&names, "%s\"%s", field, filename ?: ""))
		return error_oom(form->err);
	if (strcmp(buffer_text(&form->empty_part), names.data) == 0)
		return 0;
	buffer_free(&form->empty_part);
	form->empty_part = names;
	names = (struct buffer){ 0 };
	return form->open(form->parts.context, field, filename, form->err);
}

/* NOLINTNEXTLINE(readability-function-size): the parameters are the library's */
static enum MHD_Result on_piece(void *context, enum MHD_ValueKind kind, const char *field,
                                const char *filename, const char *type, const char *coding,
                                const char *bytes, uint64_t offset, size_t size)
{
	struct form *form = context;
	form->rc = offset == 0 ? open_if_new(form, field ?: "", filename) : 0;
	if (form->rc == 0 && size > 0) {
		buffer_free(&form->empty_part);
		form->rc = form->parts.write(form->parts.context, bytes, size, form->err);
	}
	return form->rc == 0 ? MHD_YES : MHD_NO;
}

static int write_bytes(void *context, const void *bytes, size_t size, struct error *err)
{
	struct form *form = context;
	form->err = err;
	if (MHD_post_process(form->parser, bytes, size) == MHD_YES)
		return 0;
	if (form->rc != 0)
		return form->rc;
	return error_msg(err, EINVAL, "the body isn't multipart/form-data with that boundary");
}

static int finish(void *context, struct error *err)
{
	struct form *form = context;
	if (MHD_destroy_post_processor(TAKE(form->parser)) != MHD_YES)
		return error_msg(err, EINVAL, "the form is cut short: it has no last boundary");
	return form->parts.finish(form->parts.context, err);
}

static void close_form(void *context)
{
	struct form *form = context;
	MHD_destroy_post_processor(form->parser);
	form->parts.close(form->parts.context);
	buffer_free(&form->empty_part);
	free(form);
}

int http_call_read_form(struct http_call *call, const struct http_body_sink *parts,
                        http_form_part_fn *open, struct error *err)
{
	struct form *form = malloc(sizeof(*form));
	if (!form) {
		parts->close(parts->context);
		return error_oom(err);
	}
	*form = (struct form){ *parts, open,
		               MHD_create_post_processor(REQUEST_STATE_OF(call)->mhd_connection,
		                                         BLOCK, on_piece, form) };
	http_call_read_body(call,
	                    &(struct http_body_sink){ form, write_bytes, finish, close_form });
	return form->parser ? 0 : error_msg(err, EINVAL, "Content-Type: has no usable boundary");
}
