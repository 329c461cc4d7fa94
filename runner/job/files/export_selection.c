/* export_selection.c - chooses the entries of an export, and reads their content around its
 * holes. */
#include "runner/job/files/export.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/map.h"
#include "runner/job/context.h"
#include "runner/job/files/changes.h"

/* GNU tar reads each extent of a sparse file from the start of a block of this size, and libarchive
 * writes them with no gaps. The two agree only if extents are whole blocks. */
#define TAR_BLOCK ((uint64_t)512)

/* What is known of an item while the choice is made. */
struct export_candidate {
	const struct tree_snapshot_item *item;
	bool chosen;
	/* In the map by inode, if this is the first chosen name of a file that has several. */
	struct map_link link;
	const struct export_entry *entry;
};

static int compare_paths(const void *left, const void *right)
{
	const struct export_candidate *a = left, *b = right;
	return strcmp(a->item->path, b->item->path);
}

/* Returns NULL at the top. A parent's path is a prefix of its child's, so it sorts earlier. */
static struct export_candidate *find_parent(struct export_candidate *all,
                                            const struct export_candidate *child)
{
	const char *path = child->item->path, *slash = strrchr(path, '/');
	if (!slash)
		return NULL;
	size_t size = (size_t)(slash - path);
	return all +
	       LOWER_BOUND(at, (size_t)(child - all), strncmp(all[at].item->path, path, size) < 0);
}

static int choose_by_glob(const struct export_selection *selection, struct export_candidate *all,
                          const char *glob, struct error *err)
{
	bool matched = false;
	for (size_t i = 0; i < tree_snapshot_count(selection->snapshot); i++) {
		int rc = progress_report(&selection->progress, "choosing files", 0, 0, err);
		if (rc < 0)
			return rc;
		if (!export_glob_matches(glob, all[i].item->path))
			continue;
		matched = true;
		for (struct export_candidate *it = &all[i]; it && !it->chosen;
		     it = find_parent(all, it))
			it->chosen = true;
	}
	return matched ? 0
	               : error_msg(err, ENOENT, "the glob to include, '%.300s', matches nothing",
	                           glob);
}

/* Returns the earlier name of the same file. If there is none, returns NULL and records this name
 * for later ones to find. */
static const struct export_entry *find_first_name(struct map *by_inode,
                                                  struct export_candidate *candidate)
{
	const struct tree_snapshot_item *item = candidate->item;
	if (!S_ISREG(item->mode) || item->nlink < 2)
		return NULL;
	struct map_link *first = map_find(by_inode, item->ino);
	if (first)
		return CONTAINER_OF(first, struct export_candidate, link)->entry;
	map_add(by_inode, &candidate->link, item->ino);
	return NULL;
}

static void add_chosen_entries(struct export_selection *selection, struct export_candidate *all,
                               bool hard_links)
{
	CLEANUP(map_free) struct map by_inode = { 0 };
	for (size_t i = 0; i < tree_snapshot_count(selection->snapshot); i++) {
		if (!all[i].chosen)
			continue;
		struct export_entry *entry = &selection->entries[selection->count++];
		all[i].entry = entry;
		*entry = (struct export_entry){
			.item = all[i].item,
			.mode = all[i].item->mode & ~(mode_t)(S_ISUID | S_ISGID),
			.hard_link_target = hard_links ? find_first_name(&by_inode, &all[i]) : NULL,
		};
		if (export_entry_has_content(entry))
			selection->total += entry->item->size;
	}
}

int export_selection_init(struct export_selection *selection, struct jobs *jobs,
                          const struct catalog_entry *job, char *const *globs, bool hard_links,
                          struct error *err)
{
	int rc = jobs_snapshot_artifacts(jobs, job, &selection->snapshot, err);
	if (rc < 0)
		return rc;
	size_t count = tree_snapshot_count(selection->snapshot);
	AUTO_FREE struct export_candidate *all = calloc(count + 1, sizeof(*all));
	selection->entries = calloc(count + 1, sizeof(*selection->entries));
	selection->block = malloc(EXPORT_BLOCK_SIZE);
	if (!all || !selection->entries || !selection->block)
		return error_oom(err);
	for (size_t i = 0; i < count; i++)
		all[i] = (struct export_candidate){ tree_snapshot_at(selection->snapshot, i),
			                            !globs[0] };
	qsort(all, count, sizeof(*all), compare_paths);

	for (; rc == 0 && *globs; globs++) {
		AUTO_BUFFER struct buffer glob = { 0 };
		buffer_printf(&glob, "%s", *globs);
		rc = jobs_map_to_artifacts(jobs, job, &glob, err)
		             ?: choose_by_glob(selection, all, buffer_text(&glob), err);
	}
	if (rc == 0)
		add_chosen_entries(selection, all, hard_links);
	return rc;
}

void export_selection_free(struct export_selection *selection)
{
	tree_snapshot_free(selection->snapshot);
	free(selection->entries);
	free(selection->block);
}

bool export_entry_has_content(const struct export_entry *entry)
{
	return S_ISREG(entry->mode) && !entry->hard_link_target;
}

static int wrap_read_error(const struct export_entry *entry, int rc, struct error *err)
{
	return error_wrap(err, rc, "can't export '%.500s'", entry->item->path);
}

static int list_extents(struct content *content, struct buffer *out, struct error *err)
{
	for (uint64_t start = 0, end = 0; end < content_size(content);) {
		int rc = content_seek(content, end, false, &start, err);
		if (rc == -ENXIO)
			break;
		if (rc == 0)
			rc = content_seek(content, start, true, &end, err);
		if (rc < 0)
			return rc;
		start -= start % TAR_BLOCK;
		end = MIN(roundup(end, TAR_BLOCK), content_size(content));
		if (!buffer_append(out, &(struct export_extent){ start, end - start },
		                   sizeof(struct export_extent)))
			return error_oom(err);
	}
	return 0;
}

int export_reader_open(struct export_reader *reader, struct export_selection *selection,
                       const struct export_entry *entry, struct error *err)
{
	*reader = (struct export_reader){ selection, entry };
	int rc = tree_snapshot_open(selection->snapshot, entry->item, &reader->content, err);
	if (rc == 0)
		rc = list_extents(reader->content, &reader->extents, err);
	return rc < 0 ? wrap_read_error(entry, rc, err)
	              : export_reader_report_progress(reader, 0, err);
}

void export_reader_close(struct export_reader *reader)
{
	if (reader->entry)
		reader->selection->done += reader->entry->item->size;
	content_close(reader->content);
	buffer_free(&reader->extents);
}

int export_reader_report_progress(const struct export_reader *reader, uint64_t offset,
                                  struct error *err)
{
	const struct export_selection *selection = reader->selection;
	return progress_report(&selection->progress, "exporting", selection->done + offset,
	                       selection->total, err);
}

int export_reader_copy(struct export_reader *reader, export_block_fn *on_block, void *context,
                       struct error *err)
{
	char *block = reader->selection->block;
	BUFFER_EACH (const struct export_extent, extent, &reader->extents) {
		uint64_t end = extent->offset + extent->size;
		for (uint64_t offset = extent->offset; offset < end; offset += EXPORT_BLOCK_SIZE) {
			size_t size = MIN(EXPORT_BLOCK_SIZE, end - offset);
			int rc = content_read(reader->content, offset, block, size, err);
			if (rc < 0)
				return wrap_read_error(reader->entry, rc, err);
			rc = on_block(context, offset, block, size, err)
			             ?: export_reader_report_progress(reader, offset + size, err);
			if (rc < 0)
				return rc;
		}
	}
	return 0;
}

int jobs_snapshot_artifacts(struct jobs *jobs, const struct catalog_entry *job,
                            struct tree_snapshot **out_snapshot, struct error *err)
{
	AUTO_VOLUME struct volume *volume = NULL;
	int rc = volume_get(jobs->tree, job->volume, &volume, err)
	                 ?: mount_write_back(jobs->mount, volume, ALL_FILES, err);
	rc = rc ?: tree_snapshot_take(volume, LINKS_FOR_COPY, out_snapshot, err);
	return rc < 0 ? error_wrap(err, rc, "job %s", job->name) : 0;
}
