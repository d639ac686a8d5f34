# Julia has no JSON in its standard library. This writes and reads what the scoville program does.

function quoted(text::AbstractString)::String
    escaped(character::Char)::String =
        if !isvalid(character)
            "\ufffd"
        elseif character < ' ' || character in ('"', '\\')
            "\\u" * string(UInt32(character); base = 16, pad = 4)
        else
            string(character)
        end
    return "\"" * join(escaped(character) for character in text) * "\""
end

const LITERALS = Dict{String,Any}("true" => true, "false" => false, "null" => nothing)
const ESCAPES = Dict{Char,Char}('b' => '\b', 'f' => '\f', 'n' => '\n', 'r' => '\r', 't' => '\t')

parse_json(text::String)::Any = read_value(IOBuffer(text))

function read_value(io::IOBuffer)::Any
    if take(io, '{')
        object = Dict{String,Any}()
        while !take(io, '}')
            key = read_value(io)::String
            take(io, ':')
            object[key] = read_value(io)
            take(io, ',')
        end
        return object
    elseif take(io, '[')
        array = Any[]
        while !take(io, ']')
            push!(array, read_value(io))
            take(io, ',')
        end
        return array
    end
    return take(io, '"') ? read_string(io) : read_word(io)
end

"Passes over any space, and then over `wanted` if that comes next."
function take(io::IOBuffer, wanted::Char)::Bool
    skipchars(isspace, io)
    is_next = peek(io, Char) == wanted
    is_next && skip(io, 1)
    return is_next
end

"The program escapes only control characters by their numbers, so there are no surrogates."
function read_string(io::IOBuffer)::String
    text = IOBuffer()
    while (character = read(io, Char)) != '"'
        if character == '\\'
            letter = read(io, Char)
            character = get(ESCAPES, letter, letter)
            letter == 'u' && (character = Char(parse(UInt16, String(read(io, 4)); base = 16)))
        end
        write(text, character)
    end
    return String(take!(text))
end

function read_word(io::IOBuffer)::Union{Bool,Nothing,Int,Float64}
    bytes = UInt8[]
    while !eof(io) && !(peek(io, Char) in ",]} \n")
        push!(bytes, read(io, UInt8))
    end
    word = String(bytes)
    return haskey(LITERALS, word) ? LITERALS[word] : @something(tryparse(Int, word), parse(Float64, word))
end
