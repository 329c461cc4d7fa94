/* Finding a user in the text of /etc/passwd and /etc/group. */
#include "runner/sandbox/common/accounts.h"

#include "fs/base/buffer.h"
#include "fs/base/wire.h"
#include "tests/unit/unit.h"

static const char users[] = "# app:x:1:1::/comment:/bin/sh\n"
			    "\n"
			    "no id\n"
			    "root:x:0:0:root:/root:/bin/bash\n"
			    "node:x:1000:100::/home/node:/bin/zsh\n"
			    "app:x:1234:1234\n"
			    "app:x:9:9::/second:/bin/sh\n"
			    "7:x:8:8::/eight:/bin/sh\n"
			    "broken:x:5:five::/:/bin/sh\n"
			    "high:x:4294967296:0::/:/bin/sh";
static const char groups[] = "staff:x:50:node,app\napp:x:1234:app\napple:x:51:apple\n"
			     "high:x:70000:app\nlast:x:52:app";

static const char *describe(struct buffer *out, const struct sandbox_account *account)
{
	buffer_printf(out, "%s %u:%u %s %s %s", account->name, account->uid, account->gid,
	              account->home, account->shell, account->is_listed ? "listed" : "implied");
	for (size_t i = 0; i < account->group_count; i++)
		buffer_printf(out, " %u", account->groups[i]);
	return buffer_text(out);
}

static void users_resolve_and_survive_encoding(void **state)
{
	static const struct {
		const char *passwd_text, *user, *expected;
	} cases[] = {
		{ users, "root", "root 0:0 /root /bin/bash listed 0" },
		{ users, "app", "app 1234:1234 /sandbox /bin/sh listed 1234 50 52" },
		{ users, "1234", "app 1234:1234 /sandbox /bin/sh listed 1234 50 52" },
		{ users, "app:staff", "app 1234:50 /sandbox /bin/sh listed 50" },
		{ users, "app:77", "app 1234:77 /sandbox /bin/sh listed 77" },
		{ users, "sandbox", "node 1000:100 /home/node /bin/zsh listed 100 50" },
		{ users, "7", "user7 7:0 /sandbox /bin/sh implied 0" },
		{ NULL, "root", "root 0:0 /root /bin/sh implied 0" },
		{ NULL, "sandbox", "sandbox 1000:1000 /sandbox /bin/sh implied 1000" },
		{ NULL, "65535:sandbox", "user65535 65535:1000 /sandbox /bin/sh implied 1000" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		struct sandbox_account account, decoded;
		assert_succeeded(account_resolve(cases[i].passwd_text, groups, cases[i].user,
		                                 &account, &err),
		                 &err);
		AUTO_JSON json_t *encoded = account_encode(&account);
		assert_true(account_decode(encoded, &decoded));
		AUTO_BUFFER struct buffer text = { 0 };
		assert_string_equal(describe(&text, &decoded), cases[i].expected);
	}
}

static void a_refusal_names_its_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "ap", "no user 'ap'" },      { "-1", "no user '-1'" },
		{ "app:st", "no group 'st'" }, { "", "not a user" },
		{ ":50", "not a user" },       { "broken", "has no gid" },
		{ "high", "above 65535" },     { "4294967296", "above 65535" },
		{ "app:high", "above 65535" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		struct sandbox_account account;
		assert_refused(account_resolve(users, groups, cases[i][0], &account, &err), &err,
		               cases[i][1]);
	}
}

static void long_fields_and_lists_are_refused(void **state)
{
	struct error err;
	struct sandbox_account account;
	AUTO_BUFFER struct buffer long_home = { 0 }, many = { 0 };
	buffer_printf(&long_home, "app:x:1:1::/%0*d:/bin/sh", ACCOUNT_PATH_MAX, 0);
	assert_refused(account_resolve(long_home.data, NULL, "app", &account, &err), &err,
	               "a path over");

	for (int gid = 1; gid < ACCOUNT_GROUPS_MAX; gid++)
		buffer_printf(&many, "g%d:x:%d:app\n", gid, gid);
	assert_succeeded(account_resolve(users, many.data, "app", &account, &err), &err);
	assert_int_equal(account.group_count, ACCOUNT_GROUPS_MAX);
	buffer_printf(&many, "more:x:999:app\n");
	assert_refused(account_resolve(users, many.data, "app", &account, &err), &err, "app:GROUP");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(users_resolve_and_survive_encoding),
		cmocka_unit_test(a_refusal_names_its_cause),
		cmocka_unit_test(long_fields_and_lists_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
