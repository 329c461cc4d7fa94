/* commit.c - making an image of an imported layer, or of a job's checkpoint on its image. */
#include <string.h>

#include "fs/base/wire.h"
#include "fs/tree/freeze.h"
#include "fs/tree/history.h"
#include "fs/tree/quota.h"
#include "fs/tree/volume.h"
#include "runner/image/layers/copy.h"
#include "runner/image/layers/internal.h"

static int freeze_layer(struct volume *layer, struct error *err)
{
	AUTO_BUFFER struct buffer changed = { 0 };
	return volume_freeze(layer, &changed, err);
}

static int add_draft(struct images *images, const struct image_draft *draft,
                     struct image **out_image, struct error *err)
{
	struct image_name name;
	int rc = draft->name ? image_name_parse(draft->name, &name, err) : 0;
	if (rc < 0)
		return rc;
	AUTO_JSON json_t *config =
		draft->oci_config ? json_deep_copy(draft->oci_config) : json_object();
	if (!config)
		return error_oom(err);
	/* These two describe the layers that the image came in. */
	json_object_del(config, "rootfs");
	json_object_del(config, "history");
	struct image_row row = { .tenant = draft->tenant,
		                 .name = draft->name ? name.text : NULL,
		                 .source = draft->source,
		                 .layers = &(int64_t){ volume_id(draft->layer) },
		                 .layer_count = 1 };
	return freeze_layer(draft->layer, err) ?: images_put(images, row, config, out_image, err);
}

int images_add(struct images *images, const struct image_draft *draft, struct image **out_image,
               struct error *err)
{
	int rc = add_draft(images, draft, out_image, err);
	if (rc < 0)
		volume_discard(draft->layer);
	return rc;
}

/* The layers of an image that is being committed. */
struct layer_list {
	struct images *images;
	int64_t tenant;
	int64_t ids[MERGED_PARTS_MAX]; /* The top one first. */
	size_t count;
	/* The layers that were made for it: a root, artifacts, and a merge for each. */
	struct volume *made[4];
	size_t made_count;
};

static struct layer_stack stack_from(const struct layer_list *list, size_t first)
{
	return (struct layer_stack){ list->images->tree, 0, list->ids + first,
		                     list->count - first };
}

/* Puts a new layer in the place of `count` layers from `first` on. It takes the reference. */
static void replace_layers(struct layer_list *list, size_t first, size_t count,
                           struct volume *layer)
{
	assert(list->made_count < ARRAY_SIZE(list->made));
	list->made[list->made_count++] = layer;
	memmove(list->ids + first + 1, list->ids + first + count,
	        (list->count - first - count) * sizeof(*list->ids));
	list->ids[first] = volume_id(layer);
	list->count = list->count + 1 - count;
}

/* As replace_layers(), with an empty layer. What it will hold has already passed a quota. */
static int replace_with_empty(struct layer_list *list, size_t first, size_t count,
                              struct copy_target *out_target, struct error *err)
{
	struct volume *layer = NULL;
	int rc = volume_create(list->images->tree, list->tenant, VOLUME_LAYER,
	                       (struct quotas){ INT64_MAX, INT64_MAX, INT64_MAX }, &layer, err);
	if (rc < 0)
		return rc;
	replace_layers(list, first, count, layer);
	*out_target = (struct copy_target){ layer };
	return 0;
}

static int add_root(struct layer_list *list, int64_t root, struct error *err)
{
	struct volume *layer = NULL;
	int rc = volume_fork_layer(list->images->tree, root, &layer, err);
	if (rc < 0)
		return rc;
	replace_layers(list, 0, 0, layer);
	return freeze_layer(layer, err);
}

/* Makes the directories of a path in a new layer, as the layers below have them. */
static int make_path(const struct copy_target *target, const struct buffer *steps,
                     uint64_t *out_ino, struct error *err)
{
	uint64_t ino = LAYER_TOP_INO;
	BUFFER_EACH (const struct merged_step, step, steps) {
		struct stat made = { .st_ino = ino };
		int rc = *step->name
		                 ? volume_make(target->volume, ino, step->name,
		                               &(struct node_spec){ S_IFDIR | 0755 }, &made, err)
		                 : 0;
		ino = made.st_ino;
		if (rc == 0 && merged_is_directory(&step->node))
			rc = copy_attributes(target, ino, &step->node, err);
		if (rc < 0)
			return rc;
	}
	*out_ino = ino;
	return 0;
}

/* What belongs to the job's user, or to anyone on the host, goes to the id that the user had. */
static uint32_t id_in_image(uint32_t stored, uint32_t users_id)
{
	return is_sandbox_owner(stored) ? sandbox_id_of(stored) : users_id;
}

static void map_owner(const void *context, struct stat *stat)
{
	const struct image_commit *commit = context;
	stat->st_uid = id_in_image(stat->st_uid, commit->uid);
	stat->st_gid = id_in_image(stat->st_gid, commit->gid);
}

/* Adds a layer that shows the artifacts, and nothing else, where the steps end. */
static int add_artifacts_at(struct layer_list *list, const struct image_commit *commit,
                            const struct merged_node *artifacts, const struct buffer *steps,
                            struct error *err)
{
	struct copy_target target = { 0 };
	uint64_t directory = 0;
	int rc = replace_with_empty(list, 0, 0, &target, err)
	                 ?: make_path(&target, steps, &directory, err);
	if (rc < 0)
		return rc;
	target.adjust = map_owner;
	target.context = commit;
	struct attr_change owner = { .uid = &commit->uid, .gid = &commit->gid };
	rc = copy_difference(&target, directory, merged_last_step(steps), artifacts, err)
	             ?: volume_set_attrs(target.volume, directory, &owner, &(struct stat){ 0 },
	                                 err);
	return rc ?: freeze_layer(target.volume, err);
}

static int add_artifacts(struct layer_list *list, const struct image_commit *commit,
                         struct error *err)
{
	struct layer_stack below = stack_from(list, 0);
	struct layer_stack alone = { below.tree, commit->artifacts };
	AUTO_MERGED_ROOT struct merged_node root = { 0 }, artifacts = { 0 };
	AUTO_BUFFER struct buffer steps = { 0 };
	int rc = merged_root_open(&below, &root, err)
	                 ?: merged_resolve(&root, commit->artifacts_dir, true, &steps, err);
	if (rc < 0)
		return rc;
	if (BUFFER_COUNT(&steps, struct merged_step) == 1)
		return error_msg(
			err, EINVAL,
			"'%.300s' is a link to / in the image, so the artifacts would replace "
			"all of it: use another --artifacts-dir",
			commit->artifacts_dir);
	return merged_root_open(&alone, &artifacts, err)
	               ?: add_artifacts_at(list, commit, &artifacts, &steps, err);
}

struct layer_range {
	size_t first, end;
};

/* Chooses the two neighbours with the fewest files, and those beside them that have no more than
 * the range so far. So layers of like size are merged, and a large one is seldom copied. The last
 * layer is the import, which stays as it is. */
static struct layer_range choose_range(const struct merged_node *root)
{
	uint64_t files[MERGED_PARTS_MAX] = { 0 };
	size_t count = root->count - 1, first = 0;
	for (size_t i = 0; i < count; i++)
		files[i] = volume_usage(root->parts[i].volume).files;
	for (size_t i = 1; i + 1 < count; i++)
		if (files[i] + files[i + 1] < files[first] + files[first + 1])
			first = i;
	struct layer_range range = { first, first + 2 };
	for (uint64_t sum = files[first] + files[first + 1];;) {
		if (range.first > 0 && files[range.first - 1] <= sum)
			sum += files[--range.first];
		else if (range.end < count && files[range.end] <= sum)
			sum += files[range.end++];
		else
			return range;
	}
}

/* The root of a stack's layers from `first` on. It borrows their volumes. */
static int lower_root(const struct merged_node *root, size_t first, struct merged_node *out_root,
                      struct error *err)
{
	*out_root = (struct merged_node){ root->count - first };
	memcpy(out_root->parts, root->parts + first, out_root->count * sizeof(*root->parts));
	return volume_stat(root->parts[first].volume, LAYER_TOP_INO, &out_root->stat, err);
}

/* The new layer is the difference between the stacks with and without the range. So it has a
 * whiteout only where there is something to hide: overlayfs would list any other as a file. */
static int merge_some(struct layer_list *list, struct error *err)
{
	struct layer_stack stack = stack_from(list, 0);
	AUTO_MERGED_ROOT struct merged_node root = { 0 };
	int rc = merged_root_open(&stack, &root, err);
	if (rc < 0)
		return rc;
	struct layer_range range = choose_range(&root);
	struct merged_node with, without;
	rc = lower_root(&root, range.first, &with, err)
	             ?: lower_root(&root, range.end, &without, err);
	if (rc != 0)
		return rc;
	struct copy_target target = { 0 };
	rc = replace_with_empty(list, range.first, range.end - range.first, &target, err)
	             ?: copy_difference(&target, LAYER_TOP_INO, &without, &with, err);
	if (rc < 0)
		return rc;
	return copy_attributes(&target, LAYER_TOP_INO, &with, err)
	               ?: freeze_layer(target.volume, err);
}

static int build_list(struct layer_list *list, const struct image_commit *commit, struct error *err)
{
	const struct layer_stack *base = &commit->base->info.stack;
	list->count = base->count;
	memcpy(list->ids, base->layers, base->count * sizeof(*list->ids));
	int rc = commit->root ? add_root(list, commit->root, err) : 0;
	if (rc == 0 && commit->artifacts_dir)
		rc = add_artifacts(list, commit, err);
	while (rc == 0 && list->count > IMAGE_LAYERS_MAX)
		rc = merge_some(list, err);
	return rc;
}

static bool is_listed(const struct layer_list *list, int64_t id)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->ids[i] == id)
			return true;
	return false;
}

int images_commit(struct images *images, const struct image_commit *commit,
                  struct image **out_image, struct error *err)
{
	struct layer_list list = { images, commit->tenant };
	struct image_name name;
	int rc = image_name_parse(commit->name, &name, err) ?: build_list(&list, commit, err);
	struct image_row row = { .tenant = commit->tenant,
		                 .name = name.text,
		                 .layers = list.ids,
		                 .layer_count = list.count };
	if (rc == 0)
		rc = images_put(images, row, commit->base->info.oci_config, out_image, err);
	for (size_t i = 0; i < list.made_count; i++) {
		AUTO_VOLUME struct volume *layer = list.made[i];
		if (rc < 0 || !is_listed(&list, volume_id(layer)))
			volume_discard(layer);
	}
	return rc;
}
