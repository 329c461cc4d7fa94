/* A job's events.jsonl, read from the last commit. The file only grows, so `tail -f` follows it.
 *
 * Its lines are the stored ones with `host_path` added, so an offset can be found only by reading
 * all that comes before it. The most recently read jobs keep an index of offsets. All of this runs
 * on the one thread of QUEUE_EVENTS, and so needs no lock. A request that has much to index goes to
 * the back of the queue after each step, so that a large file delays no other.
 */
#include <string.h>

#include "fs/artifact/event_log.h"
#include "fs/artifact/host_path.h"
#include "fs/base/cleanup.h"
#include "fs/mount/internal.h"
#include "fs/store/tables/event_rows.h"

enum {
	INDEXES_MAX = 1024,
	POSITION_EVERY = 32 * KIB,
	INDEX_STEP_BYTES = 256 * KIB
};

struct event_index {
	struct list link;
	struct catalog_entry job;
	/* struct event_position, in order. The start of the file has none. */
	struct buffer positions;
	struct event_position end; /* The end of what was indexed so far. */
	bool is_in_use; /* A queued request would have to start over if this index were freed. */
};

static void index_free(struct list *link)
{
	struct event_index *index = CONTAINER_OF(link, struct event_index, link);
	list_remove(link);
	buffer_free(&index->positions);
	free(index);
}

void events_file_free_indexes(struct mount *mount)
{
	for (struct list *link; (link = list_pop(&mount->event_indexes));)
		index_free(link);
}

/* Finds or makes the job's index, and moves it to the end of the list as the most recent. */
static int find_index(struct mount *mount, int64_t job, struct event_index **out_index,
                      struct error *err)
{
	struct event_index *index = NULL, *oldest = NULL;
	size_t count = 0;
	LIST_EACH (link, &mount->event_indexes) {
		struct event_index *each = CONTAINER_OF(link, struct event_index, link);
		if (each->job.volume == job)
			index = each;
		if (!oldest && !each->is_in_use)
			oldest = each;
		count++;
	}
	if (!index) {
		struct catalog_entry entry;
		if (!catalog_get(mount->config.catalog, job, &entry))
			return error_msg(err, ESTALE, "the job is gone");
		if (count >= INDEXES_MAX && oldest)
			index_free(&oldest->link);
		index = calloc(1, sizeof(*index));
		if (!index)
			return error_oom(err);
		index->job = entry;
		list_init(&index->link);
	}
	list_push(&mount->event_indexes, &index->link);
	*out_index = index;
	return 0;
}

/* Gives the next few lines after a position, and moves it past them. Returns 0 at the end. */
static int read_lines(struct mount *mount, const struct event_index *index,
                      struct event_position *position, struct buffer *out_lines, struct error *err)
{
	AUTO_BUFFER struct buffer stored = { 0 };
	uint64_t id = position->id;
	int rc = event_log_read(mount->config.store, index->job.volume, &id, &stored, err);
	if (rc <= 0)
		return rc;
	host_path_add_to_events(mount->jobs_path, index->job.name, &stored, out_lines);
	if (out_lines->failed)
		return error_oom(err);
	*position = (struct event_position){ id, position->offset + out_lines->size };
	return 1;
}

/* The last indexed position that isn't past the offset. */
static struct event_position position_before(const struct event_index *index, uint64_t offset)
{
	const struct event_position *positions =
		BUFFER_ITEMS(&index->positions, struct event_position);
	size_t after = LOWER_BOUND(at, BUFFER_COUNT(&index->positions, struct event_position),
	                           positions[at].offset <= offset);
	return after > 0 ? positions[after - 1] : (struct event_position){ 0 };
}

/* Gives the job's index, and extends it to the last commit. Returns EVENTS_UNFINISHED if that takes
 * further steps. */
static int update_index(struct mount *mount, int64_t job, struct event_index **out_index,
                        struct error *err)
{
	int rc = find_index(mount, job, out_index, err);
	if (rc != 0)
		return rc;
	struct event_index *index = *out_index;
	uint64_t limit = index->end.offset + INDEX_STEP_BYTES;
	do {
		AUTO_BUFFER struct buffer lines = { 0 };
		if (index->end.offset - position_before(index, UINT64_MAX).offset >= POSITION_EVERY)
			buffer_append(&index->positions, &index->end, sizeof(index->end));
		rc = read_lines(mount, index, &index->end, &lines, err);
	} while (rc > 0 && index->end.offset < limit);
	index->is_in_use = rc > 0;
	return rc > 0 ? EVENTS_UNFINISHED : rc;
}

int events_file_size(struct mount *mount, int64_t job, off_t *out_size, struct error *err)
{
	struct event_index *index = NULL;
	int rc = update_index(mount, job, &index, err);
	if (rc == 0)
		*out_size = (off_t)index->end.offset;
	return rc;
}

/* Uses direct I/O, because the file may have grown past the size that the kernel has cached. */
void events_file_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	info->direct_io = true;
	reply_open_bare(request, id, info);
}

struct event_read {
	struct work work;
	fuse_req_t request;
	int64_t job;
	uint64_t offset;
	size_t size;
};

static int read_range(struct mount *mount, const struct event_read *read, struct buffer *out,
                      struct error *err)
{
	struct event_index *index = NULL;
	int rc = update_index(mount, read->job, &index, err);
	if (rc != 0 || read->offset >= index->end.offset)
		return rc;
	struct event_position position = position_before(index, read->offset);
	while (out->size < read->size) {
		AUTO_BUFFER struct buffer lines = { 0 };
		uint64_t skipped = read->offset + out->size - position.offset;
		rc = read_lines(mount, index, &position, &lines, err);
		if (rc <= 0)
			return rc;
		if (skipped < lines.size &&
		    !buffer_append(out, lines.data + skipped,
		                   MIN(lines.size - skipped, read->size - out->size)))
			return error_oom(err);
	}
	return 0;
}

static void answer_read(struct mount *mount, struct work *work)
{
	const struct event_read *read = CONTAINER_OF(work, struct event_read, work);
	struct error err;
	AUTO_BUFFER struct buffer bytes = { 0 };
	int rc = read_range(mount, read, &bytes, &err);
	if (rc == EVENTS_UNFINISHED)
		events_file_read(read->request, read->job, read->offset, read->size);
	else if (rc == 0 || bytes.size > 0)
		fuse_reply_buf(read->request, bytes.data, bytes.size);
	else
		reply_status(read->request, rc == -ESTALE ? -ENOENT : rc, &err);
}

void events_file_read(fuse_req_t request, int64_t job, uint64_t offset, size_t size)
{
	struct event_read read = { { .run = answer_read }, request, job, offset, size };
	work_add_request(request, QUEUE_EVENTS, &read.work, sizeof(read));
}
