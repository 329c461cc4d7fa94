/* accounts.h - finding a user in the text of a root's /etc/passwd and /etc/group.
 *
 * The text is a job's or an image's, so it is untrusted, and NSS is never used: that would load a
 * library of the job's. An account is plain data, which may be copied.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"

#define ACCOUNT_SANDBOX_NAME "sandbox" /* a second name for ACCOUNT_SANDBOX_ID */
#define ACCOUNT_SANDBOX_HOME "/sandbox"
#define ACCOUNT_ROOT_HOME "/root"

#define ACCOUNT_FILE_BYTES_MAX (4 * MIB) /* of /etc/passwd, and of /etc/group */

enum {
	ACCOUNT_SANDBOX_ID = 1000,
	ACCOUNT_IDS = 65536, /* every uid and gid that account_resolve() gives is below this */
	ACCOUNT_NAME_MAX = 255,
	ACCOUNT_PATH_MAX = 1023,
	ACCOUNT_GROUPS_MAX = 256,
};

struct sandbox_account {
	char name[ACCOUNT_NAME_MAX + 1]; /* none of the three is empty, or has ':' or a newline */
	char home[ACCOUNT_PATH_MAX + 1];
	char shell[ACCOUNT_PATH_MAX + 1];
	uint32_t uid, gid;
	bool is_listed;     /* the passwd text has an entry for `uid` */
	size_t group_count; /* supplementary groups, `gid` among them */
	uint32_t groups[ACCOUNT_GROUPS_MAX];
};

/* The account of a user that has no entry: "root" for uid 0, and otherwise "sandbox". */
struct sandbox_account account_default(uint32_t uid, uint32_t gid);

/* Resolves NAME or UID, with an optional :GROUP or :GID, as Docker does. Either text may be NULL.
 * "root" and "sandbox" always exist, as users and as groups, and so does any number. A uid with no
 * entry has gid 0 and the name "userUID", unless it is that of "sandbox". Naming a group leaves out
 * the user's other groups. -ENOENT for an unknown name, and -EINVAL for anything else; the error
 * names the fix. */
MUST_CHECK int account_resolve(const char *passwd_text, const char *group_text, const char *user,
                               struct sandbox_account *out_account, struct error *err);

/* As account_resolve(), with the files of the calling process's root. */
MUST_CHECK int account_look_up(const char *user, struct sandbox_account *out_account,
                               struct error *err);

/* The name of each id in a passwd or group file of the calling process's root, under the id in
 * decimal. A file that can't be read has none. NULL if out of memory. */
json_t *account_read_names(const char *path);

/* NULL if out of memory. */
json_t *account_encode(const struct sandbox_account *account);

/* False if the object is malformed. */
bool account_decode(const json_t *object, struct sandbox_account *out_account);
