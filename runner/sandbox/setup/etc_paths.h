/* etc_paths.h - the paths of /etc that a job sees whoever wrote them, as glob patterns.
 *
 * Packages generate these while they are installed, or programs can't do without them. None is a
 * place for credentials, which rules out the likes of gitconfig, pip.conf, npmrc and ssl/private.
 */
#pragma once

/* clang-format off */
#define ETC_LISTED_PATHS                                                                           \
	/* Finding programs and libraries */                                                       \
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d",           \
	/* Tables */                                                                               \
	"/etc/debian_version", "/etc/localtime", "/etc/mime.types", "/etc/os-release",             \
	"/etc/protocols", "/etc/services", "/etc/terminfo", "/etc/timezone",                       \
	/* Public certificates, as Debian and Fedora keep them */                                  \
	"/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust", "/etc/pki/tls/certs",       \
	"/etc/matplotlibrc"

/* More of the same, which only the copy (etc_copy.h) has: there they cost no mount. */
#define ETC_LISTED_IN_COPY                                                                         \
	"/etc/R/Makeconf", "/etc/R/ldpaths", "/etc/fpc-*.cfg",                                     \
	"/etc/java-*/security/java.security", "/etc/papersize", "/etc/python3/debian_config",      \
	"/etc/sgml/catalog", "/etc/sgml/*.cat", "/etc/shells", "/etc/ssl/certs/java",              \
	"/etc/texmf/ls-R", "/etc/texmf/web2c", "/etc/xml/catalog", "/etc/xml/*.xml"
/* clang-format on */
