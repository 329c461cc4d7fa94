#include "runner/sandbox/common/accounts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "runner/sandbox/common/procfs.h"

/* The fields of passwd(5) and group(5). */
enum account_field {
	ENTRY_NAME = 0,
	ENTRY_ID = 2,
	PASSWD_GID = 3,
	GROUP_MEMBERS = 3,
	PASSWD_HOME = 5,
	PASSWD_SHELL = 6,
	ENTRY_FIELDS = 7,
};

struct account_text {
	const char *start;
	size_t size;
};

struct account_entry {
	struct account_text fields[ENTRY_FIELDS]; /* a missing one is empty */
	uint32_t id;
};

/* Takes what comes before the next separator, and leaves what follows it in `rest`. */
static struct account_text split(struct account_text *rest, char separator)
{
	const char *end = memchr(rest->start, separator, rest->size);
	struct account_text first = { rest->start, end ? (size_t)(end - rest->start) : rest->size };
	size_t taken = first.size + (end != NULL);
	*rest = (struct account_text){ rest->start + taken, rest->size - taken };
	return first;
}

static struct account_text whole(const char *text)
{
	return (struct account_text){ text ?: "", text ? strlen(text) : 0 };
}

static bool equals(struct account_text a, struct account_text b)
{
	return a.size == b.size && memcmp(a.start, b.start, a.size) == 0;
}

/* False unless the text is a number. One that is too large for an id gives ACCOUNT_IDS. */
static bool parse_id(struct account_text text, uint32_t *out_id)
{
	uint32_t id = 0;
	for (size_t i = 0; i < text.size; i++) {
		if (text.start[i] < '0' || text.start[i] > '9')
			return false;
		id = MIN(id * 10 + (uint32_t)(text.start[i] - '0'), ACCOUNT_IDS);
	}
	*out_id = id;
	return text.size > 0;
}

/* Skips comments, and lines that have no name or no id. False at the end of the text. */
static bool next_entry(struct account_text *rest, struct account_entry *entry)
{
	while (rest->size > 0) {
		struct account_text line = split(rest, '\n');
		for (size_t i = 0; i < ENTRY_FIELDS; i++)
			entry->fields[i] = split(&line, ':');
		struct account_text name = entry->fields[ENTRY_NAME];
		if (name.size > 0 && name.start[0] != '#' &&
		    parse_id(entry->fields[ENTRY_ID], &entry->id))
			return true;
	}
	return false;
}

static bool find_by_name(const char *text, struct account_text name, struct account_entry *entry)
{
	for (struct account_text rest = whole(text); next_entry(&rest, entry);)
		if (equals(entry->fields[ENTRY_NAME], name))
			return true;
	return false;
}

static bool find_by_id(const char *text, uint32_t id, struct account_entry *entry)
{
	for (struct account_text rest = whole(text); next_entry(&rest, entry);)
		if (entry->id == id)
			return true;
	return false;
}

/* The id of a name that needs no entry: a number, "root" or "sandbox". */
static bool implied_id(struct account_text name, uint32_t *out_id)
{
	if (parse_id(name, out_id))
		return true;
	*out_id = equals(name, whole("root")) ? 0 : ACCOUNT_SANDBOX_ID;
	return *out_id == 0 || equals(name, whole(ACCOUNT_SANDBOX_NAME));
}

/* Leaves the field as it is if the text is empty. False if the text doesn't fit. */
static bool set_field(char *field, size_t size, struct account_text text)
{
	if (text.size > 0 && text.size < size)
		*(char *)mempcpy(field, text.start, text.size) = '\0';
	return text.size < size;
}

struct sandbox_account account_default(uint32_t uid, uint32_t gid)
{
	struct sandbox_account account = {
		ACCOUNT_SANDBOX_NAME, ACCOUNT_SANDBOX_HOME, "/bin/sh", uid, gid,
		.group_count = 1,     .groups = { gid },
	};
	if (uid == 0) {
		set_field(account.name, sizeof(account.name), whole("root"));
		set_field(account.home, sizeof(account.home), whole(ACCOUNT_ROOT_HOME));
	}
	return account;
}

static int read_entry(const struct account_entry *entry, struct sandbox_account *account,
                      struct error *err)
{
	*account = account_default(entry->id, 0);
	account->is_listed = true;
	if (parse_id(entry->fields[PASSWD_GID], &account->gid) &&
	    set_field(account->name, sizeof(account->name), entry->fields[ENTRY_NAME]) &&
	    set_field(account->home, sizeof(account->home), entry->fields[PASSWD_HOME]) &&
	    set_field(account->shell, sizeof(account->shell), entry->fields[PASSWD_SHELL]))
		return 0;
	return error_msg(err, EINVAL,
	                 "the entry of uid %u in /etc/passwd has no gid, a name over %d bytes or a "
	                 "path over %d: mend it, or choose another user",
	                 entry->id, ACCOUNT_NAME_MAX, ACCOUNT_PATH_MAX);
}

static int resolve_user(const char *passwd_text, struct account_text name,
                        struct sandbox_account *account, struct error *err)
{
	struct account_entry entry;
	uint32_t uid;
	if (!parse_id(name, &uid) && find_by_name(passwd_text, name, &entry))
		return read_entry(&entry, account, err);
	if (!implied_id(name, &uid))
		return error_msg(
			err, ENOENT,
			"there is no user '%.*s' in the job's /etc/passwd: choose one that "
			"is, 'root', '" ACCOUNT_SANDBOX_NAME "' or a uid",
			(int)name.size, name.start);
	if (find_by_id(passwd_text, uid, &entry))
		return read_entry(&entry, account, err);
	*account = account_default(uid, uid == ACCOUNT_SANDBOX_ID ? uid : 0);
	if (uid != 0 && uid != ACCOUNT_SANDBOX_ID)
		(void)snprintf(account->name, sizeof(account->name), "user%u", uid);
	return 0;
}

static int resolve_group(const char *group_text, struct account_text name, uint32_t *out_gid,
                         struct error *err)
{
	struct account_entry entry;
	if (!parse_id(name, out_gid) && find_by_name(group_text, name, &entry))
		*out_gid = entry.id;
	else if (!implied_id(name, out_gid))
		return error_msg(
			err, ENOENT,
			"there is no group '%.*s' in the job's /etc/group: choose one that "
			"is, or a gid",
			(int)name.size, name.start);
	return 0;
}

static bool lists_member(struct account_text members, struct account_text name)
{
	while (members.size > 0)
		if (equals(split(&members, ','), name))
			return true;
	return false;
}

static int add_memberships(const char *group_text, struct sandbox_account *account,
                           struct error *err)
{
	struct account_text name = whole(account->name);
	struct account_entry entry;
	for (struct account_text rest = whole(group_text); next_entry(&rest, &entry);) {
		if (entry.id == account->gid || entry.id >= ACCOUNT_IDS ||
		    !lists_member(entry.fields[GROUP_MEMBERS], name))
			continue;
		if (account->group_count == ACCOUNT_GROUPS_MAX)
			return error_msg(err, EINVAL,
			                 "the user '%s' is in more than %d groups: choose one of "
			                 "them, as in '%s:GROUP'",
			                 account->name, ACCOUNT_GROUPS_MAX, account->name);
		account->groups[account->group_count++] = entry.id;
	}
	return 0;
}

int account_resolve(const char *passwd_text, const char *group_text, const char *user,
                    struct sandbox_account *out_account, struct error *err)
{
	struct account_text group = whole(user), name = split(&group, ':');
	if (name.size == 0 || name.size > ACCOUNT_NAME_MAX || group.size > ACCOUNT_NAME_MAX)
		return error_msg(err, EINVAL,
		                 "'%.100s' is not a user: give NAME or UID, with :GROUP or :GID if "
		                 "need be",
		                 user);
	struct sandbox_account account;
	int rc = resolve_user(passwd_text, name, &account, err);
	if (rc < 0)
		return rc;
	rc = group.size ? resolve_group(group_text, group, &account.gid, err)
	                : add_memberships(group_text, &account, err);
	if (rc < 0)
		return rc;
	if (account.uid >= ACCOUNT_IDS || account.gid >= ACCOUNT_IDS)
		return error_msg(
			err, EINVAL,
			"the user '%s' has a uid or gid above %d, the highest in a sandbox: "
			"choose another user",
			user, ACCOUNT_IDS - 1);
	account.groups[0] = account.gid;
	*out_account = account;
	return 0;
}

/* A file that is missing, or that isn't a regular one, is empty. Reading a FIFO would block. */
static int read_account_file(const char *path, struct buffer *text, struct error *err)
{
	AUTO_CLOSE int file = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
		return 0;
	int rc = io_read_file(AT_FDCWD, fd_path(file).text, ACCOUNT_FILE_BYTES_MAX, text, NULL);
	if (rc == -EFBIG)
		return error_msg(err, EFBIG, "the job's %s is over %s: shorten it", path,
		                 size_format(ACCOUNT_FILE_BYTES_MAX).text);
	return rc < 0 ? error_set(err, -rc, "read the job's %s", path) : 0;
}

int account_look_up(const char *user, struct sandbox_account *out_account, struct error *err)
{
	AUTO_BUFFER struct buffer users = { 0 }, groups = { 0 };
	int rc = read_account_file("/etc/passwd", &users, err)
	                 ?: read_account_file("/etc/group", &groups, err);
	return rc ?: account_resolve(users.data, groups.data, user, out_account, err);
}

json_t *account_read_names(const char *path)
{
	AUTO_BUFFER struct buffer text = { 0 };
	json_t *names = json_object();
	if (read_account_file(path, &text, NULL) < 0)
		return names;
	struct account_entry entry;
	for (struct account_text rest = whole(text.data); next_entry(&rest, &entry);) {
		char id[16], name[ACCOUNT_NAME_MAX + 1];
		(void)snprintf(id, sizeof(id), "%u", entry.id);
		if (entry.id < ACCOUNT_IDS && !json_object_get(names, id) &&
		    set_field(name, sizeof(name), entry.fields[ENTRY_NAME]))
			json_object_set_new(names, id, text_to_json(name));
	}
	return names;
}

json_t *account_encode(const struct sandbox_account *account)
{
	AUTO_JSON json_t *groups = json_array();
	for (size_t i = 0; i < account->group_count; i++)
		if (json_array_append_new(groups, json_integer(account->groups[i])) < 0)
			return NULL;
	/* clang-format off */
	return json_pack("{s:o, s:o, s:o, s:I, s:I, s:b, s:O}",
	                 "name", wire_from_bytes(account->name),
	                 "home", wire_from_bytes(account->home),
	                 "shell", wire_from_bytes(account->shell),
	                 "uid", (json_int_t)account->uid,
	                 "gid", (json_int_t)account->gid,
	                 "is_listed", account->is_listed,
	                 "groups", groups);
	/* clang-format on */
}

static bool decode_field(const json_t *object, const char *key, char *field, size_t size)
{
	AUTO_FREE char *text = wire_to_bytes(json_object_get(object, key));
	return text && set_field(field, size, whole(text));
}

bool account_decode(const json_t *object, struct sandbox_account *out_account)
{
	const json_t *uid = json_object_get(object, "uid"), *gid = json_object_get(object, "gid");
	const json_t *groups = json_object_get(object, "groups");
	struct sandbox_account account = {
		.uid = (uint32_t)json_integer_value(uid),
		.gid = (uint32_t)json_integer_value(gid),
		.is_listed = json_get_flag(object, "is_listed"),
		.group_count = MIN(json_array_size(groups), ACCOUNT_GROUPS_MAX),
	};
	for (size_t i = 0; i < account.group_count; i++)
		account.groups[i] = (uint32_t)json_integer_value(json_array_get(groups, i));
	if (!json_is_integer(uid) || !json_is_integer(gid) ||
	    !decode_field(object, "name", account.name, sizeof(account.name)) ||
	    !decode_field(object, "home", account.home, sizeof(account.home)) ||
	    !decode_field(object, "shell", account.shell, sizeof(account.shell)))
		return false;
	*out_account = account;
	return true;
}
