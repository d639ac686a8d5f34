# shellcheck shell=bash
debian shellcheck
grep -rlE '^(#!/usr/bin/env bash|# shellcheck shell=)' .ci scripts bench tools | xargs shellcheck -x
