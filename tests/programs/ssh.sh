# shellcheck shell=bash
# Packages: openssh-client
# Tags: image
ssh-keygen -q -t ed25519 -N '' -C someone -f key
ssh-agent sh -ec 'ssh-add key; ssh-add -l | cut -d " " -f 3-'
ssh -G -T example.test | grep '^port '
