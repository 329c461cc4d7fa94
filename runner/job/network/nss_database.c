/* nss_database.c - a certificate database in NSS's SQLite format.
 *
 * A row is a PKCS #11 object. Each attribute has a column, named "a" and its type in hex, and a
 * number is stored as four bytes, the highest first.
 */
#include "runner/job/network/ca_stores.h"

#include <openssl/sha.h>
#include <sqlite3.h>

/* The attributes that NSS asks a certificate or its trust for. A query fails as a whole if one of
 * them has no column. */
static const struct {
	uint32_t first, last;
} columns[] = {
	{ 0x0, 0x3 },
	{ 0x10, 0x12 },
	{ 0x80, 0x8c },
	{ 0x90, 0x90 },
	{ 0x100, 0x10c },
	{ 0x170, 0x172 },
	{ 0x62c, 0x635 },
	{ 0xce534351, 0xce53437f },
	{ 0xce536351, 0xce536360 },
	{ 0xce5363b4, 0xce5363b5 },
};

/* CKA_CLASS, TOKEN, PRIVATE, LABEL, ISSUER and SERIAL_NUMBER come first in both. */
static const char *const insertions[] = {
	/* A CKO_CERTIFICATE, with its CERTIFICATE_TYPE, VALUE, SUBJECT and ID */
	"INSERT INTO nssPublic (id, a0, a1, a2, a3, a81, a82, a80, a11, a101, a102) VALUES"
	" (1, x'00000001', x'01', x'00', CAST('jobfs' AS BLOB), ?2, ?3, x'00000000', ?1, ?2, ?4)",
	/* A CKO_NSS_TRUST, with its CERT_SHA1_HASH. TRUST_SERVER_AUTH is TRUSTED_DELEGATOR, the
	 * three other uses are MUST_VERIFY_TRUST, and STEP_UP_APPROVED is false. */
	"INSERT INTO nssPublic (id, a0, a1, a2, a3, a81, a82, ace5363b4,"
	" ace536358, ace536359, ace53635a, ace53635b, ace536360) VALUES"
	" (2, x'ce534353', x'01', x'00', CAST('jobfs' AS BLOB), ?2, ?3, ?4,"
	" x'ce534352', x'ce534353', x'ce534353', x'ce534353', x'00')",
};

static bool create_tables(sqlite3 *database)
{
	AUTO_BUFFER struct buffer sql = { 0 };
	buffer_printf(&sql, "CREATE TABLE metaData (id, item1, item2);"
	                    "CREATE TABLE nssPrivate (id, a0, a1); CREATE TABLE nssPublic (id");
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		for (uint32_t type = columns[i].first; type <= columns[i].last; type++)
			buffer_printf(&sql, ", a%x", type);
	return buffer_printf(&sql, ")") &&
	       sqlite3_exec(database, sql.data, NULL, NULL, NULL) == SQLITE_OK;
}

static bool insert(sqlite3 *database, const char *sql, const struct nss_certificate *certificate)
{
	char hash[SHA_DIGEST_LENGTH];
	SHA1((const unsigned char *)certificate->whole.data, certificate->whole.size,
	     (unsigned char *)hash);
	const struct buffer values[] = { certificate->whole,
		                         certificate->subject,
		                         certificate->serial,
		                         { hash, sizeof(hash) } };
	sqlite3_stmt *statement = NULL;
	int rc = sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
	for (size_t i = 0; rc == SQLITE_OK && i < ARRAY_SIZE(values); i++)
		rc = sqlite3_bind_blob64(statement, (int)i + 1, values[i].data, values[i].size,
		                         SQLITE_STATIC);
	bool done = rc == SQLITE_OK && sqlite3_step(statement) == SQLITE_DONE;
	sqlite3_finalize(statement);
	return done;
}

void nss_database_encode(struct buffer *out, const struct nss_certificate *certificate)
{
	sqlite3 *database = NULL;
	bool done = sqlite3_open(":memory:", &database) == SQLITE_OK && create_tables(database);
	for (size_t i = 0; done && i < ARRAY_SIZE(insertions); i++)
		done = insert(database, insertions[i], certificate);
	sqlite3_int64 size = 0;
	unsigned char *bytes = done ? sqlite3_serialize(database, "main", &size, 0) : NULL;
	out->failed |= !bytes;
	buffer_append(out, bytes, (size_t)size);
	sqlite3_free(bytes);
	sqlite3_close(database);
}
