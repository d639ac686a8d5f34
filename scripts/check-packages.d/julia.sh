# shellcheck shell=bash disable=SC2154
# Adds the Julia package by git URL and by path, away from the checkout. `work` and `installed` come from the caller.

try_julia() (
    julia=$SCOVILLE_TOOLS/julia-$1/bin/julia
    cd "$work/julia" || exit
    export JULIA_DEPOT_PATH=$PWD/depot-$1: JULIA_PKG_OFFLINE=true
    # Without any registry, Pkg would download one.
    mkdir -p "depot-$1/registries/Empty"
    printf 'name = "Empty"\nuuid = "00000000-0000-0000-0000-000000000001"\n[packages]\n' \
        >"depot-$1/registries/Empty/Registry.toml"
    "$julia" --project="project-$1" -e "using Pkg; Pkg.$2"
    env PATH="$installed/bin:$PATH" "$julia" --project="project-$1" block.jl | grep 'block.jl:2'
    echo "works: the package in Julia $1"
)

# shellcheck source=scripts/toolsets.sh
source scripts/toolsets.sh
install_julias
mkdir -p "$work/julia/repository"
cp -R julia "$work/julia/repository"
git -C "$work/julia/repository" init -q
git -C "$work/julia/repository" add .
git -C "$work/julia/repository" -c user.name=check -c user.email=check@localhost commit -qm "The package"
cat >"$work/julia/block.jl" <<'JULIA'
using Scoville
spin(n) = (x = 1.0; for _ in 1:n; x = sqrt(x + 2); end; x)
profile = Scoville.@profile Scoville.span(() -> spin(50_000_000), "spin")
@assert rows(profile, "mine")[1]["line"] == 2 && profile.rows("spans")[1]["span"] == "spin"
JULIA
try_julia 1.12 "add(url = \"file://$work/julia/repository\", subdir = \"julia\")"
try_julia 1.10 'develop(path = "repository/julia")'
