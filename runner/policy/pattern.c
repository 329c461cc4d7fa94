#include "runner/policy/pattern.h"

#include <ctype.h>
#include <string.h>

enum {
	ENCODED_SLASH = 256, /* a unit that equals no byte */
	NO_UNIT = -1,
};

static int hex_value(char digit)
{
	return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

int pattern_decode_escape(const char *text, size_t size)
{
	if (size < 3 || text[0] != '%' || !isxdigit((unsigned char)text[1]) ||
	    !isxdigit((unsigned char)text[2]))
		return -1;
	return hex_value(text[1]) * 16 + hex_value(text[2]);
}

/* Reads a byte, or an escape where the kind has them, and moves *at past it. */
static int read_unit(enum pattern_kind kind, const char *text, size_t size, size_t *at)
{
	bool has_escapes = kind == PATTERN_PATH || kind == PATTERN_QUERY;
	int byte = has_escapes ? pattern_decode_escape(text + *at, size - *at) : -1;
	if (byte >= 0) {
		*at += 3;
		return byte == '/' && kind == PATTERN_PATH ? ENCODED_SLASH : byte;
	}
	byte = (unsigned char)text[(*at)++];
	return byte == '+' && kind == PATTERN_QUERY ? ' ' : byte;
}

/* The types before TOKEN_STAR read exactly one unit: a byte, or an escape. */
enum glob_token_type {
	TOKEN_UNIT,
	TOKEN_ANY,
	TOKEN_SET,
	TOKEN_NEGATED_SET,
	TOKEN_STAR,
	TOKEN_DOUBLE_STAR,
	TOKEN_OPTIONAL, /* the next two tokens, a double star and a slash, may be skipped */
	TOKEN_OPEN,
	TOKEN_COMMA,
	TOKEN_CLOSE,
};

struct glob_token {
	uint8_t type;
	bool in_braces;
	uint16_t value; /* a unit; a set's offset in the pattern; for '{' and ',', the index of the
	                   next ',' or '}' of the same braces */
};

/* A pattern as tokens, of which there are never more than it has bytes. */
struct glob {
	enum pattern_kind kind;
	const char *pattern;
	bool basic; /* braces, backslashes and '^' are ordinary characters */
	size_t count;
	struct glob_token tokens[PATTERN_MAX];
};

struct glob_parser {
	struct glob *glob;
	size_t at, size, depth;
	size_t last_mark[PATTERN_DEPTH_MAX]; /* at each depth, the index of the latest '{' or ',' */
};

static int separator_of(enum pattern_kind kind)
{
	return kind == PATTERN_PATH || kind == PATTERN_PROGRAM ? '/' : '.';
}

static void add_token(struct glob_parser *parser, enum glob_token_type type, size_t value)
{
	struct glob *glob = parser->glob;
	glob->tokens[glob->count++] =
		(struct glob_token){ type, parser->depth > 0, (uint16_t)value };
}

static bool starts_component(const struct glob *glob)
{
	if (glob->count == 0)
		return true;
	const struct glob_token *last = &glob->tokens[glob->count - 1];
	return last->type == TOKEN_OPEN || last->type == TOKEN_COMMA ||
	       (last->type == TOKEN_UNIT && last->value == '/');
}

static void parse_stars(struct glob_parser *parser)
{
	const struct glob *glob = parser->glob;
	size_t stars = strspn(glob->pattern + parser->at, "*");
	parser->at += stars;
	if (stars > 1 && separator_of(glob->kind) == '/' && glob->pattern[parser->at] == '/' &&
	    starts_component(glob))
		add_token(parser, TOKEN_OPTIONAL, 0);
	add_token(parser, stars > 1 || parser->size == 1 ? TOKEN_DOUBLE_STAR : TOKEN_STAR, 0);
}

/* This and the other parse_ functions return what is wrong with the pattern, or NULL. A set's first
 * member may be a ']'. */
static const char *parse_set(struct glob_parser *parser)
{
	const char *pattern = parser->glob->pattern, *first = pattern + parser->at + 1;
	bool negated = *first == '!' || (*first == '^' && !parser->glob->basic);
	first += negated;
	const char *end = *first ? strchr(first + 1, ']') : NULL;
	if (!end)
		return "a '[' that nothing closes: write one that is meant as [[]";
	add_token(parser, negated ? TOKEN_NEGATED_SET : TOKEN_SET, (size_t)(first - pattern));
	parser->at = (size_t)(end + 1 - pattern);
	return NULL;
}

static const char *parse_brace_or_comma(struct glob_parser *parser)
{
	struct glob *glob = parser->glob;
	const char *mark = glob->pattern + parser->at++;
	if (*mark == '{' && parser->depth == PATTERN_DEPTH_MAX)
		return "braces nested deeper than the limit of 8 levels";
	if (*mark == '}' && parser->depth == 0)
		return "a '}' that nothing opens: write one that is meant as [}]";
	if ((*mark != '}' && mark[1] == ' ') || (*mark != '{' && mark[-1] == ' '))
		return "a space around an alternative: remove it, or write one that is meant as [ "
		       "]";
	if (*mark == '{') {
		parser->last_mark[parser->depth++] = glob->count;
		add_token(parser, TOKEN_OPEN, 0);
		return NULL;
	}
	struct glob_token *previous = &glob->tokens[parser->last_mark[parser->depth - 1]];
	if (*mark == '}' && previous->type == TOKEN_OPEN) /* such as OpenAPI's /users/{id} */
		return "braces with no comma: write * for any name, or [{] and [}] for the braces "
		       "themselves";
	previous->value = (uint16_t)glob->count;
	parser->last_mark[parser->depth - 1] = glob->count;
	add_token(parser, *mark == ',' ? TOKEN_COMMA : TOKEN_CLOSE, 0);
	parser->depth -= *mark == '}';
	return NULL;
}

static const char *parse_token(struct glob_parser *parser)
{
	const struct glob *glob = parser->glob;
	const char *here = glob->pattern + parser->at;
	if (*here == '[')
		return parse_set(parser);
	if (!glob->basic && (*here == '{' || *here == '}' || (*here == ',' && parser->depth > 0)))
		return parse_brace_or_comma(parser);
	if (*here == '*') {
		parse_stars(parser);
	} else if (*here == '?') {
		add_token(parser, TOKEN_ANY, 0);
		parser->at++;
	} else if (*here == '\\' && !glob->basic) {
		if (!here[1])
			return "a backslash at its end: write one that is meant as [\\]";
		add_token(parser, TOKEN_UNIT, (unsigned char)here[1]);
		parser->at += 2;
	} else {
		enum pattern_kind kind = glob->kind == PATTERN_PATH ? PATTERN_PATH : PATTERN_NAME;
		int unit = read_unit(kind, glob->pattern, parser->size, &parser->at);
		add_token(parser, TOKEN_UNIT, (size_t)unit);
	}
	return NULL;
}

static const char *parse_glob(enum pattern_kind kind, const char *pattern, bool basic,
                              struct glob *out_glob)
{
	struct glob_parser parser = { out_glob, .size = strlen(pattern) };
	out_glob->kind = kind;
	out_glob->pattern = pattern;
	out_glob->basic = basic;
	out_glob->count = 0;
	const char *flaw = parser.size > PATTERN_MAX ? "more than the limit of 1024 bytes" : NULL;
	while (!flaw && parser.at < parser.size)
		flaw = parse_token(&parser);
	if (!flaw && parser.depth > 0)
		return "a '{' that nothing closes: write one that is meant as [{]";
	return flaw;
}

static bool set_has(const char *first, int unit)
{
	const char *end = strchr(first + 1, ']');
	for (const char *low = first; low < end; low++) {
		const char *high = low[1] == '-' && low + 2 < end ? low + 2 : low;
		if (unit >= (unsigned char)*low && unit <= (unsigned char)*high)
			return true;
		low = high;
	}
	return false;
}

/* The tokens that the text so far can have led to. The index past the last token is a match. */
struct glob_states {
	size_t low, high; /* no other index is active; none is if low > high */
	bool active[PATTERN_MAX + 1];
};

static void activate(struct glob_states *states, size_t index)
{
	states->active[index] = true;
	states->low = MIN(states->low, index);
	states->high = MAX(states->high, index);
}

/* Activates the tokens that the active ones lead to without reading a unit. Those are always later
 * tokens, so one pass is enough. */
static void follow_empty_moves(const struct glob *glob, int separator, struct glob_states *states)
{
	for (size_t i = states->low; i <= states->high && i < glob->count; i++) {
		const struct glob_token *token = &glob->tokens[i];
		if (!states->active[i] || token->type < TOKEN_STAR)
			continue;
		activate(states, token->type == TOKEN_COMMA ? token->value : i + 1);
		if (token->type == TOKEN_OPTIONAL)
			activate(states, i + 3);
		if (token->type == TOKEN_OPEN)
			for (size_t mark = token->value; glob->tokens[mark].type == TOKEN_COMMA;
			     mark = glob->tokens[mark].value)
				activate(states, mark + 1);
		/* A star that crosses separators can match whatever an earlier token still could,
		 * so the earlier states are dropped. */
		if (!token->in_braces && (token->type == TOKEN_DOUBLE_STAR ||
		                          (token->type == TOKEN_STAR && separator == NO_UNIT)))
			while (states->low < i)
				states->active[states->low++] = false;
	}
}

static bool accepts(const struct glob *glob, const struct glob_token *token, int separator,
                    int unit)
{
	switch (token->type) {
	case TOKEN_UNIT:
		return unit == token->value;
	case TOKEN_ANY:
	case TOKEN_STAR:
		return unit != separator;
	case TOKEN_SET:
	case TOKEN_NEGATED_SET:
		return unit != separator &&
		       set_has(glob->pattern + token->value, unit) == (token->type == TOKEN_SET);
	default:
		return token->type == TOKEN_DOUBLE_STAR;
	}
}

/* Moves the active states past one unit. Goes from the last token to the first, so that none reads
 * the unit twice. */
static void advance(const struct glob *glob, int separator, int unit, struct glob_states *states)
{
	size_t low = states->low, end = states->high + 1;
	states->low = SIZE_MAX;
	states->high = 0;
	for (size_t i = end; i-- > low;) {
		if (!states->active[i])
			continue;
		states->active[i] = false;
		if (i < glob->count && accepts(glob, &glob->tokens[i], separator, unit))
			activate(states, glob->tokens[i].type < TOKEN_STAR ? i + 1 : i);
	}
}

/* `separator` is NO_UNIT where wildcards match any unit. */
static bool glob_matches(const struct glob *glob, int separator, const char *text, size_t size)
{
	struct glob_states states = { .active = { true } };
	follow_empty_moves(glob, separator, &states);
	for (size_t at = 0; at < size && states.low <= states.high;) {
		advance(glob, separator, read_unit(glob->kind, text, size, &at), &states);
		follow_empty_moves(glob, separator, &states);
	}
	return states.active[glob->count];
}

bool pattern_matches(enum pattern_kind kind, const char *pattern, const char *text, size_t size)
{
	struct glob glob;
	return !parse_glob(kind, pattern, false, &glob) &&
	       glob_matches(&glob, separator_of(kind), text, size);
}

bool pattern_matches_broadly(enum pattern_kind kind, const char *pattern, const char *text,
                             size_t size)
{
	struct glob glob;
	if (!parse_glob(kind, pattern, false, &glob) && glob_matches(&glob, NO_UNIT, text, size))
		return true;
	return strpbrk(pattern, "{}\\^") && !parse_glob(kind, pattern, true, &glob) &&
	       glob_matches(&glob, NO_UNIT, text, size);
}

bool pattern_query_equals(const char *name, const char *text, size_t size)
{
	size_t at = 0;
	for (; *name && at < size; name++)
		if (read_unit(PATTERN_QUERY, text, size, &at) != (unsigned char)*name)
			return false;
	return !*name && at == size;
}

bool pattern_is_literal(const char *pattern)
{
	return !strpbrk(pattern, "*?[{}\\");
}

bool pattern_has_single_star(const char *pattern)
{
	struct glob glob;
	if (parse_glob(PATTERN_NAME, pattern, false, &glob))
		return false;
	for (size_t i = 0; i < glob.count; i++)
		if (glob.tokens[i].type == TOKEN_STAR)
			return true;
	return false;
}

int pattern_check(const char *pattern, struct error *err)
{
	struct glob glob;
	const char *flaw = parse_glob(PATTERN_NAME, pattern, false, &glob);
	return flaw ? error_msg(err, EINVAL, "'%.200s' has %s", pattern, flaw) : 0;
}
