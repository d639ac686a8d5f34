# shellcheck shell=bash
debian shellcheck
grep -rlE '^(#!/usr/bin/env bash|# shellcheck shell=)' .ci scripts | xargs shellcheck -x
