#include "runner/image/template_root.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "fs/base/child.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/log.h"
#include "fs/base/wire.h"
#include "runner/image/transfer.h"
#include "runner/image/unpacker_protocol.h"

enum {
	LOCK_RETRY_MS = 20
};

/* A jobfs-unpacker that has examined a template's path. That path may lie on our own mount, so the
 * daemon doesn't even stat() it. */
struct examined_root {
	struct child unpacker;
	struct wire wire;
	json_t *answer;
};

static void examined_root_free(struct examined_root *examined)
{
	child_end(&examined->unpacker);
	wire_free(&examined->wire);
	json_decref(examined->answer);
}

#define AUTO_EXAMINED_ROOT CLEANUP(examined_root_free)

#define error_cancelled(err) error_msg(err, ECANCELED, "the job was cancelled")

static int examine(const char *path, int cancel_fd, struct examined_root *examined,
                   struct error *err)
{
	int rc = child_start(UNPACKER_PROGRAM, SOCK_STREAM, &examined->unpacker, err);
	if (rc < 0)
		return rc;
	struct wire *wire = &examined->wire;
	wire->fd = examined->unpacker.socket;
	struct pollfd waits[] = { { cancel_fd, POLLIN }, { wire->fd, POLLIN } };
	rc = wire_send(wire, json_pack("{s:o}", "template", wire_from_bytes(path)), NULL, err);
	if (rc == 0 && TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0)
		return error_set(err, errno, "wait for " UNPACKER_PROGRAM);
	if (waits[0].revents)
		return error_cancelled(err);
	if (rc == 0)
		rc = wire_receive(wire, NEVER, &examined->answer, NULL, err);
	if (rc == -ECONNRESET || rc == -EPIPE)
		return error_msg(err, EIO, UNPACKER_PROGRAM " was killed");
	const json_t *failure = json_object_get(examined->answer, "error");
	return failure ? wire_to_error(failure, err) : rc;
}

static const char *version_of(const struct examined_root *examined)
{
	return json_get_text_or_empty(examined->answer, "version");
}

static struct image *find_image(const struct template_roots *roots,
                                const struct examined_root *examined)
{
	return images_find_source(roots->images, DEFAULT_TENANT, version_of(examined));
}

static int collect(struct template_roots *roots, int cancel_fd, struct error *err)
{
	AUTO_BUFFER struct buffer current = { 0 };
	int rc = buffer_reserve(&current, roots->templates->count * sizeof(struct image *))
	                 ? 0
	                 : error_oom(err);
	for (size_t i = 0; rc == 0 && i < roots->templates->count; i++) {
		const char *path = roots->templates->items[i].rootfs;
		AUTO_EXAMINED_ROOT struct examined_root examined = { 0 };
		if (!path)
			continue;
		rc = examine(path, cancel_fd, &examined, err);
		struct image *image = rc == 0 ? find_image(roots, &examined) : NULL;
		buffer_append(&current, &image, sizeof(struct image *));
		if (examined.answer) /* A path that can't be used has no present content. */
			rc = 0;
	}
	rc = rc ?: images_collect(roots->images, true, err);
	BUFFER_EACH (struct image *, image, &current)
		image_release(image);
	return rc;
}

int template_roots_collect(struct template_roots *roots, struct error *err)
{
	int rc = collect(roots, -1, err);
	return rc < 0 ? error_wrap(err, rc, "collect unused images") : 0;
}

/* Has the unpacker write the tarball to a pipe, and returns the end to read. */
static int open_stream(struct examined_root *examined, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, errno, "make a pipe");
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	return wire_send(&examined->wire, json_object(), &(struct wire_fds){ { theirs }, 1 }, err)
	               ?: take_fd(&ours);
}

static int import_unless_found(struct template_roots *roots, struct examined_root *examined,
                               int cancel_fd, struct image **out_image, struct error *err)
{
	ASSERT_HELD(&roots->import_lock);
	*out_image = find_image(roots, examined);
	if (*out_image)
		return 0;
	AUTO_CLOSE int stream = open_stream(examined, err);
	if (stream < 0)
		return stream;
	struct image_draft draft = { DEFAULT_TENANT, .source = version_of(examined) };
	int rc = image_import(roots->images, draft, &(struct image_transfer){ stream, cancel_fd },
	                      out_image, err);
	if (rc == 0) /* The tarball's earlier versions go, or else wait for `jobfs gc`. */
		IGNORE_RESULT(collect(roots, cancel_fd, NULL));
	return rc;
}

static int get_image(struct template_roots *roots, struct examined_root *examined, int cancel_fd,
                     struct image **out_image, struct error *err)
{
	while (!(*out_image = find_image(roots, examined))) {
		if (mutex_try_lock(&roots->import_lock)) {
			int rc = import_unless_found(roots, examined, cancel_fd, out_image, err);
			mutex_unlock(&roots->import_lock);
			return rc;
		}
		if (poll(&(struct pollfd){ cancel_fd, POLLIN }, 1, LOCK_RETRY_MS) > 0)
			return error_cancelled(err);
	}
	return 0;
}

static int get_root(struct template_roots *roots, const char *path, int cancel_fd,
                    struct template_root *root, struct error *err)
{
	AUTO_EXAMINED_ROOT struct examined_root examined = { 0 };
	int rc = examine(path, cancel_fd, &examined, err);
	if (rc < 0)
		return rc;
	const json_t *directory = json_object_get(examined.answer, "directory");
	if (directory) {
		root->path = wire_to_bytes(directory);
		return root->path ? 0 : error_oom(err);
	}
	rc = get_image(roots, &examined, cancel_fd, &root->image, err);
	return rc < 0 ? error_wrap(err, rc, "can't unpack '%s'", path) : 0;
}

int template_root_get(struct template_roots *roots, const struct job_template *template,
                      int cancel_fd, struct template_root *out_root, struct error *err)
{
	struct template_root root = { 0 };
	int rc = template->rootfs ? get_root(roots, template->rootfs, cancel_fd, &root, err) : 0;
	if (rc == -ECANCELED)
		return error_cancelled(err);
	if (rc < 0)
		return error_wrap(err, rc, "template '%s'", template->name);
	*out_root = root;
	return 0;
}

void template_root_release(struct template_root *root)
{
	free(TAKE(root->path));
	image_release(&root->image);
}

void template_roots_remove_cache(const char *store_path)
{
	struct error err;
	AUTO_BUFFER struct buffer path = { 0 };
	if (buffer_printf(&path, "%s/rootfs-cache", store_path) &&
	    io_remove_tree(path.data, &err) < 0)
		log_line("%s", err.text);
}
