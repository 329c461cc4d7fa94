# shellcheck shell=bash
# What an installed jobfs must do. tests/install/run and tests/install/guest run these as root, on a
# system that is thrown away, which has the users alice and www-data.

step() {
	printf -- '-- %s\n' "$*"
}

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# as USER COMMAND...: in that user's home, with nothing of our environment.
as() {
	local home
	home=$(getent passwd "$1" | cut -d: -f6)
	timeout 300 setpriv --reuid "$1" --regid "$1" --init-groups \
		env -i -C "$home" PATH="$PATH" HOME="$home" LANG=C.UTF-8 "${@:2}"
}

# prints TEXT COMMAND...: it succeeds, and prints just that.
prints() {
	local output
	output=$("${@:2}") || fail "${*:2}: $output"
	[[ $output == "$1" ]] || fail "${*:2} printed '$output', not '$1'"
}

# refused WORDS COMMAND...: it fails and says those words, and gives no secret away.
refused() {
	local output
	! output=$("${@:2}" 2>&1) || fail "${*:2} succeeded: $output"
	[[ $output == *"$1"* && $output != *classified* ]] || fail "${*:2} said '$output', not '$1'"
}

eventually() {
	for _ in {1..600}; do
		"$@" >/dev/null 2>&1 && return
		sleep 0.1
	done
	fail "gave up waiting for: $*"
}

daemons_are() {
	[[ $(pgrep --count --runstates D,R,S --exact jobfsd) == "$1" ]]
}

# status_of USER FIELD
status_of() {
	as "$1" jobfs status --json | python3 -c "import json, sys; print(json.load(sys.stdin)['$2'])"
}

# main_job USER PREFIX ID
main_job() {
	step "the main job, as $1, from $2"
	local examples=$2/share/doc/jobfs/docs/examples
	prints "$2/bin/jobfs" as "$1" sh -c 'command -v jobfs'
	as "$1" jobfs doctor >/dev/null
	as "$1" jobfs run -q --id "$3" --input "$examples" -- \
		python3 /inputs/examples/summarize.py /inputs/examples/prices.csv >/dev/null
	as "$1" jobfs stop
	prints $'chart.svg\nsummary.csv' as "$1" ls "$(as "$1" jobfs mount)/jobs/$3/artifacts"
	as "$1" jobfs stop
}

# Each of these starts another of the installed programs.
helpers_are_found() {
	step "every helper is found"
	as alice jobfs run -q --id helped --policy packages -- sh -c "echo '# Title' > a.md; gzip < a.md > b"
	as alice jobfs ls helped | grep -q application/gzip
	as alice jobfs diff --patch helped | grep -qx '+# Title'
	as alice jobfs report helped a.md --out report >/dev/null
	as alice jobfs mcp <<<'{"jsonrpc": "2.0", "id": 1, "method": "ping"}' | grep -q result
	as alice jobfs rm helped 2>/dev/null
	images_work alice
	as alice jobfs stop
	rm -r ~alice/report
}

# images_work USER
images_work() {
	step "an image is imported, changed and committed, as $1"
	as "$1" sh -c 'mkdir -p image/bin && cp /bin/busybox image/bin && ln -s busybox image/bin/sh'
	as "$1" jobfs image import -q image base >/dev/null
	as "$1" jobfs run -q --image base -- sh -c 'echo kept > /note && chown 12:34 /note'
	as "$1" jobfs commit -q latest changed >/dev/null
	prints $'0\nkept' as "$1" jobfs run -q --image changed -- sh -c 'id -u; cat /note'
	as "$1" rm -r image
}

# examples_run PREFIX
examples_run() {
	step "the manual's examples, from $1"
	as alice "$1/share/doc/jobfs/docs/examples/story" story >/dev/null 2>&1
	as alice "$1/share/doc/jobfs/docs/examples/notepad/run.py" "from${1//\//-}" >/dev/null 2>&1
	as alice jobfs stop
	rm -r ~alice/story
}

pages_are_found() {
	step "man pages and completions, in $1"
	local page
	for page in jobfs jobfsd jobfs-{config,manifest,policy,store}; do
		prints '' sh -c "man --warnings $page 2>&1 >/dev/null"
	done
	prints 'complete -F _jobfs jobfs' bash -c \
		'. /usr/share/bash-completion/bash_completion; __load_completion jobfs; complete -p jobfs'
	# shellcheck disable=SC2016 # zsh expands it
	prints _jobfs zsh -fc 'autoload compinit; compinit -D; echo $_comps[jobfs]'
}

# The system's service is running.
backend_works() {
	step "a backend that runs as www-data"
	refused "control.group, 'jobfs'" as alice jobfs ls
	refused 'Permission denied' as alice ls /jobs/
	usermod --append --groups jobfs www-data

	local upload=/var/www/upload.csv examples=/usr/share/doc/jobfs/docs/examples
	install -m 600 -o www-data "$examples/prices.csv" "$upload"
	as www-data python3 "$examples/backend.py" "$upload" | grep -q image/svg+xml
	as www-data jobfs run -q --id web --input "$upload" -- sh -c 'umask 077; head -1 /inputs/* > head'
	prints "$(head -1 "$upload")" as www-data cat /jobs/web/artifacts/head
	refused 'Permission denied' as www-data touch /jobs/web/artifacts/head
	images_work www-data
	prints /var/lib/jobfs status_of www-data store
	daemons_are 1 || fail "a client started a daemon"
	[[ ! -e /var/www/.local ]] || fail "a client made a store"
}

backend_gains_no_file() {
	step "it can't pass off a file that it may not read"
	local secret=/srv/open/secret path flag
	install -D -m 600 <(echo classified) "$secret"
	as www-data ln -s "$secret" link
	for path in "$secret" link /etc/shadow /var/lib/jobfs/jobs.db; do
		for flag in --input --ro --copy --policy; do
			refused 'Permission denied' as www-data jobfs run "$flag" "$path" -- true
		done
	done
	refused 'Permission denied' as www-data jobfs run --input /srv/open -- cat /inputs/open/secret
	refused 'Permission denied' as www-data jobfs run --copy /srv/open -- cat open/secret
	echo "{version: 1, filesystem_policy: {read_only: [/usr, $secret]}}" >/var/www/policy.yaml
	refused 'Permission denied' as www-data jobfs run --policy policy.yaml -- cat "$secret"
}

# The system's service has been stopped.
clients_start_nothing() {
	step "with the service down, no client starts a daemon"
	refused 'systemctl start jobfs' as www-data jobfs ls
	refused 'systemctl start jobfs' as root jobfs run -- true
	daemons_are 0 || fail "a client started a daemon"
}

add_fstab_line() {
	mkdir -p /srv/jobfs
	echo '/srv/store /srv/jobfs fuse.jobfs defaults,nofail 0 0' >>/etc/fstab
}

fstab_mounts() {
	step "a line in fstab"
	as root mount /srv/jobfs
	as root jobfs --store /srv/store run -q --id listed -- sh -c 'echo kept > file'
	prints kept as root cat /srv/jobfs/jobs/listed/artifacts/file
	as root mount -a
	prints 1 grep -c ' /srv/jobfs ' /proc/self/mounts
	as root umount /srv/jobfs
	eventually daemons_are "$1"
}
