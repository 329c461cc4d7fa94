/* request_images.c - the requests about images. */
#include <fcntl.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/store/tables/tenant_rows.h"
#include "runner/api/control/reply_stream.h"
#include "runner/image/transfer.h"
#include "runner/service/jobs.h"

/* The request's `name` and `tenant`. */
struct requested_image {
	struct images *images;
	int64_t tenant;
	char *name;
};

#define AUTO_REQUESTED_IMAGE CLEANUP(requested_image_free)

static void requested_image_free(struct requested_image *wanted)
{
	free(wanted->name);
}

/* Gives `absent` if the request names no tenant, and NO_TENANT for one that doesn't exist. */
static int find_tenant(struct images *images, const json_t *request, int64_t absent,
                       int64_t *out_tenant, struct error *err)
{
	const char *name = json_get_text(request, "tenant");
	if (name)
		return id_check("tenant name", name, err)
		               ?: tenant_row_find(images_store(images), name, out_tenant, err);
	*out_tenant = absent;
	return 0;
}

static int read_requested_image(const struct control_connection *connection, const json_t *request,
                                struct requested_image *wanted, struct error *err)
{
	wanted->images = jobs_images(connection->service->jobs);
	wanted->name = wire_to_bytes(json_object_get(request, "name"));
	if (!wanted->name)
		return error_malformed_request(err, "name");
	return image_name_check(wanted->name, err)
	               ?: find_tenant(wanted->images, request, DEFAULT_TENANT, &wanted->tenant,
	                              err);
}

static int find_image(const struct control_connection *connection, const json_t *request,
                      struct image **out_image, struct error *err)
{
	AUTO_REQUESTED_IMAGE struct requested_image wanted = { 0 };
	return read_requested_image(connection, request, &wanted, err)
	               ?: images_find(wanted.images, wanted.tenant, wanted.name, out_image, err);
}

static int send_warning(void *context, const char *text, struct error *err)
{
	const struct reply_stream *reply_stream = context;
	return control_send_warning(reply_stream->connection, text, err);
}

/* Also enlarges the stream's pipe, if the kernel allows it, so that both ends seldom wait. */
static struct image_transfer start_transfer(struct reply_stream *reply_stream)
{
	fcntl(reply_stream->pipe, F_SETPIPE_SZ, (int)MIB);
	return (struct image_transfer){ reply_stream->pipe,
		                        reply_stream->connection->service->closing_fd,
		                        reply_stream_progress(reply_stream), send_warning };
}

static int explain_cancel(int rc, struct error *err)
{
	return rc == -ECANCELED ? error_daemon_stopped(err) : rc;
}

int control_handle_import_image(struct control_connection *connection, const json_t *request,
                                json_t **out_result, struct error *err)
{
	AUTO_REQUESTED_IMAGE struct requested_image wanted = { 0 };
	int rc = read_requested_image(connection, request, &wanted, err)
	                 ?: jobs_check_store(connection->service->jobs, err);
	if (rc == 0 && wanted.tenant == NO_TENANT)
		rc = tenant_row_add_now(images_store(wanted.images),
		                        json_get_text(request, "tenant"), &wanted.tenant, err);
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	rc = rc ?: reply_stream_open_input(&reply_stream, err);
	if (rc < 0)
		return rc;
	struct image_transfer transfer = start_transfer(&reply_stream);
	AUTO_IMAGE struct image *image = NULL;
	rc = image_import(wanted.images, (struct image_draft){ wanted.tenant, wanted.name },
	                  &transfer, &image, err);
	return explain_cancel(rc, err)
	               ?: control_set_result(image_describe(image, true), out_result, err);
}

int control_handle_export_image(struct control_connection *connection, const json_t *request,
                                json_t **out_result, struct error *err)
{
	AUTO_IMAGE struct image *image = NULL;
	AUTO_REPLY_STREAM struct reply_stream reply_stream = reply_stream_init(connection);
	int rc = find_image(connection, request, &image, err)
	                 ?: reply_stream_open(&reply_stream, err);
	if (rc < 0)
		return rc;
	struct image_transfer transfer = start_transfer(&reply_stream);
	return explain_cancel(image_export(image, &transfer, err), err)
	               ?: control_set_result(json_object(), out_result, err);
}

int control_handle_images(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	struct images *images = jobs_images(connection->service->jobs);
	int64_t tenant = ANY_TENANT;
	int rc = find_tenant(images, request, ANY_TENANT, &tenant, err);
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *listed = images_list(images, tenant);
	rc = listed ? 0 : error_oom(err);
	for (size_t i = 0; rc == 0 && i < json_array_size(listed); i++)
		rc = control_send_row(connection, json_array_get(listed, i), err);
	return rc ?: control_set_result(json_object(), out_result, err);
}

int control_handle_show_image(struct control_connection *connection, const json_t *request,
                              json_t **out_result, struct error *err)
{
	AUTO_IMAGE struct image *image = NULL;
	return find_image(connection, request, &image, err)
	               ?: control_set_result(image_describe(image, true), out_result, err);
}

int control_handle_remove_image(struct control_connection *connection, const json_t *request,
                                json_t **out_result, struct error *err)
{
	AUTO_REQUESTED_IMAGE struct requested_image wanted = { 0 };
	int rc = read_requested_image(connection, request, &wanted, err)
	                 ?: images_remove(wanted.images, wanted.tenant, wanted.name, err);
	return rc ?: control_set_result(json_object(), out_result, err);
}

int control_handle_share_image(struct control_connection *connection, const json_t *request,
                               json_t **out_result, struct error *err)
{
	AUTO_REQUESTED_IMAGE struct requested_image wanted = { 0 };
	int rc = read_requested_image(connection, request, &wanted, err)
	                 ?: images_share(wanted.images, wanted.tenant, wanted.name,
	                                 !json_get_flag(request, "off"), err);
	return rc ?: control_handle_show_image(connection, request, out_result, err);
}

int control_handle_commit(struct control_connection *connection, const json_t *request,
                          json_t **out_result, struct error *err)
{
	AUTO_FREE char *revision = wire_to_bytes(json_object_get(request, "from"));
	AUTO_FREE char *name = wire_to_bytes(json_object_get(request, "name"));
	if (!revision || !name)
		return error_malformed_request(err, revision ? "name" : "from");
	AUTO_IMAGE struct image *image = NULL;
	return jobs_commit(connection->service->jobs, ANY_TENANT, revision, name, &image, err)
	               ?: control_set_result(image_describe(image, true), out_result, err);
}
