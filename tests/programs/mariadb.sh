# shellcheck shell=bash
# Packages: mariadb-server-core mariadb-client-core
mkdir data
mariadbd --datadir="$PWD/data" --socket=/tmp/socket --skip-grant-tables --innodb-log-file-size=8M 2>log &
until [[ -S /tmp/socket ]]; do
	kill -0 $!
	sleep 0.1
done
mariadb --socket=/tmp/socket -e 'create database shop; use shop;
	create table numbers engine = InnoDB as select seq from seq_1_to_1000;
	select sum(seq), @@character_set_server from numbers; shutdown'
wait
