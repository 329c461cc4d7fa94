/* images.c - the routes that list, show and delete a tenant's images, and commit a job as one. */
#include "fs/base/json.h"
#include "fs/store/tables/tenant_rows.h"
#include "runner/api/http/json_fields.h"
#include "runner/api/rest/internal.h"
#include "runner/service/jobs.h"

static int find_tenant(const struct http_call *call, int64_t *out_tenant, struct error *err)
{
	return tenant_row_find(images_store(jobs_images(call->jobs)), call->key.tenant, out_tenant,
	                       err);
}

int rest_list_images(struct http_call *call, struct error *err)
{
	int64_t tenant = NO_TENANT;
	int rc = find_tenant(call, &tenant, err);
	if (rc < 0)
		return rc;
	json_t *list = json_pack("{s:o}", "images", images_list(jobs_images(call->jobs), tenant));
	return http_call_reply_json(call, 200, list, err);
}

int rest_show_image(struct http_call *call, struct error *err)
{
	int64_t tenant = NO_TENANT;
	AUTO_IMAGE struct image *image = NULL;
	int rc = find_tenant(call, &tenant, err)
	                 ?: images_find(jobs_images(call->jobs), tenant,
	                                http_call_parameter(call, "path"), &image, err);
	return rc ?: http_call_reply_json(call, 200, image_describe(image, true), err);
}

int rest_delete_image(struct http_call *call, struct error *err)
{
	int64_t tenant = NO_TENANT;
	int rc = find_tenant(call, &tenant, err)
	                 ?: images_remove(jobs_images(call->jobs), tenant,
	                                  http_call_parameter(call, "path"), err);
	return rc ?: http_call_reply_bytes(call, 204, NULL, NULL, 0, err);
}

struct commit_body {
	const char *name;
	json_int_t checkpoint; /* -1 for the newest. */
};

static int read_name(const json_t *value, void *place, struct error *err)
{
	return json_field_text(value, place, err) ?: image_name_check(*(const char **)place, err);
}

static int read_checkpoint(const json_t *value, void *place, struct error *err)
{
	json_int_t number = json_integer_value(value);
	if (!json_is_integer(value) || number < 0 || number > INT32_MAX)
		return error_msg(err, EINVAL, "must be the number of a command, or 0");
	*(json_int_t *)place = number;
	return 0;
}

static const struct json_field commit_fields[] = {
	{ "name", offsetof(struct commit_body, name), read_name },
	{ "checkpoint", offsetof(struct commit_body, checkpoint), read_checkpoint },
	{ 0 },
};

int rest_commit(struct http_call *call, struct error *err)
{
	struct commit_body body = { .checkpoint = -1 };
	int rc = json_fields_read(call->body, commit_fields, &body, err);
	if (rc < 0)
		return rc;
	if (!body.name)
		return error_msg(err, EINVAL, "name: is required");
	AUTO_BUFFER struct buffer revision = { 0 };
	buffer_printf(&revision, "%s", call->job.name);
	if (body.checkpoint >= 0)
		buffer_printf(&revision, "@%" JSON_INTEGER_FORMAT, body.checkpoint);
	if (revision.failed)
		return error_oom(err);
	AUTO_IMAGE struct image *image = NULL;
	rc = jobs_commit(call->jobs, call->job.tenant, revision.data, body.name, &image, err);
	if (rc < 0)
		return rc;
	http_call_set_header(call, "Location", "/v1/images/%s", image_info(image)->name);
	return http_call_reply_json(call, 201, image_describe(image, true), err);
}
