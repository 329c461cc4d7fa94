/* trust_stores.c - the entries that lead TLS clients to the files of ca_files.h.
 *
 * Most are only for a job that starts with network. For one that gets it later, the copy of the
 * host's /etc has CA_LINKS already.
 */
#include "runner/sandbox/setup/mount_plan.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/text.h"
#include "runner/sandbox/common/ca_files.h"
#include "runner/sandbox/setup/bind_mount.h"

#define LOCAL_CA_DIRECTORY "/usr/local/share/ca-certificates"

enum {
	LISTED_NAMES_MAX = 64 /* in a directory of JDKs: an image chooses how many there are */
};

/* Other systems' stores, which are replaced where the root has them. */
static const struct ca_link other_stores[] = {
	{ "/etc/pki/tls/certs/ca-bundle.crt", CA_BUNDLE_PATH }, /* Fedora, RHEL */
	{ "/etc/pki/tls/cert.pem", CA_BUNDLE_PATH },
	{ "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", CA_BUNDLE_PATH },
	{ "/etc/pki/ca-trust/extracted/java/cacerts", CA_FILE(CA_FILE_JAVA) },
	{ "/etc/ssl/cert.pem", CA_BUNDLE_PATH },                      /* Alpine, Arch */
	{ "/etc/ssl/ca-bundle.pem", CA_BUNDLE_PATH },                 /* SUSE */
	{ "/etc/ssl/certs/adoptium/cacerts", CA_FILE(CA_FILE_JAVA) }, /* Temurin's packages */
};

/* Where p11-kit reads more roots from, on Fedora, Arch and SUSE. */
static const char *const anchor_directories[] = {
	"/etc/pki/ca-trust/source/anchors",
	"/etc/ca-certificates/trust-source/anchors",
	"/etc/pki/trust/anchors",
};

/* Where images keep JDKs: in each child of `parent` whose name starts with `prefix`. */
static const struct jdk_place {
	const char *parent, *prefix;
} jdk_places[] = {
	{ "/usr/lib/jvm", "" },
	{ "/usr/java", "" },
	{ "/opt/java", "" },
	{ "/usr/local", "openjdk" },
};

/* An image keeps its own cacerts, which its packages write to in place: see plan_jdk(). */
static void replace(struct mount_plan *plan, const struct ca_link *store)
{
	bool is_java = strcmp(store->target, CA_FILE(CA_FILE_JAVA)) == 0;
	if (!is_java || !plan->spec->has_image)
		mount_plan_add(plan, MOUNT_ENTRY_CA_BUNDLE, NEED_OPTIONAL, store->path,
		               is_java ? store->target : CA_BUNDLE_PATH);
}

/* Leaves alone what the root has there, such as an image's own policies for Firefox. */
static void add_link(struct mount_plan *plan, const char *directory, const char *name,
                     const char *target)
{
	char path[PATH_MAX];
	if (snprintf(path, sizeof(path), "%s%s", directory, name) < (int)sizeof(path) &&
	    !(plan->spec->has_image && mount_plan_root_has(path)))
		mount_plan_add(plan, MOUNT_ENTRY_LINK, NEED_OPTIONAL, path, target);
}

/* Java prefers jssecacerts to cacerts, and ignores it while the link dangles. */
static void plan_jdk(struct mount_plan *plan, const char *parent, const char *name)
{
	static const char *const layouts[] = { "lib/security", "jre/lib/security" };
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		char directory[PATH_MAX];
		(void)snprintf(directory, sizeof(directory), "%s/%s/%s", parent, name, layouts[i]);
		if (mount_plan_root_has(directory))
			add_link(plan, directory, "/jssecacerts", CA_FILE(CA_FILE_JAVA));
	}
}

static void plan_jdks(struct mount_plan *plan, const struct jdk_place *place)
{
	AUTO_CLOSE int parent = bind_open_path(AT_FDCWD, place->parent, RESOLVE_IN_ROOT);
	DIR *listing = parent < 0 ? NULL : io_open_listing(parent, ".");
	if (!listing)
		return;
	const struct dirent *item;
	for (size_t i = 0; i < LISTED_NAMES_MAX && (item = readdir(listing)); i++)
		if (item->d_name[0] != '.' && text_starts(item->d_name, place->prefix))
			plan_jdk(plan, place->parent, item->d_name);
	closedir(listing);
}

/* update-ca-certificates builds its bundle from the local directory, and skips a link that dangles.
 * ca-certificates-java takes the links that lead there, and those that update-ca-certificates has
 * changed: it changes this one, because of the "./". */
static void plan_local_ca(struct mount_plan *plan)
{
	mount_plan_add(plan, MOUNT_ENTRY_LINK, NEED_OPTIONAL, LOCAL_CA_DIRECTORY "/jobfs.crt",
	               CA_FILE(CA_FILE_ALONE));
	if (plan->spec->networked)
		mount_plan_add(plan, MOUNT_ENTRY_LINK, NEED_OPTIONAL, SYSTEM_CA_PATH,
		               LOCAL_CA_DIRECTORY "/./jobfs.crt");
}

/* Whether the job could run update-ca-certificates, if need be after installing it. */
static bool may_rebuild_stores(const struct mount_plan *plan)
{
	const struct sandbox_spec *spec = plan->spec;
	return spec->has_image && sandbox_spec_is_root_writable(spec) &&
	       (mount_plan_root_has("/etc/apt") || mount_plan_root_has("/etc/apk") ||
	        mount_plan_root_has(LOCAL_CA_DIRECTORY));
}

/* NSS must be able to make its own database beside the link. In an image only root can, since the
 * directories on the way are root's. Init makes the link in HOME_PATH. */
static void plan_nss(struct mount_plan *plan)
{
	const struct sandbox_spec *spec = plan->spec;
	if (strcmp(spec->user.home, HOME_PATH) != 0 && spec->user.uid == 0 &&
	    sandbox_spec_is_root_writable(spec))
		add_link(plan, spec->user.home, "/.pki/nssdb/pkcs11.txt",
		         CA_FILE(CA_FILE_NSS_MODULES));
}

static void plan_system_stores(struct mount_plan *plan, bool has_local_ca)
{
	static const struct ca_link links[] = { CA_LINKS };
	for (const struct ca_link *link = links; link < links + ARRAY_SIZE(links); link++)
		if (link->host_path)
			replace(plan, link);
		else if (!has_local_ca || strcmp(link->path, SYSTEM_CA_PATH) != 0)
			add_link(plan, link->path, "", link->target);
	for (size_t i = 0; i < ARRAY_SIZE(other_stores); i++)
		if (mount_plan_root_has(other_stores[i].path))
			replace(plan, &other_stores[i]);
	for (size_t i = 0; i < ARRAY_SIZE(anchor_directories); i++)
		if (mount_plan_root_has(anchor_directories[i]))
			add_link(plan, anchor_directories[i], "/jobfs.pem", CA_FILE(CA_FILE_ALONE));
}

void mount_plan_add_trust_stores(struct mount_plan *plan)
{
	for (size_t i = 0; plan->spec->has_image && i < ARRAY_SIZE(jdk_places); i++)
		plan_jdks(plan, &jdk_places[i]);
	bool has_local_ca = may_rebuild_stores(plan);
	if (has_local_ca)
		plan_local_ca(plan);
	if (!plan->spec->networked)
		return;
	plan_system_stores(plan, has_local_ca);
	plan_nss(plan);
}
