# The library that samples this process from inside. It is loaded once, and never unloaded.

using Base.Libc.Libdl: RTLD_NOW, dlopen, dlsym

const LIBRARY = Ref{Ptr{Cvoid}}(C_NULL)
const PR_SET_PTRACER = 0x59616d61
const RUN_INSTEAD = "run the program under `scoville` instead"

"That of a `scoville run` around this process. A path that has gone stale is not loaded."
function outer_library()::Union{String,Nothing}
    path = get(ENV, "SCOVILLE_SPANS_V1", "")
    Sys.islinux() && startswith(path, "/") || return nothing
    file = try
        stat(path)
    catch error
        error isa Base.IOError || rethrow()
        return nothing
    end
    is_ours = file.uid == ccall(:geteuid, Cuint, ()) == ccall(:getuid, Cuint, ())
    return isfile(file) && file.nlink == 0 && is_ours ? path : nothing
end

function outer_mark()::Ptr{Cvoid}
    path = outer_library()
    library = path === nothing ? nothing : dlopen(path, RTLD_NOW; throw_error = false)
    return library === nothing ? C_NULL : dlsym(library, :scoville_span_v1)
end

"Under Yama, no other process may read this one unless it is named. It fails without Yama."
function allow_reading(pid::Int)::Nothing
    @ccall prctl(PR_SET_PTRACER::Cint; pid::Culong, 0::Culong, 0::Culong, 0::Culong)::Cint
    return
end

function start_agent(library::String, channel::String)::Nothing
    if LIBRARY[] == C_NULL
        try
            LIBRARY[] = dlopen(library, RTLD_NOW)
        catch error
            error isa ErrorException || rethrow()
            throw(Error("cannot load the agent ($(replace(error.msg, '\n' => ": "))); $RUN_INSTEAD"))
        end
    end
    if !ccall(dlsym(LIBRARY[], :scoville_guest_start_compiled), Bool, (Cstring,), channel)
        reason = "the agent cannot start in this process, which may be under a debugger or in a sandbox"
        throw(Error("$reason; $RUN_INSTEAD"))
    end
    for thread in readdir("/proc/self/task")
        ccall(dlsym(LIBRARY[], :scoville_guest_add_thread), Cvoid, (UInt32,), parse(UInt32, thread))
    end
    MARK[] = dlsym(LIBRARY[], :scoville_span_v1)
    return
end

function stop_agent()::Nothing
    MARK[] = C_NULL
    LIBRARY[] == C_NULL || ccall(dlsym(LIBRARY[], :scoville_guest_stop), Cvoid, ())
    return
end
