//! Splits Julia source into just enough tokens to follow its blocks.

/// Strings nest through `$(...)`. Text that nests them deeper than this is not read.
const DEEPEST_STRING: usize = 16;
const OPERATORS: [char; 15] = ['+', '-', '*', '/', '\\', '^', '%', '<', '>', '=', '!', '&', '|', '~', '$'];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name, a keyword or a number.
    Word(&'a str),
    /// A string, a character or a symbol.
    Literal,
    /// `@time` or `Threads.@spawn`, by its last name.
    Macro(&'a str),
    Operator(&'a str),
    Open(char),
    /// `:(`
    OpenQuote,
    Close,
    Newline,
    Semicolon,
}

/// Each token with the line on which it begins. `None` if a string or a comment never ends.
pub fn split(text: &str) -> Option<Vec<(Token<'_>, u32)>> {
    let mut lexer = Lexer { rest: text, follows_value: false };
    let (mut tokens, mut line) = (Vec::new(), 1);
    while !lexer.rest.is_empty() {
        let before = lexer.rest;
        let token = lexer.advance(0)?;
        while matches!(token, Some(Token::Macro(_)))
            && matches!(tokens[..], [.., (Token::Word(_), _), (Token::Operator("."), _)])
        {
            tokens.truncate(tokens.len() - 2);
        }
        tokens.extend(token.map(|token| (token, line)));
        line += before[..before.len() - lexer.rest.len()].bytes().filter(|&byte| byte == b'\n').count() as u32;
    }
    Some(tokens)
}

/// Operators outside ASCII count too. That joins words, which hides no keyword that stands between spaces.
fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !(character.is_ascii() || character.is_whitespace())
}

struct Lexer<'a> {
    rest: &'a str,
    /// Whether a value ends right here, which makes `'` an adjoint, `:` a range and `"` a raw string.
    follows_value: bool,
}

impl<'a> Lexer<'a> {
    /// The inner `None` is for space and comments. `depth` counts the strings that this is inside.
    fn advance(&mut self, depth: usize) -> Option<Option<Token<'a>>> {
        let (start, follows_value) = (self.rest, self.follows_value);
        let first = self.take_character()?;
        let token = match first {
            '\n' => Some(Token::Newline),
            ';' => Some(Token::Semicolon),
            '(' | '[' | '{' => Some(Token::Open(first)),
            ')' | ']' | '}' => Some(Token::Close),
            '#' => self.skip_comment().map(|()| None)?,
            '"' | '`' => {
                self.rest = start;
                self.skip_string(follows_value, depth)?;
                Some(Token::Literal)
            }
            '\'' if follows_value => Some(Token::Literal),
            '\'' => self.skip_character().map(|()| Some(Token::Literal))?,
            '@' => {
                self.rest = self.rest.trim_start_matches(|next| is_in_word(next) || next == '.' || next == '!');
                self.taken_since(start).rsplit(['@', '.']).next().map(Token::Macro)
            }
            ':' if self.take(":") => Some(Token::Operator("::")),
            ':' if !follows_value && self.take("(") => Some(Token::OpenQuote),
            ':' if !follows_value && self.rest.starts_with(is_in_word) => {
                self.skip_word();
                Some(Token::Literal)
            }
            ':' if !follows_value && self.rest.starts_with(OPERATORS) => {
                self.rest = self.rest.trim_start_matches(OPERATORS);
                Some(Token::Literal)
            }
            _ if first.is_whitespace() => None,
            _ if is_in_word(first) => {
                self.skip_word();
                Some(Token::Word(self.taken_since(start)))
            }
            _ => {
                if "=<>!".contains(first) {
                    self.rest = self.rest.trim_start_matches(['=', '>']);
                }
                Some(Token::Operator(self.taken_since(start)))
            }
        };
        self.follows_value = matches!(token, Some(Token::Word(_) | Token::Literal | Token::Close));
        Some(token)
    }

    fn taken_since(&self, start: &'a str) -> &'a str {
        &start[..start.len() - self.rest.len()]
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_character(&mut self) -> Option<char> {
        let first = self.rest.chars().next()?;
        self.rest = &self.rest[first.len_utf8()..];
        Some(first)
    }

    fn skip_word(&mut self) {
        loop {
            self.rest = self.rest.trim_start_matches(is_in_word);
            if self.rest.starts_with("!=") || !self.take("!") {
                return;
            }
        }
    }

    /// From after the `#`.
    fn skip_comment(&mut self) -> Option<()> {
        let mut depth = usize::from(self.take("="));
        if depth == 0 {
            self.rest = self.rest.trim_start_matches(|next| next != '\n');
        }
        while depth > 0 {
            if self.take("#=") {
                depth += 1;
            } else if self.take("=#") {
                depth -= 1;
            } else {
                self.take_character()?;
            }
        }
        Some(())
    }

    /// From after the opening `'`.
    fn skip_character(&mut self) -> Option<()> {
        self.take("\\");
        self.take_character()?;
        self.rest = self.rest.split_once('\'')?.1;
        Some(())
    }

    fn skip_string(&mut self, is_raw: bool, depth: usize) -> Option<()> {
        let delimiter = ["\"\"\"", "```", "\"", "`"].into_iter().find(|delimiter| self.take(delimiter))?;
        let interpolates = !is_raw && delimiter.starts_with('"');
        while !self.take(delimiter) {
            if interpolates && self.take("$(") {
                self.skip_interpolation(depth + 1)?;
            } else {
                self.take("\\");
                self.take_character()?;
            }
        }
        Some(())
    }

    fn skip_interpolation(&mut self, depth: usize) -> Option<()> {
        if depth > DEEPEST_STRING {
            return None;
        }
        self.follows_value = false;
        let mut open = 1;
        while open > 0 {
            match self.advance(depth)? {
                Some(Token::Open(_) | Token::OpenQuote) => open += 1,
                Some(Token::Close) => open -= 1,
                _ => {}
            }
        }
        Some(())
    }
}
