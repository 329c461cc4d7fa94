# shellcheck shell=bash
# Packages: tmux
tmux new-session -d 'stty size; tmux wait-for -S shown; sleep 60'
tmux wait-for shown
tmux capture-pane -p | grep .
tmux kill-server
