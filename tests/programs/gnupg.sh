# shellcheck shell=bash
# Packages: gnupg
gpg --quiet --batch --passphrase '' --quick-generate-key a@example.com future-default 2>log
echo secret | gpg --quiet --sign --encrypt --recipient a@example.com 2>>log | gpg --quiet --decrypt 2>>log
gpgconf --kill all
