# shellcheck shell=bash
debian gfortran liburing-dev python3-dev
install_cython
install_science
install_julias
conda ruby-3.4 ruby=3.4
conda nim-2 nim=2
