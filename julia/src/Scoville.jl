# SPDX-License-Identifier: MIT OR Apache-2.0

"""
A profiler that answers in the lines you wrote. It needs the `scoville` program on `PATH`.

    profile = Scoville.@profile fit(data)
    rows(profile, "mine")
"""
module Scoville

export rows

include("Scoville/json.jl")
include("Scoville/binary.jl")
include("Scoville/agent.jl")
include("Scoville/spans.jl")
include("Scoville/repl.jl")
include("Scoville/recorder.jl")
include("Scoville/profile.jl")

function __init__()::Nothing
    MARK[] = outer_mark()
    return
end

# Compiling these at their first call would delay the block, or be recorded with it.
precompile(start, ())
precompile(start, (String, Bool, Bool, Vector{String}))
precompile(finish, (Recording,))
precompile(setproperty!, (Recording, Symbol, Bool))
precompile(mark, (Ptr{Cvoid}, UInt32, String))

end
