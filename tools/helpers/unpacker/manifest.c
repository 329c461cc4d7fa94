#include "tools/helpers/unpacker/manifest.h"

#include <inttypes.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/image/unpacker_protocol.h"
#include "tools/helpers/unpacker/platform.h"

/* Registries take manifests of up to 4 MiB. */
#define DOCUMENT_BYTES_MAX STREAM_CONFIG_BYTES_MAX
#define ALL_DOCUMENTS_BYTES_MAX (64 * MIB)

enum {
	INDEX_DEPTH_MAX = 8,
	DOCUMENTS_MAX = 1000,
	LISTED_BYTES_MAX = 400, /* of the names or platforms in an error */
};

struct image_search {
	struct image_members *members;
	const char *ref;
	bool has_bare_blobs; /* as in skopeo's `dir:`: at the top, named by their hex digits */
	uint64_t documents, bytes;
	struct buffer names;     /* of all images, for an error */
	struct buffer platforms; /* of the images that were passed over, for an error */

	json_t *manifest; /* of the image that was found: OCI's, or an item of Docker's list */
	json_t *config;
	struct buffer config_bytes;
	struct error *err;
};

static void end_search(struct image_search *search)
{
	buffer_free(&search->names);
	buffer_free(&search->platforms);
	buffer_free(&search->config_bytes);
	json_decref(search->manifest);
	json_decref(search->config);
}

/* Adds an item to a list such as "a, b", unless it is there. A long list ends in "...". */
static void add_to_list(struct buffer *list, const char *item)
{
	AUTO_BUFFER struct buffer framed = { 0 };
	AUTO_BUFFER struct buffer all = { 0 };
	if (!item || list->size > LISTED_BYTES_MAX || !buffer_printf(&framed, ", %.140s,", item) ||
	    !buffer_printf(&all, ", %s,", buffer_text(list)) || strstr(all.data, framed.data))
		return;
	buffer_printf(list, "%s%.140s", list->size ? ", " : "", item);
	if (list->size > LISTED_BYTES_MAX)
		buffer_printf(list, ", ...");
}

/* Reads a JSON file into `bytes` and parses it. `digest` may be none. */
static int load_document(struct image_search *search, const char *name,
                         const struct oci_digest *digest, struct buffer *bytes, json_t **out_value)
{
	int rc = members_read(search->members, name, DOCUMENT_BYTES_MAX, bytes, search->err);
	if (rc < 0)
		return rc;
	search->bytes += bytes->size;
	if (++search->documents > DOCUMENTS_MAX || search->bytes > ALL_DOCUMENTS_BYTES_MAX)
		return error_msg(search->err, EFBIG,
		                 "its indexes name more than %d manifests, or 64 MiB of them: "
		                 "copy one image out of it with skopeo",
		                 DOCUMENTS_MAX);
	struct oci_digest found = oci_digest_of(digest, bytes->data, bytes->size);
	if (*digest->text && strcmp(found.text, digest->text) != 0)
		return error_msg(search->err, EINVAL,
		                 "the digest of '%.200s' is %s, which is wrong" FETCH_AGAIN, name,
		                 found.text);
	json_error_t fault;
	*out_value = json_load_replacing(bytes->data, bytes->size, NULL, &fault);
	if (!*out_value)
		return error_msg(search->err, EINVAL, "'%.200s' is not JSON (%s)" FETCH_AGAIN, name,
		                 fault.text);
	return 0;
}

static int load_top_document(struct image_search *search, const char *name, json_t **out_value)
{
	AUTO_BUFFER struct buffer bytes = { 0 };
	return load_document(search, name, &(struct oci_digest){ 0 }, &bytes, out_value);
}

/* Whether a descriptor's media type has that part, or is left out. OCI's and Docker's types differ
 * only around these parts. */
static bool has_type(const json_t *descriptor, const char *part)
{
	return strstr(json_get_text(descriptor, "mediaType") ?: part, part);
}

/* An index may list blobs of any type, which a reader must pass over. */
static bool may_lead_to_image(const json_t *descriptor)
{
	return has_type(descriptor, ".manifest.") || has_type(descriptor, ".index.");
}

struct blob_name {
	char text[sizeof(struct blob_path) + sizeof(".manifest.json")];
};

static struct blob_name blob_name(const struct image_search *search, const json_t *descriptor,
                                  const struct oci_digest *digest)
{
	struct blob_path path = oci_digest_path(digest);
	struct blob_name name;
	if (search->has_bare_blobs)
		(void)snprintf(name.text, sizeof(name.text), "%s%s", strrchr(path.text, '/') + 1,
		               may_lead_to_image(descriptor) ? ".manifest.json" : "");
	else
		(void)snprintf(name.text, sizeof(name.text), "%s", path.text);
	return name;
}

static bool has_blob(const struct image_search *search, const json_t *descriptor)
{
	struct oci_digest digest;
	if (oci_digest_parse(json_get_text(descriptor, "digest"), &digest, NULL) < 0)
		return true; /* load_blob() reports it */
	return members_has(search->members, blob_name(search, descriptor, &digest).text);
}

static int check_size(struct image_search *search, const json_t *descriptor, uint64_t size)
{
	uint64_t expected = json_get_count(descriptor, "size");
	if (size == expected)
		return 0;
	return error_msg(search->err, EINVAL,
	                 "the blob %s has %" PRIu64
	                 " bytes, but its size should be %" PRIu64 FETCH_AGAIN,
	                 json_get_text(descriptor, "digest"), size, expected);
}

static int load_blob(struct image_search *search, const json_t *descriptor, struct buffer *bytes,
                     json_t **out_value)
{
	struct oci_digest digest;
	int rc = oci_digest_parse(json_get_text(descriptor, "digest"), &digest, search->err);
	if (rc < 0)
		return rc;
	struct blob_name name = blob_name(search, descriptor, &digest);
	return load_document(search, name.text, &digest, bytes, out_value)
	               ?: check_size(search, descriptor, bytes->size);
}

/* `platform` is a descriptor's, or a configuration. What it doesn't say is taken to fit. */
static bool fits_machine(struct image_search *search, const json_t *platform)
{
	const char *os = json_get_text_or_empty(platform, "os");
	const char *architecture = json_get_text_or_empty(platform, "architecture");
	bool has_our_cpu = !*architecture || strcmp(architecture, PLATFORM_ARCHITECTURE) == 0 ||
	                   strcmp(architecture, PLATFORM_MACHINE) == 0;
	if (has_our_cpu && (!*os || strcmp(os, "linux") == 0))
		return true;
	AUTO_BUFFER struct buffer name = { 0 };
	if (strcmp(os, "unknown") != 0 && buffer_printf(&name, "%s/%s", os, architecture))
		add_to_list(&search->platforms, name.data);
	return false;
}

/* Takes the image if it is for this machine. Returns 1 if so, and 0 if not. */
static int consider(struct image_search *search, json_t *manifest, json_t *config,
                    struct buffer *config_bytes)
{
	if (!fits_machine(search, config))
		return 0;
	if (!search->manifest) {
		search->manifest = json_incref(manifest);
		search->config = json_incref(config);
		search->config_bytes = *config_bytes;
		*config_bytes = (struct buffer){ 0 };
		return 1;
	}
	if (json_equal(config, search->config))
		return 1;
	return error_msg(search->err, EINVAL, "it holds several images: choose one with --ref (%s)",
	                 buffer_text(&search->names));
}

/* Signatures, attestations and other artifacts have manifests too. Some old Docker images give
 * their configuration the type application/octet-stream. */
static bool is_image_manifest(const json_t *manifest)
{
	const json_t *config = json_object_get(manifest, "config");
	return !json_object_get(manifest, "artifactType") &&
	       (has_type(config, ".image.config.") || has_type(config, ".container.image.") ||
	        has_type(config, "/octet-stream")) &&
	       has_type(json_array_get(json_object_get(manifest, "layers"), 0), ".tar");
}

static int search_manifest(struct image_search *search, json_t *manifest)
{
	if (json_object_get(manifest, "fsLayers"))
		return error_msg(search->err, EINVAL,
		                 "its manifest has Docker's old schema 1: "
		                 "convert it with 'skopeo copy --format oci'");
	if (!is_image_manifest(manifest))
		return 0;
	AUTO_BUFFER struct buffer bytes = { 0 };
	AUTO_JSON json_t *config = NULL;
	return load_blob(search, json_object_get(manifest, "config"), &bytes, &config)
	               ?: consider(search, manifest, config, &bytes);
}

/* Whether `ref` is the end of a name, such as "debian:12" or "12" of "registry.example/debian:12".
 * ":latest" may be left out. */
static bool ref_matches(const char *ref, const char *name)
{
	for (const char *part = name;; part++) {
		if (text_starts(part, ref) &&
		    (!part[strlen(ref)] || strcmp(part + strlen(ref), ":latest") == 0))
			return true;
		part = strpbrk(part, "/:");
		if (!part)
			return false;
	}
}

static const char *annotation(const json_t *descriptor, const char *key)
{
	return json_get_text(json_object_get(descriptor, "annotations"), key);
}

/* The names of an item of index.json or of Docker's list, the best first. NULL for no memory. */
static json_t *names_of(const json_t *item)
{
	json_t *tags = json_object_get(item, "RepoTags");
	if (json_array_size(tags) > 0)
		return json_incref(tags);
	return json_pack("[s*, s*, s*, s*]", annotation(item, "io.containerd.image.name"),
	                 annotation(item, "org.opencontainers.image.ref.name"),
	                 json_get_text(item, "digest"), json_get_text(item, "Config"));
}

/* Whether one of the item's names is the ref: exactly, or else in part. */
static bool is_named(const json_t *item, const char *ref, bool exactly)
{
	AUTO_JSON json_t *names = names_of(item);
	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i)) ?: "";
		if (exactly ? strcmp(name, ref) == 0 : ref_matches(ref, name))
			return true;
	}
	return false;
}

/* Gives the items that the ref names, or all of them if there is no ref. */
static int select_by_ref(struct image_search *search, json_t *items, json_t **out_selected)
{
	size_t count = json_array_size(items);
	for (size_t i = 0; i < count; i++) {
		AUTO_JSON json_t *names = names_of(json_array_get(items, i));
		add_to_list(&search->names, json_string_value(json_array_get(names, 0)));
	}
	AUTO_JSON json_t *selected = search->ref ? json_array() : json_incref(items);
	for (int exactly = 1; search->ref && exactly >= 0 && !json_array_size(selected); exactly--)
		for (size_t i = 0; i < count; i++)
			if (is_named(json_array_get(items, i), search->ref, exactly) &&
			    json_array_append(selected, json_array_get(items, i)) < 0)
				return error_oom(search->err);
	if (search->ref && json_array_size(selected) == 0)
		return error_msg(search->err, EINVAL,
		                 "it has no image named '%.200s': choose one with --ref (%s)",
		                 search->ref, buffer_text(&search->names));
	*out_selected = TAKE(selected);
	return 0;
}

/* Every CPU of the architecture runs these variants. */
static bool is_baseline(const json_t *platform)
{
	const char *variant = json_get_text_or_empty(platform, "variant");
	return !*variant || strcmp(variant, "v1") == 0 || strcmp(variant, "v8") == 0;
}

/* A nested index lists one image for several platforms, so its first fit is taken. The top one may
 * list several images, and all are considered. Returns 1 if one fits, and 0 if none does. */
/* NOLINTNEXTLINE(misc-no-recursion): INDEX_DEPTH_MAX bounds it */
static int search_index(struct image_search *search, const json_t *descriptors, int depth)
{
	if (depth > INDEX_DEPTH_MAX)
		return error_msg(search->err, EINVAL,
		                 "its indexes are nested deeper than %d: "
		                 "copy one image out of it with skopeo",
		                 INDEX_DEPTH_MAX);
	size_t count = json_array_size(descriptors);
	bool is_found = false;
	/* Two passes: the baseline variants, and then the others. */
	for (size_t i = 0; i < 2 * count && !(is_found && (depth > 0 || i == count)); i++) {
		const json_t *descriptor = json_array_get(descriptors, i % count);
		const json_t *platform = json_object_get(descriptor, "platform");
		if (is_baseline(platform) != (i < count) || !may_lead_to_image(descriptor))
			continue;
		/* `docker save` lists all of an image's platforms, but has only the pulled ones. */
		if ((depth > 0 && !has_blob(search, descriptor)) || !fits_machine(search, platform))
			continue;
		AUTO_BUFFER struct buffer bytes = { 0 };
		AUTO_JSON json_t *document = NULL;
		int rc = load_blob(search, descriptor, &bytes, &document);
		const json_t *nested = json_object_get(document, "manifests");
		if (rc == 0)
			rc = nested ? search_index(search, nested, depth + 1)
			            : search_manifest(search, document);
		if (rc < 0)
			return rc;
		is_found |= rc > 0;
	}
	return is_found;
}

/* The digest that a name in a Docker archive implies, or none: "HEX.json", "sha256:HEX" and
 * "blobs/sha256/HEX" are in use. */
static struct oci_digest digest_in_name(const char *name)
{
	const char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
	struct oci_digest text, digest = { 0 };
	(void)snprintf(text.text, sizeof(text.text), "%s%.*s",
	               strchr(base, ':') ? "" : "sha256:", (int)strcspn(base, "."), base);
	IGNORE_RESULT(oci_digest_parse(text.text, &digest, NULL));
	return digest;
}

static int search_docker_list(struct image_search *search, const json_t *items)
{
	for (size_t i = 0; i < json_array_size(items); i++) {
		json_t *item = json_array_get(items, i);
		const char *name = json_get_text_or_empty(item, "Config");
		struct oci_digest digest = digest_in_name(name);
		AUTO_BUFFER struct buffer bytes = { 0 };
		AUTO_JSON json_t *config = NULL;
		int rc = load_document(search, name, &digest, &bytes, &config)
		                 ?: consider(search, item, config, &bytes);
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* `item` is a descriptor, or a name in a Docker archive, which only the diff_id checks. */
static int find_layer(struct image_search *search, const json_t *item, struct source_blob *layer)
{
	if (json_is_string(item))
		return members_find(search->members, json_string_value(item), &layer->range,
		                    search->err);
	if (strstr(json_get_text_or_empty(item, "mediaType"), "+encrypted"))
		return error_msg(search->err, EINVAL,
		                 "it is encrypted: decrypt it with 'skopeo copy --decryption-key'");
	int rc = oci_digest_parse(json_get_text(item, "digest"), &layer->digest, search->err);
	if (rc < 0)
		return rc;
	struct blob_name name = blob_name(search, item, &layer->digest);
	return members_find(search->members, name.text, &layer->range, search->err)
	               ?: check_size(search, item, layer->range.size);
}

static int find_layers(struct image_search *search, struct buffer *layers)
{
	const json_t *items = json_object_get(search->manifest, "layers")
	                              ?: json_object_get(search->manifest, "Layers");
	const json_t *rootfs = json_object_get(search->config, "rootfs");
	const json_t *diff_ids = json_object_get(rootfs, "diff_ids");
	size_t count = json_array_size(items);
	if (count > STREAM_LAYERS_MAX)
		return error_msg(search->err, EFBIG, "it has more than %d layers: squash them",
		                 STREAM_LAYERS_MAX);
	if (!rootfs || json_array_size(diff_ids) != count)
		return error_msg(
			search->err, EINVAL,
			"its manifest has %zu layers, but its configuration has %s" FETCH_AGAIN,
			count, rootfs ? "another number of diff_ids" : "no rootfs");
	for (size_t i = 0; i < count; i++) {
		struct source_blob layer = { 0 };
		const char *diff_id = json_string_value(json_array_get(diff_ids, i));
		int rc = oci_digest_parse(diff_id, &layer.diff_id, search->err)
		                 ?: find_layer(search, json_array_get(items, i), &layer);
		if (rc < 0)
			return error_wrap(search->err, rc, "layer %zu of %zu", i + 1, count);
		buffer_append(layers, &layer, sizeof(layer));
	}
	return layers->failed ? error_oom(search->err) : 0;
}

/* Returns 1 after searching manifest.json, or 0 if there is none that describes an image: a root
 * file system may have a file of that name too. */
static int search_manifest_file(struct image_search *search)
{
	AUTO_JSON json_t *document = NULL;
	AUTO_JSON json_t *selected = NULL;
	int rc = load_top_document(search, "manifest.json", &document);
	if (rc < 0)
		return rc != -ENOENT && members_has(search->members, "repositories") ? rc : 0;
	if (json_object_get(json_array_get(document, 0), "Config")) {
		rc = select_by_ref(search, document, &selected)
		             ?: search_docker_list(search, selected);
		return rc < 0 ? rc : 1;
	}
	if (!json_object_get(document, "schemaVersion") || !members_has(search->members, "version"))
		return 0;
	search->has_bare_blobs = true;
	const json_t *platforms = json_object_get(document, "manifests");
	rc = platforms ? search_index(search, platforms, 1) : search_manifest(search, document);
	return rc < 0 ? rc : 1;
}

/* Docker writes both an index and its own list, and only the index has every platform. A layout
 * may lack the file oci-layout, and a root file system may have an index.json of another kind. */
static int search_members(struct image_search *search)
{
	AUTO_JSON json_t *index = NULL;
	AUTO_JSON json_t *selected = NULL;
	int rc = load_top_document(search, "index.json", &index);
	json_t *descriptors = json_object_get(index, "manifests");
	bool is_index = descriptors && json_object_get(index, "schemaVersion");
	if (!is_index && !members_has(search->members, "oci-layout"))
		return search_manifest_file(search);
	if (rc < 0)
		return rc;
	if (json_array_size(descriptors) == 0)
		rc = search_manifest_file(search);
	else
		rc = select_by_ref(search, descriptors, &selected)
		             ?: search_index(search, selected, 0);
	return rc < 0 ? rc : 1;
}

int manifest_choose(struct image_members *members, const char *ref, struct chosen_image *image,
                    struct error *err)
{
	CLEANUP(end_search) struct image_search search = { members, ref, .err = err };
	int rc = search_members(&search);
	if (rc <= 0)
		return rc;
	if (!search.manifest && search.platforms.size > 0)
		return error_msg(
			err, ENOEXEC,
			"it is built for %s, but this machine is linux/" PLATFORM_ARCHITECTURE
			": pull or build it with --platform linux/" PLATFORM_ARCHITECTURE,
			search.platforms.data);
	if (!search.manifest)
		return error_msg(err, EINVAL, "it lists no container image" FETCH_AGAIN);
	image->config = search.config_bytes;
	search.config_bytes = (struct buffer){ 0 };
	return find_layers(&search, &image->layers) ?: 1;
}

void chosen_image_free(struct chosen_image *image)
{
	buffer_free(&image->config);
	buffer_free(&image->layers);
}
