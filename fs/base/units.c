#include "fs/base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/clock.h"

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define WEEK (7 * DAY)
#define TIB (1024 * GIB)

/* A number of this many digits, times the largest unit, still fits in 128 bits. */
enum {
	DIGITS_MAX = 24
};

struct unit {
	const char *name;
	uint64_t factor;
};

struct quantity {
	const char *noun;
	const char *examples;
	uint64_t max;
	bool whole;
	struct unit units[16];
};

static const struct quantity counts = { "count", "1000", INT64_MAX, true, { { "", 1 } } };

static const struct quantity sizes = {
	"size",
	"1048576, 512K, 1MiB or 50MB",
	INT64_MAX,
	false,
	{
		{ "", 1 },
		{ "B", 1 },
		{ "K", KIB },
		{ "KiB", KIB },
		{ "KB", 1000 },
		{ "M", MIB },
		{ "MiB", MIB },
		{ "MB", 1000000 },
		{ "G", GIB },
		{ "GiB", GIB },
		{ "GB", 1000000000 },
		{ "T", TIB },
		{ "TiB", TIB },
		{ "TB", 1000000000000 },
	},
};

static const struct quantity durations = {
	"duration",
	"90, 90s, 5m, 2h or 30d",
	36525 * DAY,
	false,
	{ { "", SECOND },
	  { "ms", MILLISECOND },
	  { "s", SECOND },
	  { "m", MINUTE },
	  { "min", MINUTE },
	  { "h", HOUR },
	  { "d", DAY },
	  { "w", WEEK } },
};

static const struct quantity explicit_durations = {
	"duration",
	"90s, 5min, 12h, 30d or 4w",
	36525 * DAY,
	false,
	{ { "ms", MILLISECOND },
	  { "s", SECOND },
	  { "min", MINUTE },
	  { "h", HOUR },
	  { "d", DAY },
	  { "w", WEEK } },
};

/* The kernel's smallest CPU quota is 1 ms in each period of 100 ms. */
#define MILLICPUS_MIN 10

static const struct quantity cpus = {
	"number of CPUs", "2 or 0.5", (uint64_t)100000 * 1000, false, { { "", 1000 } },
};

static const struct unit *find_unit(const struct quantity *kind, const char *name)
{
	for (const struct unit *unit = kind->units; unit->name; unit++)
		if (strcasecmp(unit->name, name) == 0)
			return unit;
	return NULL;
}

static int parse(const struct quantity *kind, const char *text, uint64_t *out, struct error *err)
{
	size_t whole = strspn(text, "0123456789");
	size_t fraction =
		text[whole] == '.' && !kind->whole ? strspn(text + whole + 1, "0123456789") : 0;
	const char *end = text + whole + (fraction ? fraction + 1 : 0);
	const struct unit *unit = find_unit(kind, end + strspn(end, " "));
	if (whole == 0 || !unit)
		return error_msg(err, EINVAL, "'%.60s' is not a %s such as %s", text, kind->noun,
		                 kind->examples);

	unsigned __int128 value = 0;
	for (const char *digit = text; digit < end; digit++)
		if (*digit != '.')
			value = value * 10 + (unsigned)(*digit - '0');
	value *= unit->factor;
	for (size_t i = 0; i < fraction; i++)
		value /= 10;
	if (whole + fraction > DIGITS_MAX || value > kind->max)
		return error_msg(err, ERANGE, "'%.60s' is too large a %s", text, kind->noun);
	*out = (uint64_t)value;
	return 0;
}

int count_parse(const char *text, uint64_t *out_count, struct error *err)
{
	return parse(&counts, text, out_count, err);
}

int size_parse(const char *text, uint64_t *out_bytes, struct error *err)
{
	return parse(&sizes, text, out_bytes, err);
}

int duration_parse(const char *text, int64_t *out_nanoseconds, struct error *err)
{
	uint64_t value;
	int rc = parse(&durations, text, &value, err);
	if (rc == 0)
		*out_nanoseconds = (int64_t)value;
	return rc;
}

int duration_parse_explicit(const char *text, int64_t *out_nanoseconds, struct error *err)
{
	uint64_t value;
	int rc = parse(&explicit_durations, text, &value, err);
	if (rc == 0)
		*out_nanoseconds = (int64_t)value;
	if (rc != -EINVAL || parse(&durations, text, &value, NULL) < 0)
		return rc;
	return error_msg(
		err, EINVAL,
		"'%.60s' %s: write min for minutes, h for hours, d for days or w for weeks, "
		"as in 30d",
		text, strpbrk(text, "mM") ? "could be minutes or months" : "has no unit");
}

int cpus_parse(const char *text, uint64_t *out_millicpus, struct error *err)
{
	uint64_t value;
	int rc = parse(&cpus, text, &value, err);
	if (rc == 0 && value < MILLICPUS_MIN)
		return error_msg(err, ERANGE, "'%.60s' is too few CPUs: the least is 0.01", text);
	if (rc == 0)
		*out_millicpus = value;
	return rc;
}

/* Formats `value` in the largest of `units` that fits, with one decimal unless that is zero. */
static struct short_text format(uint64_t value, const struct unit *units, size_t count)
{
	const struct unit *unit = &units[count - 1];
	while (unit > units && value < unit->factor)
		unit--;
	uint64_t tenths =
		(uint64_t)(((unsigned __int128)value * 10 + unit->factor / 2) / unit->factor);

	struct short_text out;
	if (tenths % 10 == 0)
		(void)snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", tenths / 10,
		               unit->name);
	else
		(void)snprintf(out.text, sizeof(out.text), "%.1f%s", (double)tenths / 10,
		               unit->name);
	return out;
}

struct short_text size_format(uint64_t bytes)
{
	static const struct unit units[] = {
		{ " B", 1 }, { " KiB", KIB }, { " MiB", MIB }, { " GiB", GIB }, { " TiB", TIB },
	};
	return format(bytes, units, ARRAY_SIZE(units));
}

struct short_text duration_format(int64_t nanoseconds)
{
	static const struct unit units[] = {
		{ "ms", MILLISECOND }, { "s", SECOND }, { "m", MINUTE },
		{ "h", HOUR },         { "d", DAY },
	};
	return format((uint64_t)MAX(nanoseconds, 0), units, ARRAY_SIZE(units));
}

struct short_text cpus_format(uint64_t millicpus)
{
	struct short_text out;
	(void)snprintf(out.text, sizeof(out.text), "%.12g", (double)millicpus / 1000);
	return out;
}

struct short_text time_format(int64_t wall_nanoseconds)
{
	struct timespec time = clock_timespec(wall_nanoseconds);
	struct tm parts;
	struct short_text out;
	size_t used = strftime(out.text, sizeof(out.text), "%FT%T", gmtime_r(&time.tv_sec, &parts));
	(void)snprintf(out.text + used, sizeof(out.text) - used, ".%03dZ",
	               (int)(time.tv_nsec / MILLISECOND));
	return out;
}
