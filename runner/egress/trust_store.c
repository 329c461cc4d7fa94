/* trust_store.c - the roots that are trusted upstream, each parsed only when a chain needs it. */
#include "runner/egress/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "fs/base/buffer.h"
#include "fs/base/cleanup.h"
#include "fs/base/lock.h"

struct trusted_root {
	unsigned char *der; /* NULL once the root is in OpenSSL's store */
	long size;
};

struct trust_store {
	MUTEX(RANK_EGRESS_TRUST_STORE) lock; /* guards `list` */
	struct buffer list;                  /* of struct trusted_root */
};

int trust_store_create(const char *pem, struct trust_store **out_trust_store, struct error *err)
{
	struct buffer list = { 0 };
	BIO *text = BIO_new_mem_buf(pem, -1);
	struct trusted_root root;
	while (text && buffer_reserve(&list, sizeof(root)) &&
	       PEM_bytes_read_bio(&root.der, &root.size, NULL, PEM_STRING_X509_TRUSTED, text, NULL,
	                          ""))
		buffer_append(&list, &root, sizeof(root));
	bool is_complete = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
	BIO_free(text);
	ERR_clear_error();

	struct trust_store *trust_store = is_complete ? malloc(sizeof(*trust_store)) : NULL;
	if (!trust_store) {
		size_t count = BUFFER_COUNT(&list, struct trusted_root);
		BUFFER_EACH (struct trusted_root, each, &list)
			OPENSSL_free(each->der);
		buffer_free(&list);
		if (is_complete)
			return error_oom(err);
		return error_msg(err, EINVAL,
		                 "certificate %zu of the system's roots and network.ca_file "
		                 "is not valid PEM",
		                 count + 1);
	}
	*trust_store = (struct trust_store){ .list = list };
	*out_trust_store = trust_store;
	return 0;
}

/* Adds to OpenSSL's store the roots that contain `name`, or all roots if it is NULL. */
static void load_roots(struct trust_store *trust_store, X509_STORE *store, const X509_NAME *name)
{
	const unsigned char *wanted = NULL;
	size_t size = 0;
	if (name && !X509_NAME_get0_der(name, &wanted, &size))
		return;
	HOLD(&trust_store->lock);
	BUFFER_EACH (struct trusted_root, root, &trust_store->list) {
		if (!root->der || (name && !memmem(root->der, (size_t)root->size, wanted, size)))
			continue;
		const unsigned char *der = root->der;
		X509 *certificate = d2i_X509_AUX(NULL, &der, root->size);
		if (certificate)
			X509_STORE_add_cert(store, certificate);
		X509_free(certificate);
		OPENSSL_free(TAKE(root->der));
	}
}

static bool finds_anchor(X509_STORE_CTX *verification)
{
	X509_STORE_CTX *attempt = X509_STORE_CTX_new();
	bool found = attempt &&
	             X509_STORE_CTX_init(attempt, X509_STORE_CTX_get0_store(verification),
	                                 X509_STORE_CTX_get0_cert(verification),
	                                 X509_STORE_CTX_get0_untrusted(verification)) &&
	             X509_verify_cert(attempt) > 0;
	X509_STORE_CTX_free(attempt);
	return found;
}

int trust_store_verify(X509_STORE_CTX *verification, void *trust_store)
{
	X509_STORE *store = X509_STORE_CTX_get0_store(verification);
	STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(verification);
	for (int i = 0; i < sk_X509_num(chain); i++)
		load_roots(trust_store, store, X509_get_issuer_name(sk_X509_value(chain, i)));
	/* An issuer's name may equal a root's and yet be encoded differently. */
	if (!finds_anchor(verification))
		load_roots(trust_store, store, NULL);
	ERR_clear_error();
	return X509_verify_cert(verification);
}
