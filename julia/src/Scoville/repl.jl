# The text of what was typed at the REPL, whose code has a file name such as `REPL[3]`.

"This session's inputs, in the order in which the REPL numbers them. Other REPLs than Julia's own give none."
function inputs()::Vector{String}
    modes = member(Base, :active_repl, :interface, :modes)
    modes isa Vector && !isempty(modes) || return String[]
    entries, before = member(modes[1], :hist, :history), member(modes[1], :hist, :start_idx)
    return entries isa Vector{String} && before isa Int ? entries[before+1:end] : String[]
end

"Follows a path of fields that may be absent or unset."
function member(@nospecialize(object), names::Symbol...)::Any
    for name in names
        isdefined(object, name) || return nothing
        object = getfield(object, name)
    end
    return object
end

"As JSON."
function cells()::String
    cell(number::Int, text::String)::String =
        """{"file":"REPL[$number]","name":"REPL[$number]","lines_before":0,"text":$(quoted(text))}"""
    return "[" * join((cell(number, text) for (number, text) in enumerate(inputs())), ",") * "]"
end
