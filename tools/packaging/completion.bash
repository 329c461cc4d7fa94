# shellcheck shell=bash
# Completion of jobfs for bash-completion. jobfs itself knows its words: see command_complete.c.

_jobfs() {
	# shellcheck disable=SC2034 # _init_completion sets all four
	local cur prev words cword kind word
	_init_completion -n '=:@' || return
	local line=("${words[@]:1:cword}")
	[[ $cur != --*=* ]] || cur=${cur#*=}
	{
		read -r kind
		while IFS=$'\t' read -r word _; do COMPREPLY+=("$word"); done
	} < <("${1/#\~\//$HOME/}" __complete -- "${line[@]/#\~\//$HOME/}" 2>/dev/null)

	case $kind in
	files) _filedir ;;
	directories) _filedir -d ;;
	commands) mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
	esac
}

complete -F _jobfs jobfs
