# shellcheck shell=bash
debian python3-dev zlib1g-dev libexpat1-dev musl-tools bubblewrap tmux zsh fish
