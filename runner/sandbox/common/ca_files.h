/* ca_files.h - the files in CA_STORES_PATH, which hold a job's CA in each form that clients read.
 *
 * The daemon makes them when the job gets its network, and init writes them. The paths at which
 * clients look are links to them. So a link in a root that is kept leads to the next job's CA, and
 * one that was made for a job without network works once it has some.
 */
#pragma once

#include "runner/sandbox/common/spec.h"

#define CA_FILE(name) CA_STORES_PATH "/" name

#define CA_FILE_BUNDLE "bundle.pem"      /* a second name of CA_BUNDLE_PATH */
#define CA_FILE_SYSTEM "system.pem"      /* leads to the bundle, or without network to the host's */
#define CA_FILE_JAVA "cacerts"           /* the bundle as a Java key store */
#define CA_FILE_ALONE "job-ca.pem"       /* without the system's roots, as are the rest */
#define CA_FILE_CHROMIUM "chromium.json" /* an enterprise policy */
#define CA_FILE_FIREFOX "firefox.json"   /* likewise */
#define CA_FILE_NSS_MODULES "pkcs11.txt" /* adds the NSS database in CA_STORES_PATH to another */

#define SYSTEM_BUNDLE_PATH "/etc/ssl/certs/ca-certificates.crt"
#define SYSTEM_CA_PATH "/etc/ssl/certs/jobfs.pem"

/* The daemon sends the files as a series of these, each followed by the file's bytes. */
struct ca_file_header {
	char name[28];
	uint32_t size;
};

struct ca_link {
	const char *path, *target;
	/* For a store that takes the place of the system's: where the copy of /etc has the host's.
	 * `target` leads there until the job has network. */
	const char *host_path;
};

/* 07a186bb is OpenSSL's hash of the CA's subject, which is the same in every job. */
/* clang-format off */
#define CA_LINKS                                                                                   \
	{ SYSTEM_BUNDLE_PATH, CA_FILE(CA_FILE_SYSTEM), "/etc/ssl/host.pem" },                      \
	{ "/etc/ssl/certs/java/cacerts", CA_FILE(CA_FILE_JAVA), "/etc/ssl/host.cacerts" },         \
	{ SYSTEM_CA_PATH, CA_FILE(CA_FILE_ALONE) },                                                \
	{ "/etc/ssl/certs/07a186bb.0", CA_FILE(CA_FILE_ALONE) },                                   \
	{ "/etc/chromium/policies/managed/jobfs.json", CA_FILE(CA_FILE_CHROMIUM) },                \
	{ "/etc/opt/chrome/policies/managed/jobfs.json", CA_FILE(CA_FILE_CHROMIUM) },              \
	{ "/etc/opt/chrome_for_testing/policies/managed/jobfs.json", CA_FILE(CA_FILE_CHROMIUM) },  \
	{ "/etc/firefox/policies/policies.json", CA_FILE(CA_FILE_FIREFOX) }
/* clang-format on */
