# The scoville process that records this one. src/commands/inside.rs lists what the two say to each other.

struct Recorder
    input::Pipe
    output::Pipe
    "Its lines for the user."
    said::IOBuffer
end

function Recorder(options::Vector{String})
    command = Cmd([binary(), "attach", "--from-inside", string(getpid()), options...])
    recorder = Recorder(Pipe(), Pipe(), IOBuffer())
    stdout isa Base.TTY && (command = addenv(command, "COLUMNS" => string(displaysize(stdout)[2])))
    spawn(command, recorder.input, recorder.output, recorder.output)
    close(recorder.input.out)
    close(recorder.output.in)
    return recorder
end

function say(recorder::Recorder, message::String)::Nothing
    try
        write(recorder.input, message)
    catch error
        # If it has gone, its last words say why.
        error isa Base.IOError || rethrow()
    end
    return
end

function hear(recorder::Recorder)::Dict{String,Any}
    while !eof(recorder.output)
        line = readline(recorder.output; keep = true)
        startswith(line, "{") && endswith(line, "\n") && return parse_json(line)
        write(recorder.said, line)
    end
    throw(Error(cause(String(take!(recorder.said)))))
end

function begin_recording(recorder::Recorder)::Nothing
    allow_reading(hear(recorder)["pid"]::Int)
    say(recorder, "{}\n")
    paths = hear(recorder)
    start_agent(paths["library"]::String, paths["channel"]::String)
    say(recorder, "{\"began_ns\":$(time_ns())}\n")
end

"Returns the profile's path, and what the command would have printed. The agent has stopped."
function end_recording(recorder::Recorder)::Tuple{String,String}
    # The first part ends the recording, so the time that the second takes is left out.
    say(recorder, "{\"cells\":")
    say(recorder, cells() * "}\n")
    result = hear(recorder)
    text = String(take!(recorder.said)) * result["text"]::String
    result["path"] === nothing && throw(Error("the profile could not be saved whole:\n$text"))
    return result["path"], text
end

"A recorder that is still at work saves what it has, and ends."
function hang_up(recorder::Recorder)::Nothing
    close(recorder.input)
    close(recorder.output)
    return
end
