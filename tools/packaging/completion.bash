# shellcheck shell=bash
# Completion of jobfs for bash-completion. jobfs itself knows its words: see command_complete.c.

_jobfs() {
	# shellcheck disable=SC2034 # _init_completion sets all four
	local cur prev words cword kind word
	_init_completion -n '=:@' || return
	# Quoting is taken off by its spelling alone, since eval would run what was typed.
	local line=("${words[@]:1:cword}")
	line=("${line[@]//[\\\'\"]/}")
	[[ $cur != --*=* ]] || cur=${cur#*=}
	{
		read -r kind
		while IFS=$'\t' read -r word _; do COMPREPLY+=("$word"); done
	} < <("${1/#\~\//$HOME/}" __complete -- "${line[@]/#\~\//$HOME/}" 2>/dev/null)

	case $kind in
	files) _filedir ;;
	directories) _filedir -d ;;
	commands) if [[ $cur == */* ]]; then _filedir; else mapfile -t COMPREPLY < <(compgen -c -- "$cur"); fi ;;
	esac
}

complete -F _jobfs jobfs
