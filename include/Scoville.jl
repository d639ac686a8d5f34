# SPDX-License-Identifier: MIT OR Apache-2.0

"""
Named spans for the scoville profiler. Copy this file into your project, and `include` it.

    Scoville.span("fit") do
        fit()
    end

Outside `scoville run` a span only runs its block.
"""
module Scoville

const MARK = Ref{Ptr{Cvoid}}(C_NULL)

# scoville serves its library from a nameless file of the same user. A stale path is not loaded.
function __init__()::Nothing
    path = get(ENV, "SCOVILLE_SPANS_V1", "")
    Sys.islinux() && startswith(path, "/") || return
    user = ccall(:geteuid, Cuint, ())
    file = try
        stat(path)
    catch error
        error isa Base.IOError || rethrow()
        return
    end
    isfile(file) && file.nlink == 0 && file.uid == user == ccall(:getuid, Cuint, ()) || return
    library = Libc.Libdl.dlopen(path; throw_error = false)
    library === nothing || (MARK[] = Libc.Libdl.dlsym(library, :scoville_span_v1))
    return
end

function mark(operation::Integer, name::String)::Nothing
    ccall(MARK[], Cvoid, (UInt32, Ptr{UInt8}, Csize_t, Int64), operation, name, sizeof(name), 0)
end

"Runs `block` in a span of its thread. The block should not yield to another task."
function span(block::F, name::Union{AbstractString,Symbol}) where {F}
    MARK[] == C_NULL && return block()
    mark(0, String(name))
    try
        return block()
    finally
        mark(4, "")
    end
end

end
