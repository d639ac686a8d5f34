//! A notebook's cells, whose code runs under the name of a temporary file, or of none that exists.

use scoville_profile::{FileId, Names, SourceLine};

#[derive(Clone, Debug)]
pub struct Cell {
    /// As the interpreter or the debug info has it.
    pub file: String,
    /// Such as `In [3]`.
    pub name: String,
    /// How many of the cell's lines come before the file's first.
    pub lines_before: u32,
    /// For a file that does not exist.
    pub text: Option<String>,
}

pub fn rename(names: &mut Names, cells: &[Cell]) {
    let mut shifts = vec![0; names.files.len()];
    for (file, shift) in names.files.iter_mut().zip(&mut shifts) {
        let Some(cell) = cells.iter().find(|cell| cell.file == file.path) else { continue };
        if let Some(text) = &cell.text {
            let line = |(text, number): (&str, u32)| SourceLine { number, text: text.into(), ..SourceLine::default() };
            file.lines = text.lines().zip(1..).map(line).collect();
        }
        file.lines.iter_mut().for_each(|line| line.number = line.number.saturating_add(cell.lines_before));
        (file.path, file.own, *shift) = (cell.name.clone(), true, cell.lines_before);
    }
    let shift = |file: Option<FileId>, line: &mut Option<u32>| {
        *line = line.map(|line| line.saturating_add(file.map_or(0, |file| shifts[file as usize])));
    };
    for frame in &mut names.frames {
        let places = frame.by_caller.iter_mut().flat_map(|variant| &mut variant.places).chain(&mut frame.places);
        places.for_each(|place| shift(place.file, &mut place.line));
    }
    names.functions.iter_mut().for_each(|function| shift(function.file, &mut function.line));
    let instructions = names.listings.iter_mut().flat_map(|listing| &mut listing.instructions);
    instructions.for_each(|instruction| shift(instruction.file, &mut instruction.line));
}
