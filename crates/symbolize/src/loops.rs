//! Finds loops in source text by their first word and their indentation, which works alike in most languages.

use scoville_profile::SourceLine;
use scoville_runtimes::RUNTIMES;

fn indentation(text: &str) -> usize {
    text.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { 8 } else { 1 }).sum()
}

fn opens_loop(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    let keyword = first.split(['(', '{', ':']).next().unwrap_or_default();
    ["for", "while", "loop", "do", "until"].contains(&keyword)
        || RUNTIMES.iter().any(|runtime| runtime.opens_loop(text))
}

/// For each line that opens a loop, the number of that loop's last line.
pub fn ends(lines: &[SourceLine]) -> Vec<Option<u32>> {
    let end = |(index, head): (usize, &SourceLine)| {
        let (depth, mut last) = (indentation(&head.text), None);
        for (line, before) in lines[index + 1..].iter().zip(&lines[index..]) {
            let text = line.text.trim();
            // Where the stored lines break off, the loop's end is unknown.
            if line.number != before.number.saturating_add(1) {
                break;
            } else if text.is_empty() || text.starts_with('#') || (last.is_none() && text == "{") {
                continue;
            } else if indentation(&line.text) <= depth {
                let closes = indentation(&line.text) == depth && (text.starts_with('}') || text == "end");
                return Some(last.map_or(head.number, |last| if closes { line.number } else { last }));
            }
            last = Some(line.number);
        }
        last
    };
    lines.iter().enumerate().map(|line| if opens_loop(&line.1.text) { end(line) } else { None }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loops(source: &str) -> Vec<(u32, u32)> {
        let line = |(number, text): (u32, &str)| SourceLine { number, text: text.to_owned(), ..SourceLine::default() };
        let lines: Vec<SourceLine> = (1..).zip(source.lines()).map(line).collect();
        (1..).zip(ends(&lines)).filter_map(|(first, last)| Some((first, last?))).collect()
    }

    #[test]
    fn loops_end_where_their_indentation_does() {
        assert_eq!(loops("for(;;)\n{\n\twhile (a)\n\t\tb();\n\n\tc();\n}\nd();"), [(1, 7), (3, 4)]);
        assert_eq!(loops("for x in y:\n  a\n\nformat(\n  b)\nwhile c: d\ne"), [(1, 2), (6, 6)]);
        assert_eq!(loops("3.times do |i|\n  a\nend\n@inbounds for i in x\n  b\nend"), [(1, 3), (4, 6)]);
    }
}
