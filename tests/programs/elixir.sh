# shellcheck shell=bash
# Packages: elixir
mix new counter >/dev/null
cd counter || exit
mix test | grep failures
elixir -e 'IO.inspect({System.schedulers_online(), :erlang.system_info(:cpu_topology)})'
