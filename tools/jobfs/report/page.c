/* page.c - writes a report's HTML file, with its figures and downloads embedded as data: URLs. */
#include "tools/jobfs/report/attachments.h"

#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "runner/report/lookup.h"
#include "runner/report/markdown_protocol.h"

#define FIGURE " src=\"" EMBED_SCHEME
#define DOWNLOAD " href=\"" EMBED_SCHEME

/* The Content-Security-Policy comes first and from this process, so it holds for any body. */
static const char head[] =
	"<!DOCTYPE html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; "
	"style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n"
	"<meta http-equiv=\"x-dns-prefetch-control\" content=\"off\">\n"
	"<meta name=\"referrer\" content=\"no-referrer\">\n"
	"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	"<style>\n"
	":root { color-scheme: light dark }\n"
	"body { max-width: 50rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word;\n"
	"  font: 1rem/1.55 system-ui, sans-serif }\n"
	"h1, h2, h3 { line-height: 1.25 }\n"
	"img { max-width: 100%; background: white }\n"
	"table { display: block; overflow-x: auto; border-collapse: collapse;\n"
	"  font-variant-numeric: tabular-nums }\n"
	"th, td { padding: .3rem .8rem; border: 1px solid #8886 }\n"
	"th, pre { background: #8882 }\n"
	"pre { padding: .8rem; overflow-x: auto }\n"
	"blockquote { margin-left: 0; padding-left: 1rem; border-left: .25rem solid #8886 }\n"
	".footnotes { margin-top: 2rem; border-top: 1px solid #8886; font-size: .9rem }\n"
	"</style>\n";

static void put_text(FILE *out, const char *text)
{
	for (; *text; text++)
		if (strchr("<>&\"'", *text))
			(void)fprintf(out, "&#%d;", *text);
		else
			(void)putc(*text, out);
}

static void put_base64(FILE *out, FILE *in)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	unsigned char bytes[3 * 4096];
	char text[4 * 4096];
	for (size_t size; (size = fread(bytes, 1, sizeof(bytes), in)) > 0;) {
		size_t length = 0;
		for (size_t i = 0; i < size; i += 3) {
			size_t count = MIN(size - i, 3);
			uint32_t group = 0;
			for (size_t j = 0; j < 3; j++)
				group = group << 8 | (j < count ? bytes[i + j] : 0);
			for (size_t j = 0; j < 4; j++)
				text[length++] =
					(char)(j <= count ? digits[group >> (18 - 6 * j) & 63]
				                          : '=');
		}
		(void)fwrite(text, 1, length, out);
	}
}

/* Writes the src or href attribute of an embedded file, except its closing quote. A link downloads
 * its file and never shows it, since the file could be a page with scripts. */
static int put_attribute(FILE *out, int dir, const json_t *answer, bool is_figure,
                         struct error *err)
{
	const char *file = json_get_text_or_empty(answer, "file");
	AUTO_CLOSE int fd = openat(dir, file, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_FCLOSE FILE *in = fd < 0 ? NULL : fdopen(fd, "r");
	if (!in)
		return error_set(err, errno, "open '%s'", file);
	take_fd(&fd);
	(void)fputs(is_figure ? " src=\"data:" : " download=\"", out);
	put_text(out, is_figure ? json_get_text_or_empty(answer, "mime_type") : basename(file));
	(void)fputs(is_figure ? ";base64," : "\" href=\"data:application/octet-stream;base64,",
	            out);
	put_base64(out, in);
	return ferror(in) ? error_set(err, errno, "read '%s'", file) : 0;
}

/* Writes the body, embedding a file at each FIGURE or DOWNLOAD. Quotes in a report's text are
 * escaped, so only a real attribute can match. */
static int put_body(FILE *out, const struct report_page *page, struct error *err)
{
	for (const char *at = page->body; *at;) {
		bool is_figure = *at == ' ' && text_starts(at, FIGURE);
		if (!is_figure && (*at != ' ' || !text_starts(at, DOWNLOAD))) {
			(void)putc(*at++, out);
			continue;
		}
		char *end;
		size_t index = strtoul(strchr(at, ':') + 1, &end, 10);
		int rc = put_attribute(out, page->dir, json_array_get(page->answers, index),
		                       is_figure, err);
		if (rc < 0)
			return rc;
		at = end;
	}
	return 0;
}

int report_page_write(void *context, int fd, struct error *err)
{
	const struct report_page *page = context;
	AUTO_CLOSE int fd_copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	AUTO_FCLOSE FILE *out = fd_copy < 0 ? NULL : fdopen(fd_copy, "w");
	if (!out)
		return error_set(err, errno, "write");
	take_fd(&fd_copy);
	(void)fprintf(out, "%s<title>", head);
	put_text(out, page->title);
	(void)fputs("</title>\n</head>\n<body>\n", out);
	int rc = put_body(out, page, err);
	(void)fputs("</body>\n</html>\n", out);
	if (rc == 0 && (fflush(out) != 0 || ferror(out)))
		return error_set(err, errno, "write");
	return rc;
}
