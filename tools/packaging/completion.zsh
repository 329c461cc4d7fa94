#compdef jobfs
# Completion of jobfs for zsh. jobfs itself knows its words: see command_complete.c.

local -a line answer offers
line=("${(@Q)words[1,CURRENT-1]}" "${(Q)PREFIX}")
line=("${(@)line/#\~\//$HOME/}")
answer=("${(@f)$("$line[1]" __complete -- "${(@)line[2,-1]}" 2>/dev/null)}")
offers=("${(@)answer[2,-1]/$'\t'/:}")
compset -P 1 '--[^=]##='

case $answer[1] in
files) _describe 'jobfs' offers; _files ;;
directories) _files -/ ;;
commands) _command_names -e ;;
*) _describe 'jobfs' offers ;;
esac
