/* describe.c - images as JSON. */
#include <string.h>

#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/tree/catalog.h"
#include "runner/image/layers/internal.h"

static json_t *describe(const struct image *image)
{
	ASSERT_HELD(&image->images->lock);
	const struct image_info *info = &image->info;
	return json_pack("{s:s?, s:I, s:s, s:b, s:s, s:I, s:I, s:I}", "name",
	                 image->is_named ? info->name : NULL, "id", (json_int_t)info->id, "tenant",
	                 image->tenant_name, "shared", image->is_shared, "created_at",
	                 time_format(info->created_at).text, "size_bytes", (json_int_t)info->bytes,
	                 "files", (json_int_t)info->files, "layers", (json_int_t)info->stack.count);
}

json_t *image_describe(struct image *image, bool in_full)
{
	mutex_lock(&image->images->lock);
	AUTO_JSON json_t *record = describe(image);
	mutex_unlock(&image->images->lock);
	const json_t *config = json_object_get(image->info.oci_config, "config");
	if (in_full && json_object_set_new(record, "config",
	                                   json_is_object(config) ? json_deep_copy(config)
	                                                          : json_object()) < 0)
		return NULL;
	return json_incref(record);
}

/* Of two images of one name, the tenant's own comes before a shared one. */
static int compare_images(const void *a, const void *b)
{
	const struct image *first = *(struct image *const *)a, *second = *(struct image *const *)b;
	return strcmp(first->info.name, second->info.name)
	               ?: (first->is_shared - second->is_shared)
	                          ?: strcmp(first->tenant_name, second->tenant_name);
}

json_t *images_list(struct images *images, int64_t tenant)
{
	HOLD(&images->lock);
	AUTO_BUFFER struct buffer chosen = { 0 };
	BUFFER_EACH (struct image *, image, &images->all)
		if ((*image)->is_named && (tenant == ANY_TENANT ||
		                           (*image)->info.tenant == tenant || (*image)->is_shared))
			buffer_append(&chosen, image, sizeof(struct image *));
	BUFFER_SORT(&chosen, struct image *, compare_images);
	AUTO_JSON json_t *list = json_array();
	BUFFER_EACH (struct image *, image, &chosen)
		if (json_array_append_new(list, describe(*image)) < 0)
			return NULL;
	return chosen.failed ? NULL : json_incref(list);
}
