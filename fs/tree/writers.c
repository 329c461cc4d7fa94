#include "fs/tree/writers.h"

#include "fs/base/clock.h"
#include "fs/tree/internal.h"

/* The kernel closes a dead process's files at once. When no handle has been closed for this long,
 * the remaining ones belong to a process on the host. */
#define WRITER_TIMEOUT (2 * SECOND)

/* How long an answer of `command_of` is reused, since asking costs a third as much as making a
 * file. No process id is reused so soon. */
#define LAST_WRITER_VALID_FOR (2 * MILLISECOND)

struct recorded_writer {
	uint32_t command;
	uint64_t ino;
};

int64_t command_id(const struct volume *volume, uint32_t command)
{
	return volume->row.id << 32 | command;
}

void volume_set_writer_hooks(struct volume *volume, const struct writer_hooks *writer_hooks)
{
	HOLD(&volume->lock);
	volume->writer_hooks = writer_hooks ? *writer_hooks : (struct writer_hooks){ 0 };
}

static uint64_t count_kills(struct volume *volume)
{
	if (volume->writer_hooks.kills)
		volume->kills = volume->writer_hooks.kills(volume->writer_hooks.context);
	return volume->kills;
}

bool volume_is_interrupted(const struct volume *volume, uint32_t command)
{
	ASSERT_HELD(&volume->lock);
	BUFFER_EACH (uint32_t, interrupted, &volume->interrupted_commands)
		if (*interrupted == command)
			return true;
	return volume->all_interrupted;
}

uint32_t volume_command_of(struct volume *volume, pid_t pid)
{
	ASSERT_HELD(&volume->lock);
	const struct writer_hooks *writer_hooks = &volume->writer_hooks;
	struct last_writer *last = &volume->last_writer;
	if (!pid || !writer_hooks->command_of)
		return 0;
	int64_t now = clock_steady();
	if (pid != last->pid || now - last->asked_at > LAST_WRITER_VALID_FOR) {
		*last = (struct last_writer){
			now, pid, writer_hooks->command_of(writer_hooks->context, pid)
		};
		count_kills(volume);
	}
	return last->command;
}

void writer_add(struct handle *handle, pid_t pid)
{
	ASSERT_HELD(&handle->file->volume->lock);
	struct file *file = handle->file;
	struct volume *volume = file->volume;
	handle->command = volume_command_of(volume, pid);
	handle->kills = volume->kills;
	list_push(&volume->writers, &handle->writer_link);
	file->command = handle->command;
	if (file->command && file->unsealed && !file->node->row.author) /* It just made the file. */
		file->node->row.author = command_id(volume, file->command);
	/* A new file is scheduled for an early seal, in case nobody opens it. Cancel that, as it
	 * would split a stream of writes. */
	if (file->writers == 0 && file->node->row.size == 0 && !file->written)
		list_remove(&file->unfinalized_link);
	file->writers++;
	file_update_state(file);
	if (volume_is_interrupted(volume, handle->command))
		node_set_incomplete(volume, file->node, true);
}

/* Uses the cached count of kills, since counting for each write would cost as much as the write. */
void writer_note_write(struct handle *handle)
{
	ASSERT_HELD(&handle->file->volume->lock);
	handle->kills = handle->file->volume->kills;
	handle->file->command = handle->command;
}

void writer_remove(struct handle *handle)
{
	ASSERT_HELD(&handle->file->volume->lock);
	struct file *file = handle->file;
	if (count_kills(file->volume) != handle->kills)
		node_set_incomplete(file->volume, file->node, true);
	list_remove(&handle->writer_link);
	file->writers--;
	file_update_state(file);
	pthread_cond_broadcast(&file->volume->writer_left);
}

/* Gives the node of the writer at `link`, or NULL if the writer isn't the command's. */
static struct node *written_by(struct list *link, uint32_t command)
{
	const struct handle *handle = CONTAINER_OF(link, struct handle, writer_link);
	return command == ALL_COMMANDS || handle->command == command ? handle->file->node : NULL;
}

bool volume_has_writers(struct volume *volume)
{
	HOLD(&volume->lock);
	return !list_empty(&volume->writers);
}

void volume_mark_incomplete(struct volume *volume, uint32_t command)
{
	HOLD(&volume->lock);
	if (command == ALL_COMMANDS)
		volume->all_interrupted = true;
	else if (!volume_is_interrupted(volume, command))
		buffer_append(&volume->interrupted_commands, &command, sizeof(command));
	LIST_EACH (link, &volume->writers)
		if (written_by(link, command))
			node_set_incomplete(volume, written_by(link, command), true);
}

/* Drops the recorded writers of a command or, if `command` is NULL, of an inode. */
static void drop_recorded(struct volume *volume, const uint32_t *command, uint64_t ino)
{
	size_t kept = 0;
	BUFFER_EACH (struct recorded_writer, writer, &volume->recorded_writers)
		if (command ? writer->command != *command : writer->ino != ino)
			BUFFER_ITEMS(&volume->recorded_writers, struct recorded_writer)
	[kept++] = *writer;
	volume->recorded_writers.size = kept * sizeof(struct recorded_writer);
}

void volume_forget_recorded(struct volume *volume, uint64_t ino)
{
	ASSERT_HELD(&volume->lock);
	drop_recorded(volume, NULL, ino);
}

void volume_record_writers(struct volume *volume, uint32_t command)
{
	HOLD(&volume->lock);
	drop_recorded(volume, &command, 0);
	LIST_EACH (link, &volume->writers) {
		const struct node *node = written_by(link, command);
		if (node)
			buffer_append(&volume->recorded_writers,
			              &(struct recorded_writer){ command, node->row.ino },
			              sizeof(struct recorded_writer));
	}
}

void volume_mark_recorded_incomplete(struct volume *volume, uint32_t command)
{
	HOLD(&volume->lock);
	BUFFER_EACH (struct recorded_writer, writer, &volume->recorded_writers)
		if (writer->command == command && node_cached(volume, writer->ino))
			node_set_incomplete(volume, node_cached(volume, writer->ino), true);
	drop_recorded(volume, &command, 0);
}

static size_t count_writers(struct volume *volume, uint32_t command)
{
	size_t count = 0;
	LIST_EACH (link, &volume->writers)
		count += written_by(link, command) != NULL;
	return count;
}

static bool has_writer(struct volume *volume, uint32_t command)
{
	LIST_EACH (link, &volume->writers)
		if (written_by(link, command))
			return true;
	return false;
}

static void wait_for_writers(struct volume *volume, uint32_t command)
{
	struct store *store = volume->tree->store;
	int64_t deadline = clock_steady() + WRITER_TIMEOUT;
	for (size_t before = count_writers(volume, command); has_writer(volume, command);) {
		if (cond_wait_until(&volume->writer_left, &volume->lock, deadline))
			continue;
		size_t now = count_writers(volume, command);
		/* A congested store may hold back a mapping's last pages, and with them the
		 * close. */
		if (now >= before && !(store_congested(store) && store_fault(store, NULL) == 0))
			return;
		before = now;
		deadline = clock_steady() + WRITER_TIMEOUT;
	}
}

void volume_wait_for_writers(struct volume *volume, uint32_t command)
{
	HOLD(&volume->lock);
	wait_for_writers(volume, command);
	struct buffer *interrupted = &volume->interrupted_commands;
	for (size_t at = 0; at < BUFFER_COUNT(interrupted, uint32_t); at++)
		if (BUFFER_ITEMS(interrupted, uint32_t)[at] == command)
			buffer_splice(interrupted, at * sizeof(command), sizeof(command), NULL, 0);
}
