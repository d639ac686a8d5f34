//! Tells from a Julia file's text which named function each line was written in, which lines launch tasks, and
//! where its top-level statements lie.

use super::tokens::{self, Token};
use crate::Context;
use rustc_hash::FxHashMap;
use scoville_source_text::Located;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::rc::Rc;

const BLOCKS: [&str; 10] = ["begin", "if", "for", "while", "let", "try", "do", "struct", "module", "baremodule"];

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub name: String,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    /// The top level, or a function whose name is not plain.
    Unknown,
    /// Quoted code runs wherever it is expanded, not in the function that holds it.
    Quote,
    /// An index into the definitions.
    Function(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum EndsAt {
    Keyword,
    Bracket,
    /// As `f(x) = x` does.
    Statement,
}

#[derive(Debug, Default)]
pub struct Outline {
    definitions: Vec<Definition>,
    /// A line that several share is `Unknown`.
    owners: BTreeMap<u32, Owner>,
    /// The lines of each `@threads` loop. An inner one comes before the one around it.
    threaded_loops: Vec<RangeInclusive<u32>>,
    /// The lines that make a task of a closure.
    spawns: BTreeSet<u32>,
    /// The lines of each statement of the file or of a module, in order.
    statements: Vec<RangeInclusive<u32>>,
}

/// The outlines of the files that have been asked about.
#[derive(Default)]
pub struct Outlines(RefCell<FxHashMap<PathBuf, Rc<Outline>>>);

impl Outlines {
    pub fn of(&self, file: &Located, context: &Context) -> Rc<Outline> {
        let read = || {
            if let Some((_, typed)) = context.typed.iter().find(|(name, _)| *name == file.path) {
                return Rc::new(Outline::of(typed));
            }
            let Some(text) = file.text() else { return Rc::default() };
            let lines: Vec<&str> = (1..=text.line_count()).filter_map(|number| text.line(number)).collect();
            Rc::new(Outline::of(&lines.join("\n")))
        };
        self.0.borrow_mut().entry(file.path.clone()).or_insert_with(read).clone()
    }
}

impl Outline {
    /// It is empty if the blocks do not balance, since the text was then misread.
    pub fn of(text: &str) -> Self {
        tokens::split(text).and_then(|tokens| Reader::default().read(&tokens)).unwrap_or_default()
    }

    /// The innermost function that holds all of the line.
    pub fn function_at(&self, line: u32) -> Option<&Definition> {
        match self.owners.get(&line)? {
            Owner::Function(index) => self.definitions.get(*index),
            _ => None,
        }
    }

    /// The first and the last line of that function.
    pub fn extent_at(&self, line: u32) -> Option<(u32, u32)> {
        let (first, owner) = (self.function_at(line)?.line, self.owners.get(&line)?);
        Some((first, *self.owners.iter().rfind(|(_, its_owner)| *its_owner == owner)?.0))
    }

    /// Whether the top-level statement that holds `first` is known to hold `line` too.
    pub fn is_in_statement(&self, first: u32, line: u32) -> bool {
        let after = &self.statements[self.statements.partition_point(|lines| *lines.end() < first)..];
        after.first().is_some_and(|lines| lines.contains(&first) && lines.contains(&line))
    }

    pub fn is_quoted(&self, line: u32) -> bool {
        self.owners.get(&line) == Some(&Owner::Quote)
    }

    /// The first line of the innermost `@threads` loop whose body holds this line.
    pub fn threaded_loop_at(&self, line: u32) -> Option<u32> {
        let mut around = self.threaded_loops.iter().filter(|lines| lines.contains(&line)).map(|lines| *lines.start());
        // A loop's first line belongs to the body around it, if there is one.
        around.clone().find(|&first| first < line).or_else(|| around.next())
    }

    pub fn spawns_at(&self, line: u32) -> bool {
        self.spawns.contains(&line) && !self.is_quoted(line)
    }
}

type Tokens<'a> = [(Token<'a>, u32)];

#[derive(Default)]
struct Reader {
    outline: Outline,
    open: Vec<(EndsAt, Owner)>,
    /// The line of a `@threads` whose loop has not begun.
    threads: Option<u32>,
    /// For each open `@threads` loop: how much was open before it, and its first line.
    threaded_loops: Vec<(usize, u32)>,
    /// How many of the outermost open blocks are modules.
    modules: usize,
    is_in_statement: bool,
}

impl Reader {
    fn read(mut self, tokens: &Tokens) -> Option<Outline> {
        let mut previous = Token::Newline;
        for (index, &(token, line)) in tokens.iter().enumerate() {
            self.note_launch(token, line);
            self.note_statement(token, line);
            match token {
                // These are passed over, so that `@inline f(x) = x` begins with its name.
                Token::Macro(_) | Token::Word("const" | "global" | "local") => continue,
                Token::Newline if matches!(previous, Token::Operator(operator) if operator != ".") => continue,
                Token::Newline | Token::Semicolon => self.end_statement(),
                Token::Open(_) => self.open.push((EndsAt::Bracket, self.owner())),
                Token::OpenQuote => self.open.push((EndsAt::Bracket, Owner::Quote)),
                Token::Close => self.close(EndsAt::Bracket)?,
                Token::Word(_) if previous == Token::Operator(".") => self.claim(line),
                Token::Word(word) => self.read_word(word, line, previous, &tokens[index..])?,
                Token::Literal | Token::Operator(_) => {}
            }
            while let Some((_, first)) = self.threaded_loops.pop_if(|(depth, _)| self.open.len() <= *depth) {
                self.outline.threaded_loops.push(first..=line);
            }
            self.modules = self.modules.min(self.open.len());
            self.is_in_statement &= token != Token::Newline || self.open.len() > self.modules;
            previous = token;
        }
        self.end_statement();
        self.open.is_empty().then_some(self.outline)
    }

    fn note_statement(&mut self, token: Token, line: u32) {
        match self.outline.statements.last_mut().filter(|_| self.is_in_statement) {
            Some(lines) => *lines = *lines.start()..=line,
            None => self.outline.statements.push(line..=line),
        }
        self.is_in_statement = true;
        self.modules +=
            usize::from(matches!(token, Token::Word("module" | "baremodule")) && self.open.len() == self.modules);
    }

    fn note_launch(&mut self, token: Token, line: u32) {
        match token {
            Token::Macro("spawn" | "async" | "task") | Token::Word("Task") => _ = self.outline.spawns.insert(line),
            Token::Macro("threads") => self.threads = Some(line),
            Token::Word("for") => {
                // Inside brackets `for` opens nothing, so such a loop is only its first line.
                self.threaded_loops.extend(self.threads.take().map(|first| (self.open.len(), first)));
            }
            Token::Newline => self.threads = None,
            _ => {}
        }
    }

    /// `tokens` begin with the word.
    fn read_word(&mut self, word: &str, line: u32, previous: Token, tokens: &Tokens) -> Option<()> {
        match (self.open.last_mut(), word) {
            (Some((EndsAt::Bracket, owner)), "quote") => *owner = Owner::Quote,
            // Its end cannot be told, so the rest of the bracket is in doubt.
            (Some((EndsAt::Bracket, owner @ Owner::Function(_))), "function") if signature(&tokens[1..]).is_some() => {
                *owner = Owner::Unknown;
            }
            // Here `for`, `if`, `begin` and `end` may belong to a generator or an index, so only brackets count.
            (Some((EndsAt::Bracket, _)), _) => {}
            (_, "end") => {
                self.end_statement();
                return self.close(EndsAt::Keyword);
            }
            (_, "quote" | "macro") => self.open.push((EndsAt::Keyword, Owner::Quote)),
            (_, "function") => self.define(EndsAt::Keyword, signature(&tokens[1..]).map(|(name, _)| name), line),
            (_, "type") if matches!(previous, Token::Word("abstract" | "primitive")) => {
                self.open.push((EndsAt::Keyword, self.owner()));
            }
            _ if BLOCKS.contains(&word) => self.open.push((EndsAt::Keyword, self.owner())),
            _ if matches!(previous, Token::Newline | Token::Semicolon) => {
                if let Some((name, _)) = signature(tokens).filter(|(_, parameters)| is_assigned(parameters)) {
                    self.define(EndsAt::Statement, Some(name), line);
                }
            }
            _ => {}
        }
        self.claim(line);
        Some(())
    }

    fn owner(&self) -> Owner {
        self.open.last().map_or(Owner::Unknown, |&(_, owner)| owner)
    }

    fn claim(&mut self, line: u32) {
        let owner = self.owner();
        let claimed = self.outline.owners.entry(line).or_insert(owner);
        if *claimed != owner {
            *claimed = Owner::Unknown;
        }
    }

    fn define(&mut self, ends_at: EndsAt, name: Option<&str>, line: u32) {
        let owner = match name {
            _ if self.owner() == Owner::Quote => Owner::Quote,
            None => Owner::Unknown,
            Some(name) => {
                self.outline.definitions.push(Definition { name: name.to_owned(), line });
                Owner::Function(self.outline.definitions.len() - 1)
            }
        };
        self.open.push((ends_at, owner));
    }

    fn end_statement(&mut self) {
        self.open.pop_if(|(ends_at, _)| *ends_at == EndsAt::Statement);
    }

    fn close(&mut self, expected: EndsAt) -> Option<()> {
        self.open.pop_if(|(ends_at, _)| *ends_at == expected).map(drop)
    }
}

/// The name in `f(`, `Base.f(` or `F{T}(`, and the tokens from that parenthesis on.
fn signature<'a, 'b>(mut tokens: &'b Tokens<'a>) -> Option<(&'a str, &'b Tokens<'a>)> {
    while let [(Token::Word(_), _), (Token::Operator("."), _), rest @ ..] = tokens {
        tokens = rest;
    }
    let [(Token::Word(name), _), rest @ ..] = tokens else { return None };
    let rest = if rest.first()?.0 == Token::Open('{') { after_brackets(rest)? } else { rest };
    (rest.first()?.0 == Token::Open('(')).then_some((name, rest))
}

/// `tokens` begin with an opening bracket.
fn after_brackets<'a, 'b>(tokens: &'b Tokens<'a>) -> Option<&'b Tokens<'a>> {
    let mut depth = 0;
    let last = tokens.iter().position(|(token, _)| {
        match token {
            Token::Open(_) | Token::OpenQuote => depth += 1,
            Token::Close => depth -= 1,
            _ => {}
        }
        depth == 0
    })?;
    Some(&tokens[last + 1..])
}

/// Whether `=` follows the parameters, perhaps after a return type or `where`.
fn is_assigned(parameters: &Tokens) -> bool {
    let after = after_brackets(parameters).unwrap_or_default().iter().map(|&(token, _)| token);
    let mut statement = after.take_while(|token| !matches!(token, Token::Newline | Token::Semicolon));
    match statement.next() {
        Some(Token::Operator("::") | Token::Word("where")) => statement.any(|token| token == Token::Operator("=")),
        next => next == Some(Token::Operator("=")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line that ends in `# in NAME` must be in that function, or for `-` in none.
    fn check(text: &str) {
        let outline = Outline::of(text);
        assert!(!outline.owners.is_empty());
        for (line, number) in text.lines().zip(1..) {
            if let Some((_, expected)) = line.rsplit_once("# in ") {
                assert_eq!(outline.function_at(number).map_or("-", |found| &found.name), expected, "{line}");
            }
        }
    }

    #[test]
    fn a_line_is_in_the_innermost_named_function() {
        check(
            "module M
            abstract type A end
            @noinline function threaded!(out; n = 2) # in threaded!
                Threads.@threads for k in 1:(n - 1) # in threaded!
                    while true; out[end] += sum(i for i in out[begin:end] if i > 0); end # in threaded!
                end
                wait(Threads.@spawn begin
                    for i in 1:2; work(i); end # in threaded!
                end)
                function inner(k)
                    @async work(k) # in inner
                end
                foreach(out) do k
                    work(k) == 1 # in threaded!
                end
            end
            Threads.@threads for k in 1:2
                work(k) # in -
            end
            function Base.show(io::IO, a::A) @async work(a) end # in show
            function Box{T}(x) where T
                work(x) # in Box
            end
            end",
        );
    }

    #[test]
    fn a_short_definition_ends_with_its_statement() {
        check(
            "one(x)=-fetch(@async x) # in one
            work(1) # in -
            Base.@propagate_inbounds two(x::T)::Int where {T <: Real} = # in two
                work(x) +
                work(x) # in two
            three(x) = @sync for i in x
                @async work(i) # in three
            end
            work(x) == fetch(@async 1) # in -
            work(x)[1] = fetch(@async 1) # in -
            four() = 1; @async work(4) # in -
            const (√) = fetch(@async sqrt) # in -
            plus() = :+
            work(6) # in -
            five() = 1.
            work(5) # in -",
        );
    }

    #[test]
    fn keywords_in_strings_comments_and_symbols_do_not_count() {
        check(
            r#""""
function documented(x)
"""
function real(x)
    #= end #= nested =#
end =#
    a = "end $(join(["end", ")"], '"')) \" end" * raw"$(" * `end`
    b = x' * x.end' + (x != :end) + ('\'' == '#') # end
    c = :function
work(a, b, c) # in real
end
work(1) # in -"#,
        );
    }

    #[test]
    fn quoted_code_and_unnamed_functions_have_no_name() {
        let text = "function expand(body)
                work(body) # in expand
                quote
                    function hidden()
                        $body # in -
                    end
                end
                esc(quote
                    work() # in -
                end)
                :(begin
                    work() # in -
                end)
                function (box::Box)(x)
                    work(x) # in -
                end
                (function bracketed(x)
                    work(x) # in -
                end)(1)
                @eval function $name(x)
                    work(x) # in -
                end
            end";
        check(text);
        assert!(Outline::of(text).is_quoted(5) && !Outline::of(text).is_quoted(15));
    }

    #[test]
    fn launching_lines_are_found() {
        let outline = Outline::of(
            "function grid(a)
                Threads.@threads :static for i in a
                    work(i)
                    @Threads.threads for j in a
                        for k in a; work(a[end]); end
                    end
                    work(i)
                end
                for i in a; Threads.@spawn work(i); end
                @inbounds @threads for i in a; work(i); end
                work(a) # @async
            end",
        );
        let loops: Vec<u32> = (1..=12).map(|line| outline.threaded_loop_at(line).unwrap_or(0)).collect();
        assert_eq!(loops, [0, 2, 2, 2, 4, 4, 2, 2, 0, 10, 0, 0]);
        assert_eq!((1..=12).filter(|&line| outline.spawns_at(line)).collect::<Vec<_>>(), [9]);
    }

    #[test]
    fn a_statement_ends_where_all_that_it_opened_has_closed() {
        let outline = Outline::of(
            "@time for i in 1:2
                work(i)
            end
            module M
            @elapsed work(1,
                2) +
                3
            work(4)
            end
            work(5)",
        );
        let last_of = |first| (first..=11).take_while(|&line| outline.is_in_statement(first, line)).last();
        assert_eq!([1, 5, 8, 10, 11].map(last_of), [Some(3), Some(7), Some(8), Some(10), None]);
    }

    #[test]
    fn text_that_does_not_balance_proves_nothing() {
        let nested = "\"$(".repeat(100_000);
        for rest in ["", "end end", "end )", "end \"", "end #=", "end '", &nested] {
            assert_eq!(Outline::of(&format!("function f()\nwork()\n{rest}")).function_at(2), None);
        }
    }
}
