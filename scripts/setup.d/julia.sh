# shellcheck shell=bash
install_julias
