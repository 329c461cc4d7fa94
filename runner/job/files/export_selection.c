#include "runner/job/files/export.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/map.h"
#include "runner/api/control/reply_stream.h"

/* GNU tar reads each extent of a sparse file from the start of a block of this size, and libarchive
 * writes them with no gaps. The two agree only if extents are whole blocks. */
#define TAR_BLOCK ((uint64_t)512)

/* What is known of an item while the choice is made. */
struct candidate {
	const struct inventory_item *item;
	bool chosen;
	struct map_link link; /* by inode, if it is the first chosen name of a file with several */
	const struct member *member;
};

static int compare_paths(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return strcmp(a->item->path, b->item->path);
}

/* Its path is the start of its child's, so it sorts earlier. NULL at the top. */
static struct candidate *find_parent(struct candidate *all, const struct candidate *child)
{
	const char *path = child->item->path, *slash = strrchr(path, '/');
	if (!slash)
		return NULL;
	size_t size = (size_t)(slash - path);
	return all +
	       FIRST_NOT(at, (size_t)(child - all), strncmp(all[at].item->path, path, size) < 0);
}

static int choose(const struct selection *selection, struct candidate *all, const char *glob,
                  struct error *err)
{
	bool matched = false;
	for (size_t i = 0; i < inventory_count(selection->inventory); i++) {
		int rc = progress_report(&selection->progress, "choosing files", 0, 0, err);
		if (rc < 0)
			return rc;
		if (!glob_covers(glob, all[i].item->path))
			continue;
		matched = true;
		for (struct candidate *it = &all[i]; it && !it->chosen; it = find_parent(all, it))
			it->chosen = true;
	}
	return matched ? 0
	               : error_say(err, ENOENT, "the glob to include, '%.300s', matches nothing",
	                           glob);
}

/* The earlier name of the same file; or NULL, and then later names will find this one. */
static const struct member *find_original(struct map *by_inode, struct candidate *candidate)
{
	const struct inventory_item *item = candidate->item;
	if (!S_ISREG(item->mode) || item->nlink < 2)
		return NULL;
	struct map_link *first = map_find(by_inode, item->ino);
	if (first)
		return CONTAINER_OF(first, struct candidate, link)->member;
	map_add(by_inode, &candidate->link, item->ino);
	return NULL;
}

static void admit_chosen(struct selection *selection, struct candidate *all, bool hard_links)
{
	CLEANUP(map_free) struct map by_inode = { 0 };
	for (size_t i = 0; i < inventory_count(selection->inventory); i++) {
		if (!all[i].chosen)
			continue;
		struct member *member = &selection->members[selection->count++];
		all[i].member = member;
		*member = (struct member){
			.item = all[i].item,
			.mode = all[i].item->mode & ~(mode_t)(S_ISUID | S_ISGID),
			.original = hard_links ? find_original(&by_inode, &all[i]) : NULL,
		};
		if (member_has_content(member))
			selection->total += member->item->size;
	}
}

int selection_make(struct selection *selection, struct jobs *jobs, const struct catalog_entry *job,
                   char *const *globs, bool hard_links, struct error *err)
{
	int rc = jobs_take_inventory(jobs, job, &selection->inventory, err);
	if (rc < 0)
		return rc;
	size_t count = inventory_count(selection->inventory);
	AUTO_FREE struct candidate *all = calloc(count + 1, sizeof(*all));
	selection->members = calloc(count + 1, sizeof(*selection->members));
	selection->block = malloc(FEED_BLOCK);
	if (!all || !selection->members || !selection->block)
		return error_oom(err);
	for (size_t i = 0; i < count; i++)
		all[i] = (struct candidate){ inventory_at(selection->inventory, i), !globs[0] };
	qsort(all, count, sizeof(*all), compare_paths);

	for (; rc == 0 && *globs; globs++)
		rc = choose(selection, all, *globs, err);
	if (rc == 0)
		admit_chosen(selection, all, hard_links);
	return rc;
}

void selection_free(struct selection *selection)
{
	inventory_free(selection->inventory);
	free(selection->members);
	free(selection->block);
}

bool member_has_content(const struct member *member)
{
	return S_ISREG(member->mode) && !member->original;
}

static int unreadable(const struct member *member, int rc, struct error *err)
{
	return error_wrap(err, rc, "can't export '%.500s'", member->item->path);
}

static int map_content(struct content *content, struct buffer *out, struct error *err)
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
		if (!buffer_append(out, &(struct extent){ start, end - start },
		                   sizeof(struct extent)))
			return error_oom(err);
	}
	return 0;
}

int reading_open(struct reading *reading, struct selection *selection, const struct member *member,
                 struct error *err)
{
	*reading = (struct reading){ selection, member };
	int rc = inventory_open(selection->inventory, member->item, &reading->content, err);
	if (rc == 0)
		rc = map_content(reading->content, &reading->extents, err);
	return rc < 0 ? unreadable(member, rc, err) : reading_report(reading, 0, err);
}

void reading_close(struct reading *reading)
{
	if (reading->member)
		reading->selection->done += reading->member->item->size;
	content_close(reading->content);
	buffer_free(&reading->extents);
}

int reading_report(const struct reading *reading, uint64_t offset, struct error *err)
{
	const struct selection *selection = reading->selection;
	return progress_report(&selection->progress, "exporting", selection->done + offset,
	                       selection->total, err);
}

int reading_copy(struct reading *reading, block_taker *take, void *context, struct error *err)
{
	char *block = reading->selection->block;
	BUFFER_EACH (const struct extent, extent, &reading->extents) {
		uint64_t end = extent->offset + extent->size;
		for (uint64_t offset = extent->offset; offset < end; offset += FEED_BLOCK) {
			size_t size = MIN(FEED_BLOCK, end - offset);
			int rc = content_read(reading->content, offset, block, size, err);
			if (rc < 0)
				return unreadable(reading->member, rc, err);
			rc = take(context, offset, block, size, err)
			             ?: reading_report(reading, offset + size, err);
			if (rc < 0)
				return rc;
		}
	}
	return 0;
}
