# Finds the scoville program, and runs it.

"scoville could not do what was asked. The message gives the cause and the fix."
struct Error <: Exception
    message::String
end

Base.showerror(io::IO, error::Error) = print(io, "scoville: ", error.message)

const INSTALL = "install scoville $(pkgversion(@__MODULE__)), and put its folder on PATH"
const EXPECTED = "scoville $(pkgversion(@__MODULE__))"
const CHECKED_BINARY = Ref("")

"The program that belongs to this package."
function binary()::String
    found = Sys.which("scoville")
    found === nothing && throw(Error("the scoville program is not on PATH; $INSTALL"))
    if found != CHECKED_BINARY[]
        version = strip(output(Cmd([found, "--version"])))
        version == EXPECTED || throw(Error("this package is $EXPECTED, but $found says `$version`; $INSTALL"))
        CHECKED_BINARY[] = found
    end
    return found
end

"The program's last line, which says why it failed."
function cause(said::String)::String
    last_line = last(split(strip(said), '\n'))
    return isempty(last_line) ? "the scoville program ended without a word" : chopprefix(last_line, "scoville: ")
end

function spawn(command::Cmd, input::IO, out::IO, said::IO)::Base.Process
    try
        return run(command, input, out, said; wait = false)
    catch error
        error isa Base.IOError || rethrow()
        throw(Error("cannot run $(command.exec[1]): $(Base.struverror(error.code)); $INSTALL"))
    end
end

"What the command prints."
function output(command::Cmd)::String
    out, said = Pipe(), Pipe()
    process = spawn(command, devnull, out, said)
    close(out.in)
    close(said.in)
    # Both are read at once, since either may fill up.
    complaint = Threads.@spawn read(said, String)
    text = read(out, String)
    success(process) || throw(Error(cause(fetch(complaint)::String)))
    return text
end
