# shellcheck shell=bash
# Packages: sqlite3
seq 10000 >numbers.csv
sqlite3 data.db 'pragma journal_mode = wal' 'create table numbers (n integer)' '.import numbers.csv numbers' \
	vacuum 'select sum(n) from numbers' 'pragma integrity_check'
