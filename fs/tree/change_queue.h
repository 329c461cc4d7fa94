/* change_queue.h - which of a job's paths may no longer be as their records say.
 *
 * News wait a moment before they are due, so that a file which is renamed into place, or removed at
 * once, is looked at only where it ends up.
 *
 * Locking: one thread reads a volume's news. Any thread may make the other calls.
 */
#pragma once

#include <sys/stat.h>

#include "fs/tree/tree.h"

/* Between these two the volume has a reader. The second ends every wait for news, or for them to
 * be published. */
void news_begin(struct volume *volume);
void news_end(struct volume *volume);

/* Start it zeroed. */
struct bulletin {
	struct volume_row volume; /* whose epoch stays until the bulletin is published */
	struct buffer paths;      /* of files and links that are new there, each with its NUL */
	struct buffer inos;       /* of those that have changed, moved or gone (uint64_t) */
	bool everything;          /* any other record may be wrong too */
	uint64_t looked_at;       /* for the reader to set: how many paths it turned into */
	uint64_t cost;
	uint64_t count; /* of all news up to its last */
};

/* Waits for news that are due, and takes a few hundred. False once they have ended. */
bool news_take(struct volume *volume, struct bulletin *out_bulletin);

/* Says that its records were submitted, and what they replaced of earlier epochs. Frees it. */
void news_published(struct volume *volume, struct bulletin *bulletin, uint64_t replaced_bytes);

/* Records that are still to be made aren't counted against the store's room, so they must stay few.
 * If they aren't, this returns true, and completes once some more are made. */
bool news_hold(struct volume *volume, struct completion then);

/* Makes every path news. */
void news_doubt_everything(struct volume *volume);

/* Waits, until a steady deadline, for the next commit to hold the records of all changes so far.
 * With `prod` the reader gets a bulletin even if there are none. */
void volume_catch_up(struct volume *volume, bool prod, int64_t deadline);

/* What is at a path now. */
struct sighting {
	uint64_t ino;
	mode_t mode; /* 0 for nothing */
	uint64_t size;
	bool settled, cut;
	int64_t tenant, blob, author, changed_at;
	struct buffer target; /* of a link */
	struct buffer pins;   /* of `blob` */
	struct store *store;
};

/* Each starts with a zeroed sighting. A path is relative and clean, and no link is followed. */
MUST_CHECK int volume_sight(struct volume *volume, const char *path, struct sighting *out_sighting,
                            struct error *err);
MUST_CHECK int volume_sight_inode(struct volume *volume, uint64_t ino,
                                  struct sighting *out_sighting, struct error *err);
void sighting_free(struct sighting *sighting);

#define AUTO_SIGHTING CLEANUP(sighting_free)

/* Whether the root has this name, as far as it was read. Nothing in an unread root has changed. */
bool volume_is_known_to_have(struct volume *volume, const char *name);
