# `Scoville.@profile`, and what it returns.

"""
What [`@profile`](@ref) returns: the `path` of the saved file, the `summary` that was printed, and the `value` of the
expression. [`rows`](@ref) gives its tables.
"""
struct Profile
    path::String
    summary::String
    value::Any
end

Base.show(io::IO, profile::Profile) = print(io, "Scoville.Profile(", repr(profile.path), ")")
Base.print(io::IO, profile::Profile) = print(io, profile.summary)
Base.propertynames(::Profile) = (fieldnames(Profile)..., :rows)

function Base.getproperty(profile::Profile, name::Symbol)
    name === :rows || return getfield(profile, name)
    return (view...; options...) -> rows(profile, view...; options...)
end

"""
    rows(profile, "mine"; measure = "peak", num_lines = 0)

The rows of `scoville report --VIEW --json`, each as a `Dict`. A keyword is an option of that command.
"""
function rows(profile::Profile, view::Union{AbstractString,Symbol} = "lines"; options...)::Vector{Dict{String,Any}}
    words = [binary(), "report", profile.path, "--$view", "--json"]
    for (name, value) in options
        option = "--" * replace(String(name), '_' => '-')
        value === false || push!(words, value === true ? option : "$option=$value")
    end
    return parse_json(output(Cmd(words)))["rows"]
end

mutable struct Recording
    const recorder::Recorder
    has_returned::Bool
    "The profile's path and its summary."
    saved::Tuple{String,String}
end

"Held for as long as an expression is recorded."
const IS_RECORDING = Threads.Atomic{Bool}(false)
const CURRENT = Ref{Union{Recording,Nothing}}(nothing)
const WATCHES_EXIT = Ref(false)

function check_platform()::Nothing
    if !(Sys.islinux() && endswith(Sys.MACHINE, "-gnu"))
        throw(Error("Scoville.@profile needs Linux with glibc; here, $RUN_INSTEAD"))
    elseif outer_library() !== nothing
        throw(Error("this process runs under scoville already; mark the block with Scoville.span, and use --span"))
    end
end

function start(; path::AbstractString = "profile.scov", waits::Bool = false, heap::Bool = false, options = String[])
    return start(String(path), waits, heap, String[string(option) for option in options])
end

function start(path::String, waits::Bool, heap::Bool, options::Vector{String})::Recording
    check_platform()
    if Threads.atomic_xchg!(IS_RECORDING, true)
        throw(Error("another Scoville.@profile is recording this process; mark the block with Scoville.span"))
    end
    try
        WATCHES_EXIT[] || atexit(finish_at_exit)
        WATCHES_EXIT[] = true
        recorder = Recorder(["--output=$path"; fill("--waits", waits); fill("--heap", heap); options])
        recording = CURRENT[] = Recording(recorder, false, ("", ""))
        begin_recording(recorder)
        return recording
    catch
        release()
        rethrow()
    end
end

function release()::Nothing
    stop_agent()
    recording, CURRENT[] = CURRENT[], nothing
    IS_RECORDING[] = false
    recording === nothing || hang_up(recording.recorder)
    return
end

function finish(recording::Recording)::Nothing
    try
        stop_agent()
        recording.saved = end_recording(recording.recorder)
        print(recording.saved[2])
    catch error
        # The expression's own exception, or its exit status, comes first.
        error isa Union{Error,Base.IOError} && !recording.has_returned || rethrow()
        println(stderr, sprint(showerror, error))
    finally
        release()
    end
    return
end

"`exit` runs no `finally` block. After a signal, the process may be in no state to wait, and the recorder saves alone."
function finish_at_exit(status::Integer)::Nothing
    recording = CURRENT[]
    recording === nothing || status >= 128 || finish(recording)
    return
end

const OPTIONS = (:path, :waits, :heap, :options)

is_option(argument::Any)::Bool = Meta.isexpr(argument, (:(=), :kw), 2) && argument.args[1] in OPTIONS

"""
    profile = Scoville.@profile f(x)
    profile = Scoville.@profile path="fit.scov" waits=true heap=true options=["--rate", "5000"] f(x)

Records this process while the expression runs, prints the summary, and returns a [`Profile`](@ref). The profile is
saved however the expression ends.
"""
macro profile(arguments...)
    given = Any[]
    for argument in arguments
        Meta.isexpr(argument, :parameters) ? append!(given, argument.args) : push!(given, argument)
    end
    code = filter(!is_option, given)
    if length(code) != 1
        throw(ArgumentError("Scoville.@profile takes one expression, and any of $(join(OPTIONS, "=, "))="))
    end
    options = [Expr(:kw, option.args[1], esc(option.args[2])) for option in filter(is_option, given)]
    # It has no line of this file, which Julia would take for one of the caller's. It opens no scope, unlike `try`.
    run = Expr(:block, :(value = $(esc(code[1]))), :(recording.has_returned = true))
    return Expr(
        :block,
        __source__,
        :(local recording = start($(options...))),
        :(local value),
        Expr(:tryfinally, run, Expr(:block, __source__, :(finish(recording)))),
        :(Profile(recording.saved..., value)),
    )
end
