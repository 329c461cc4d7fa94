/* account.c - a fuzz target for the parser of /etc/passwd and /etc/group. */
#include "runner/sandbox/common/accounts.h"
#include "tests/fuzz/targets.h"

/* The input is a user, a newline, and a text that serves as both files. */
void fuzz_account(const char *data, size_t size)
{
	AUTO_FREE char *user = fuzz_string(data, size);
	char *text = user;
	strsep(&text, "\n");
	struct sandbox_account account;
	if (account_resolve(text, text, user, &account, NULL) < 0)
		return;
	REQUIRE(account.uid < ACCOUNT_IDS && account.gid < ACCOUNT_IDS);
	REQUIRE(account.group_count <= ACCOUNT_GROUPS_MAX && account.groups[0] == account.gid);
	const char *fields[] = { account.name, account.home, account.shell };
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		REQUIRE(*fields[i] && !strpbrk(fields[i], ":\n"));
}
