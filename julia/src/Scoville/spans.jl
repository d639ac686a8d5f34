# Named stretches of a thread's time.

"The agent's `scoville_span_v1`. It is null while nothing records."
const MARK = Ref{Ptr{Cvoid}}(C_NULL)
const BEGIN_SPAN, END_SPAN = UInt32(0), UInt32(4)

function mark(agent::Ptr{Cvoid}, operation::UInt32, name::String)::Nothing
    ccall(agent, Cvoid, (UInt32, Ptr{UInt8}, Csize_t, Int64), operation, name, sizeof(name), 0)
end

"""
    Scoville.span("fit") do
        fit(data)
    end

Runs a block in a span of its thread, for `--span NAME` and the timeline. The block should not yield to another task.
While nothing records, it only runs the block.
"""
function span(block::F, name::Union{AbstractString,Symbol}) where {F}
    agent = MARK[]
    agent == C_NULL && return block()
    mark(agent, BEGIN_SPAN, String(name))
    try
        return block()
    finally
        mark(agent, END_SPAN, "")
    end
end
