/* The globs of a policy, against slow matchers that follow their definition. */
#include <fnmatch.h>

#include "fs/base/buffer.h"
#include "runner/policy/pattern.h"
#include "runner/policy/target.h"
#include "tests/unit/fuzz.h"
#include "tests/unit/unit.h"

static bool allows(enum pattern_kind kind, const char *pattern, const char *text)
{
	return pattern_matches(kind, pattern, text, strlen(text));
}

static bool denies(enum pattern_kind kind, const char *pattern, const char *text)
{
	return pattern_matches_broadly(kind, pattern, text, strlen(text));
}

static void each_kind_has_its_separator_and_syntax(void **state)
{
	static const struct {
		const char *pattern, *text;
		enum pattern_kind kind;
		bool allowed, denied;
	} cases[] = {
		{ "/api/**/admin", "/api/admin", PATTERN_PATH, true, true },
		{ "/api/**/admin", "/api/a/b/admin", PATTERN_PATH, true, true },
		{ "/api/**/admin", "/api/xadmin", PATTERN_PATH, false, false },
		{ "/a/**/**/b", "/a/b", PATTERN_PATH, true, true },
		{ "/a/{**/b,c}", "/a/b", PATTERN_PATH, true, true },
		{ "/a**/b", "/ab", PATTERN_PATH, false, false },
		{ "/a/**", "/a", PATTERN_PATH, false, false },
		{ "/a{,/**}", "/a", PATTERN_PATH, true, true },
		{ "/a/**.json", "/a/b/c.json", PATTERN_PATH, true, true },
		{ "/r/*/{keys,hooks}", "/r/x/hooks", PATTERN_PATH, true, true },
		{ "/r/*/{keys,hooks}", "/r/x/y/keys", PATTERN_PATH, false, true },
		{ "/r/*/{keys,hooks}", "/r/x/%7Bkeys,hooks%7D", PATTERN_PATH, false, true },
		{ "/{a,b{c,d}}", "/bd", PATTERN_PATH, true, true },
		{ "/{a,b{c,d}}", "/d", PATTERN_PATH, false, false },
		{ "/{a[,}],b}", "/a,", PATTERN_PATH, true, true },
		{ "/a,b", "/a,b", PATTERN_PATH, true, true },
		{ "/r/*", "/r/a.b", PATTERN_PATH, true, true },
		{ "/r/*", "/r/a%2Fb", PATTERN_PATH, true, true },
		{ "/r/*", "/r/a/b", PATTERN_PATH, false, true },
		{ "/a?b", "/a/b", PATTERN_PATH, false, true },
		{ "/a[!x]b", "/a/b", PATTERN_PATH, false, true },
		{ "/v[^0]", "/v1", PATTERN_PATH, true, true },
		{ "/v[^0]", "/v0", PATTERN_PATH, false, true },
		{ "/a\\*", "/a*", PATTERN_PATH, true, true },
		{ "/a\\*", "/ab", PATTERN_PATH, false, false },
		{ "*", "/a/b", PATTERN_PATH, true, true },
		{ "/opt/**/bin/{a,b}", "/opt/bin/b", PATTERN_PROGRAM, true, true },
		{ "*.a.test", "x%2Fy.a.test", PATTERN_QUERY, true, true },
		{ "*.a.test", "b.test/x.a.test", PATTERN_QUERY, false, true },
		{ "1.*", "1.2%2E3", PATTERN_QUERY, false, true },
		{ "1.**", "1.2.3", PATTERN_QUERY, true, true },
		{ "*", "a.b", PATTERN_QUERY, true, true },
		{ "{a b,c}", "a+b", PATTERN_QUERY, true, true },
		{ "fs.*", "fs.admin.wipe", PATTERN_NAME, false, true },
		{ "{get,list}_*", "list_a", PATTERN_NAME, true, true },
		{ "**.a.test", "a.test", PATTERN_NAME, false, false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (allows(cases[i].kind, cases[i].pattern, cases[i].text) != cases[i].allowed ||
		    denies(cases[i].kind, cases[i].pattern, cases[i].text) != cases[i].denied)
			fail_msg("'%s' on '%s'", cases[i].pattern, cases[i].text);
}

static void what_would_not_mean_what_it_says_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "/{a,b", "'{' that nothing closes" },
		{ "/a,b}", "'}' that nothing opens" },
		{ "/[^]", "'[' that nothing closes" },
		{ "/users/{id}", "no comma" },
		{ "/{a, b}", "a space" },
		{ "/{a,b }", "a space" },
		{ "/a\\", "a backslash" },
		{ "{,{,{,{,{,{,{,{,{,}}}}}}}}}", "limit of 8 levels" },
	};
	struct error err;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(pattern_check(cases[i][0], &err), &err, cases[i][1]);
	assert_succeeded(pattern_check("{,{,{,{,{,{,{,{,}}}}}}}}", &err), &err);
	char longest[PATTERN_MAX + 2] = "";
	memset(longest, 'a', PATTERN_MAX);
	assert_true(allows(PATTERN_NAME, longest, longest));
	longest[PATTERN_MAX] = 'a';
	assert_refused(pattern_check(longest, &err), &err, "limit of 1024 bytes");
}

/* In release 0.1.0, a rule's pattern was fnmatch()'s with no escapes, and '^' negated no set. */
static bool matched_in_0_1_0(const char *pattern, const char *text)
{
	AUTO_BUFFER struct buffer copies = { 0 };
	buffer_printf(&copies, "%s%c%s", pattern, '\0', text);
	for (char *caret; (caret = memchr(copies.data, '^', copies.size));)
		*caret = '_';
	return fnmatch(copies.data, copies.data + strlen(pattern) + 1, FNM_NOESCAPE) == 0;
}

static void a_deny_rule_matches_all_that_it_did_in_0_1_0(void **state)
{
	static const char *const pieces[] = {
		"a", "b",  "/", ".",    ",",     "{",    "}",    "\\",   "^",     "*",
		"*", "**", "?", "/**/", "[a-b]", "[!a]", "[^a]", "[]a]", "{a,b}", "{*,/}",
	};
	enum {
		LITERAL_PIECES = 9
	};
	size_t matched = 0;
	for (size_t round = 0; round < fuzz_rounds(100000); round++) {
		AUTO_BUFFER struct buffer pattern = { 0 }, text = { 0 };
		fuzz_assemble(&pattern, pieces, ARRAY_SIZE(pieces), 6);
		/* A text made from the pattern is far more likely to match than a random one. */
		for (const char *c = pattern.data; *c; c++) {
			if (strchr("*?[", *c))
				fuzz_assemble(&text, pieces, LITERAL_PIECES, *c == '*' ? 2 : 1);
			else
				buffer_append(&text, c, 1);
			c = *c == '[' ? strchr(c + 2, ']') : c;
		}
		enum pattern_kind kind = (enum pattern_kind)fuzz_below(PATTERN_PATH + 1);
		bool before = matched_in_0_1_0(pattern.data, buffer_text(&text));
		matched += before;
		if ((before || allows(kind, pattern.data, buffer_text(&text))) &&
		    !denies(kind, pattern.data, buffer_text(&text)))
			fail_msg("'%s' on '%s'", pattern.data, buffer_text(&text));
	}
	assert_true(matched > 30000);
}

/* The ',' or '}' that ends the alternative in which `pattern` lies. */
static const char *end_of_alternative(const char *pattern)
{
	for (int depth = 0; depth > 0 || !strchr(",}", *pattern); pattern++)
		depth += (*pattern == '{') - (*pattern == '}');
	return pattern;
}

/* The definition of stars and braces. A byte precedes `pattern`, and `stop` is the separator. */
/* NOLINTNEXTLINE(misc-no-recursion): it is for short texts. */
static bool matches_by_trying(const char *pattern, const char *text, char stop)
{
	if (*pattern == '{') {
		for (; *pattern != '}'; pattern = end_of_alternative(pattern + 1))
			if (matches_by_trying(pattern + 1, text, stop))
				return true;
		return false;
	}
	if (*pattern == ',' || *pattern == '}')
		return matches_by_trying(*pattern == ',' ? end_of_alternative(pattern + 1)
		                                         : pattern + 1,
		                         text, stop);
	size_t stars = strspn(pattern, "*");
	if (stars == 0)
		return (*pattern == '?' ? *text && *text != stop : *pattern == *text) &&
		       (!*text || matches_by_trying(pattern + 1, text + 1, stop));
	if (stars > 1 && pattern[stars] == '/' && strchr("/{,", pattern[-1]) &&
	    matches_by_trying(pattern + stars + 1, text, stop))
		return true;
	for (;; text++) {
		if (matches_by_trying(pattern + stars, text, stop))
			return true;
		if (!*text || (stars == 1 && *text == stop))
			return false;
	}
}

static void patterns_agree_with_their_definition(void **state)
{
	static const char *const pieces[] = {
		"a", "b", "/", "*", "*", "?", "**/", "{a,b}", "{,*}", "{**/,/{a*,}}", "{b**,a/}",
	};
	for (size_t round = 0; round < fuzz_rounds(100000); round++) {
		AUTO_BUFFER struct buffer pattern = { 0 }, text = { 0 };
		buffer_printf(&pattern, "/");
		buffer_printf(&text, "/");
		fuzz_assemble(&pattern, pieces, ARRAY_SIZE(pieces), 6);
		fuzz_assemble(&text, pieces, 3, 8);
		if (allows(PATTERN_PATH, pattern.data, text.data) !=
		            matches_by_trying(pattern.data, text.data, '/') ||
		    denies(PATTERN_PATH, pattern.data, text.data) !=
		            (matches_by_trying(pattern.data, text.data, '\0') ||
		             matched_in_0_1_0(pattern.data, text.data)))
			fail_msg("'%s' on '%s'", pattern.data, text.data);
	}
}

/* A matcher that backtracks, or that writes braces out, would never end. */
static void the_worst_patterns_end(void **state)
{
	static const char *const pieces[] = { "*a", "{*,a}", "{,a}" };
	char text[HTTP_TARGET_MAX + 1] = "";
	memset(text, 'a', HTTP_TARGET_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		AUTO_BUFFER struct buffer pattern = { 0 };
		while (pattern.size + strlen(pieces[i]) < PATTERN_MAX)
			buffer_printf(&pattern, "%s", pieces[i]);
		buffer_printf(&pattern, "b");
		assert_false(allows(PATTERN_PATH, pattern.data, text));
		assert_false(denies(PATTERN_PATH, pattern.data, text));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_has_its_separator_and_syntax),
		cmocka_unit_test(what_would_not_mean_what_it_says_is_refused),
		cmocka_unit_test(a_deny_rule_matches_all_that_it_did_in_0_1_0),
		cmocka_unit_test(patterns_agree_with_their_definition),
		cmocka_unit_test(the_worst_patterns_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
