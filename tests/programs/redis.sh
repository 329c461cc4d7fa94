# shellcheck shell=bash
# Packages: redis-server
start() {
	redis-server --appendonly yes >>log &
	until [[ $(redis-cli ping 2>&1) == PONG ]]; do
		kill -0 $!
		sleep 0.1
	done
}
start
redis-cli rpush list a b c
redis-cli bgsave
redis-cli shutdown
wait
start
redis-cli lrange list 0 -1
redis-cli shutdown
wait
