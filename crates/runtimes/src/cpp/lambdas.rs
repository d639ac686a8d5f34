//! One name for a lambda, whichever compiler made it and whether or not it was inlined.

/// How a symbol of gcc's, one of clang's, and debug info alone begin the name of a lambda's type.
const MARKS: [&str; 4] = ["{lambda", "$_", "{unnamed", "{default arg"];

/// Its number differs between those, and its line does not. `operator` is the name of its call operator.
pub fn name(operator: &str, line: u32) -> String {
    let (mut scope, mut depth) = (String::new(), 0);
    for (position, letter) in operator.char_indices() {
        if depth == 0 && MARKS.iter().any(|mark| operator[position..].starts_with(mark)) {
            return format!("{scope}{{lambda at line {line}}}");
        }
        // A symbol has the parameters of the function around the lambda, and debug info does not.
        let is_parameters = letter == '(' && scope.ends_with(|last| last != ':') && !scope.ends_with("operator");
        match letter {
            '(' if depth > 0 || is_parameters => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => scope.push(letter),
            _ => {}
        }
    }
    operator.to_owned()
}

/// libstdc++'s and libc++'s.
pub fn is_invoker(function: &str) -> bool {
    ["std::_Function_handler<", "std::__1::__function::__func<"].iter().any(|start| function.starts_with(start))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_gives_one_name() {
        for operator in [
            "a::f(int (*)(), int)::{lambda(int)#2}::operator()",
            "a::f()::$_0::operator()",
            "a::f::{unnamed#7}::operator()",
        ] {
            assert_eq!(super::name(operator, 9), "a::f::{lambda at line 9}");
        }
    }
}
