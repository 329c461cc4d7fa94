/* images.c - finding, naming and collecting images. */
#include <inttypes.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/image/layers/internal.h"

static void image_free(struct image **image)
{
	if (!*image)
		return;
	struct image_info *info = &(*image)->info;
	image_config_free(&info->config);
	json_decref((json_t *)info->oci_config);
	free((char *)info->name);
	free((char *)info->source);
	free(TAKE(*image));
}

/* A layer that can't be read counts as empty, and is left for `verify` to report. */
static void add_up_layers(struct image_info *info)
{
	for (size_t i = 0; i < info->stack.count; i++) {
		AUTO_VOLUME struct volume *layer = NULL;
		if (volume_get(info->stack.tree, info->stack.layers[i], &layer, NULL) < 0)
			continue;
		struct volume_usage usage = volume_usage(layer);
		info->bytes += usage.bytes;
		info->files += usage.files - 1; /* The top is no file of the image. */
	}
}

static int image_new(struct images *images, const struct image_row *row, const json_t *oci_config,
                     struct image **out_image, struct error *err)
{
	CLEANUP(image_free) struct image *image = malloc(sizeof(*image));
	if (!image)
		return error_oom(err);
	*image = (struct image){
		.info = { .id = row->id,
		          .tenant = row->tenant,
		          .name = row->name ? strdup(row->name) : NULL,
		          .source = row->source ? strdup(row->source) : NULL,
		          .created_at = row->created_at,
		          .stack = { images->tree, 0, image->layers, row->layer_count },
		          .oci_config = json_incref((json_t *)oci_config) },
		.images = images,
		.is_named = row->name,
		.is_shared = row->is_shared,
	};
	if (!image->info.name != !row->name || !image->info.source != !row->source)
		return error_oom(err);
	memcpy(image->layers, row->layers, row->layer_count * sizeof(*row->layers));
	add_up_layers(&image->info);
	AUTO_BUFFER struct buffer tenant = { 0 };
	int rc = image_config_parse(oci_config, &image->info.config, err)
	                 ?: image_tenant_name(images->store, row->tenant, &tenant, err);
	if (rc < 0)
		return rc;
	(void)snprintf(image->tenant_name, sizeof(image->tenant_name), "%s", buffer_text(&tenant));
	*out_image = TAKE(image);
	return 0;
}

struct image_loader {
	struct images *images;
	json_t *configs; /* By their text, so that an image and its commits share one. */
};

/* Returns NULL if the text isn't JSON. The loader keeps the reference. */
static const json_t *load_config(struct image_loader *loader, const char *text)
{
	if (!json_object_get(loader->configs, text))
		json_object_set_new_nocheck(loader->configs, text, json_loads(text, 0, NULL));
	return json_object_get(loader->configs, text);
}

/* A damaged row costs only its own image. */
static int load_image(void *context, const struct image_row *row, struct error *err)
{
	struct image_loader *loader = context;
	struct images *images = loader->images;
	images->last_id = row->id;
	const json_t *config = load_config(loader, row->config ?: "");
	if (!config || row->layer_count == 0 || row->layer_count > IMAGE_LAYERS_MAX) {
		log_line("the image %" PRId64 " is damaged, and can't be used", row->id);
		return 0;
	}
	if (!buffer_reserve(&images->all, sizeof(struct image *)))
		return error_oom(err);
	struct image *image = NULL;
	int rc = image_new(images, row, config, &image, err);
	if (rc == 0)
		buffer_append(&images->all, &image, sizeof(struct image *));
	return rc;
}

int images_open(struct store *store, struct tree *tree, struct images **out_images,
                struct error *err)
{
	struct images *images = calloc(1, sizeof(*images));
	if (!images)
		return error_oom(err);
	images->store = store;
	images->tree = tree;
	AUTO_JSON json_t *configs = json_object();
	struct image_loader loader = { images, configs };
	int rc = configs ? image_rows_each(store, load_image, &loader, err) : error_oom(err);
	if (rc < 0) {
		images_close(images);
		return error_wrap(err, rc, "read the images");
	}
	*out_images = images;
	return 0;
}

void images_close(struct images *images)
{
	if (!images)
		return;
	BUFFER_EACH (struct image *, image, &images->all)
		image_free(image);
	buffer_free(&images->all);
	free(images);
}

struct store *images_store(struct images *images)
{
	return images->store;
}

struct tree *images_tree(struct images *images)
{
	return images->tree;
}

static struct image *ref_locked(struct image *image)
{
	if (image)
		image->refs++;
	return image;
}

struct image *image_ref(struct image *image)
{
	if (!image)
		return NULL;
	HOLD(&image->images->lock);
	return ref_locked(image);
}

void image_release(struct image **image)
{
	if (!*image)
		return;
	HOLD(&(*image)->images->lock);
	assert((*image)->refs > 0);
	TAKE(*image)->refs--;
}

const struct image_info *image_info(const struct image *image)
{
	return &image->info;
}

/* The place in `all` of the first image with this id or a higher one; NULL if there is none. */
static struct image **place_from(struct images *images, int64_t id)
{
	ASSERT_HELD(&images->lock);
	struct image **all = BUFFER_ITEMS(&images->all, struct image *);
	size_t count = BUFFER_COUNT(&images->all, struct image *);
	size_t first = LOWER_BOUND(at, count, all[at]->info.id < id);
	return first < count ? &all[first] : NULL;
}

struct image *images_next(struct images *images, int64_t after)
{
	HOLD(&images->lock);
	struct image **place = place_from(images, after + 1);
	return place ? ref_locked(*place) : NULL;
}

int images_get(struct images *images, int64_t id, struct image **out_image, struct error *err)
{
	AUTO_IMAGE struct image *image = images_next(images, id - 1);
	if (!image || image->info.id != id)
		return error_msg(err, ENOENT, "the job's image is no longer in the store");
	*out_image = TAKE(image);
	return 0;
}

struct image *images_find_source(struct images *images, int64_t tenant, const char *source)
{
	HOLD(&images->lock);
	BUFFER_EACH (struct image *, image, &images->all) {
		const struct image_info *info = &(*image)->info;
		if (info->tenant == tenant && info->source && strcmp(info->source, source) == 0)
			return ref_locked(*image);
	}
	return NULL;
}

/* Gives a reference to the tenant's image of that name, or else to a shared one; or NULL. */
static struct image *find_name(struct images *images, int64_t tenant, const char *name)
{
	HOLD(&images->lock);
	struct image *shared = NULL;
	BUFFER_EACH (struct image *, image, &images->all) {
		if (!(*image)->is_named || strcmp((*image)->info.name, name) != 0)
			continue;
		if ((*image)->info.tenant == tenant)
			return ref_locked(*image);
		if ((*image)->is_shared)
			shared = *image;
	}
	return ref_locked(shared);
}

int images_find(struct images *images, int64_t tenant, const char *name, struct image **out_image,
                struct error *err)
{
	struct image_name stored;
	int rc = image_name_parse(name, &stored, err);
	if (rc != 0)
		return rc;
	struct image *image = find_name(images, tenant, stored.text);
	if (!image)
		return error_msg(
			err, ENOENT,
			"there is no image '%s': `jobfs image ls` lists them, and `jobfs image "
			"pull` or `jobfs image import` adds one",
			name);
	*out_image = image;
	return 0;
}

static int find_own(struct images *images, int64_t tenant, const char *name,
                    struct image **out_image, struct error *err)
{
	AUTO_IMAGE struct image *image = NULL;
	int rc = images_find(images, tenant, name, &image, err);
	if (rc != 0)
		return rc;
	if (image->info.tenant != tenant)
		return error_msg(
			err, EPERM,
			"the image '%s' is shared by the tenant '%s', and only that can change it",
			name, image->tenant_name);
	*out_image = TAKE(image);
	return 0;
}

/* Commits `change`. A commit that fails is tried again, so `undo` then follows it. */
static int commit_or_undo(struct images *images, struct batch *change, struct batch *undo,
                          struct error *err)
{
	ASSERT_HELD(&images->change_lock);
	int rc = store_fault(images->store, err);
	if (rc == 0 && (change->statements.failed || undo->statements.failed))
		rc = error_oom(err);
	if (rc == 0) {
		store_submit(images->store, change);
		rc = store_sync(images->store, err);
		if (rc < 0)
			store_submit(images->store, undo);
	}
	buffer_free(&change->statements);
	buffer_free(&undo->statements);
	return rc;
}

static void set_name(struct image *image, bool is_named, bool is_shared)
{
	ASSERT_HELD(&image->images->change_lock);
	ASSERT_HELD(&image->images->lock);
	image->is_named = is_named;
	image->is_shared = is_shared;
}

/* Also makes room in memory, so that adding the image can't fail once its row is committed. */
static int admit_image(struct images *images, int64_t tenant, bool adds_name, struct error *err)
{
	HOLD(&images->lock);
	size_t names = 0;
	BUFFER_EACH (struct image *, image, &images->all)
		names += (*image)->is_named && (*image)->info.tenant == tenant;
	if (adds_name && names >= IMAGES_PER_TENANT_MAX)
		return error_msg(err, EDQUOT,
		                 "a tenant may have %d images: remove one with `jobfs image rm`",
		                 IMAGES_PER_TENANT_MAX);
	bool has_room = buffer_reserve(&images->all, sizeof(struct image *));
	images->all.failed = false;
	return has_room ? 0 : error_oom(err);
}

static int add_image(struct images *images, struct image_row *row, const json_t *oci_config,
                     struct image **out_image, struct error *err)
{
	HOLD(&images->change_lock);
	AUTO_IMAGE struct image *found =
		row->name ? find_name(images, row->tenant, row->name) : NULL;
	struct image *replaced = found && found->info.tenant == row->tenant ? found : NULL;
	row->id = ++images->last_id;
	CLEANUP(image_free) struct image *image = NULL;
	int rc = admit_image(images, row->tenant, row->name && !replaced, err)
	                 ?: image_new(images, row, oci_config, &image, err);
	if (rc != 0)
		return rc;
	struct batch change = { 0 }, undo = { 0 };
	image_row_put(&change, row);
	image_row_drop(&undo, row->id);
	if (replaced)
		image_row_put_name(&undo, replaced->info.id, row->name, replaced->is_shared);
	rc = commit_or_undo(images, &change, &undo, err);
	if (rc < 0)
		return rc;

	HOLD(&images->lock);
	if (replaced)
		set_name(replaced, false, false);
	buffer_append(&images->all, &image, sizeof(struct image *));
	*out_image = ref_locked(TAKE(image));
	return 0;
}

int images_put(struct images *images, struct image_row row, const json_t *oci_config,
               struct image **out_image, struct error *err)
{
	AUTO_FREE char *config = json_dumps(oci_config, JSON_COMPACT | JSON_ENCODE_ANY);
	if (!config)
		return error_oom(err);
	if (strlen(config) > IMAGE_CONFIG_BYTES_MAX)
		return error_msg(err, EFBIG, "the image's configuration is larger than %s",
		                 size_format(IMAGE_CONFIG_BYTES_MAX).text);
	row.config = config;
	row.created_at = clock_wall();
	int rc = store_check_capacity(images->store, strlen(config), err)
	                 ?: add_image(images, &row, oci_config, out_image, err);
	/* If this fails, the image that lost its name goes with the next collection. */
	if (rc == 0)
		IGNORE_RESULT(images_collect(images, false, NULL));
	return rc;
}

static int drop_name(struct images *images, int64_t tenant, const char *name, struct error *err)
{
	HOLD(&images->change_lock);
	AUTO_IMAGE struct image *image = NULL;
	int rc = find_own(images, tenant, name, &image, err)
	                 ?: image_row_drop_name_now(images->store, image->info.id, err);
	if (rc != 0)
		return rc;
	HOLD(&images->lock);
	set_name(image, false, false);
	return 0;
}

int images_remove(struct images *images, int64_t tenant, const char *name, struct error *err)
{
	return drop_name(images, tenant, name, err) ?: images_collect(images, false, err);
}

int images_share(struct images *images, int64_t tenant, const char *name, bool is_shared,
                 struct error *err)
{
	if (tenant != DEFAULT_TENANT)
		return error_msg(
			err, EPERM,
			"only an image of the tenant 'default' can be shared: import it there");
	HOLD(&images->change_lock);
	AUTO_IMAGE struct image *image = NULL;
	int rc = find_own(images, tenant, name, &image, err);
	if (rc != 0)
		return rc;
	struct batch change = { 0 }, undo = { 0 };
	image_row_put_name(&change, image->info.id, image->info.name, is_shared);
	image_row_put_name(&undo, image->info.id, image->info.name, image->is_shared);
	rc = commit_or_undo(images, &change, &undo, err);
	if (rc < 0)
		return rc;
	HOLD(&images->lock);
	set_name(image, true, is_shared);
	return 0;
}

/* Takes the unused images out of memory, and leaves their ids in `ids`. The rows are read under the
 * lock, as a job may otherwise take an image, commit its row and release the image in between. */
static int take_unused(struct images *images, bool with_templates, struct buffer *ids,
                       struct error *err)
{
	HOLD(&images->lock);
	int rc = image_rows_unused(images->store, ids, err);
	if (rc < 0)
		return rc;
	size_t taken = 0;
	BUFFER_EACH (int64_t, id, ids) {
		struct image **place = place_from(images, *id);
		if (!place || (*place)->info.id != *id || (*place)->refs > 0 ||
		    (*place)->is_named || ((*place)->info.source && !with_templates))
			continue;
		image_free(place);
		buffer_splice(&images->all, (size_t)((char *)place - images->all.data),
		              sizeof(struct image *), NULL, 0);
		BUFFER_ITEMS(ids, int64_t)[taken++] = *id;
	}
	ids->size = taken * sizeof(int64_t);
	return 0;
}

int images_collect(struct images *images, bool with_templates, struct error *err)
{
	AUTO_BUFFER struct buffer ids = { 0 };
	int rc = take_unused(images, with_templates, &ids, err);
	if (rc < 0)
		return rc;
	BUFFER_EACH (int64_t, id, &ids) {
		struct batch batch = { 0 };
		image_row_drop(&batch, *id);
		store_submit(images->store, &batch);
		/* The image may be why commits are failing. */
		if (rc == 0 && store_fault(images->store, NULL) < 0)
			rc = image_row_drop_now(images->store, *id, err);
	}
	return rc;
}
