# shellcheck shell=bash
# The checks that come with Julia. Its linters are in a registry that the other tools do not need.
# shellcheck source=scripts/toolsets.sh
source scripts/toolsets.sh
install_julias
"$SCOVILLE_TOOLS/julia-1.12/bin/julia" --startup-file=no --depwarn=error -e '
    using Test
    include("julia/src/Scoville.jl")
    faults = [detect_ambiguities(Scoville; recursive = true); detect_unbound_args(Scoville; recursive = true)]
    isempty(faults) || error(faults)'
