# shellcheck shell=bash
# Packages: postgresql
# Tags: image ci
PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
mkdir -p "${PGHOST-/var/run/postgresql}"
initdb --auth trust --no-sync data >/dev/null
pg_ctl -D data -l log ${PGHOST:+-o "-k $PGHOST"} --silent start
psql postgres -c 'create table numbers as select generate_series(1, 1000) n' -c 'select sum(n) from numbers'
pg_ctl -D data --silent --mode immediate stop
