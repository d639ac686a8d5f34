//! Text as interpreters hold it.

use scoville_vm::Text;

/// Python holds a path's undecodable bytes as lone surrogates, which become bytes again.
pub fn to_utf8(string: &Text<Vec<u8>>) -> Vec<u8> {
    if string.width == 0 {
        return string.bytes.clone();
    }
    let mut bytes = Vec::new();
    for unit in string.bytes.chunks(usize::from(string.width)) {
        match unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)) {
            point @ 0xdc80..=0xdcff => bytes.push(point as u8),
            point => {
                let character = char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
                bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
            }
        }
    }
    bytes
}
