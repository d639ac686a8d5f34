//! Decides, before an exec, whether the new program will take the library without any sign of it.
//!
//! `LD_PRELOAD` is set for no other program. A 32-bit loader would complain, AddressSanitizer would refuse to
//! start, and a static program would pass the variable on to programs that nobody has looked at.

use super::file::{File, Stat};
use super::layout::{Channel, Refusal};
use super::number;
use super::syscall::{AT_FDCWD, syscall};
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

const LONGEST_PATH: usize = 1024;
/// The kernel reads this much of a `#!` line, and follows this many.
const BINPRM_BUF_SIZE: usize = 256;
const MOST_INTERPRETERS: usize = 4;
const SET_ID_BITS: u32 = 0o6000;

const ELF_64_LITTLE_ENDIAN: &[u8] = b"\x7fELF\x02\x01";
const E_PHOFF: usize = 32;
const E_PHNUM: usize = 56;
const PHDR_SIZE: usize = 56;
const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_INTERP: u32 = 3;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;
const DT_STRSZ: u64 = 10;
const DT_SONAME: u64 = 14;

/// The library is known to load only under scoville's own loader. Where the program is that loader itself, its first
/// `argument` is what will run.
pub fn check(path: &CStr, argument: Option<&CStr>, channel: &Channel) -> Result<(), Refusal> {
    let loader = channel.settings.loader.each_ref().map(|word| word.load(Relaxed));
    let mut line = [0; BINPRM_BUF_SIZE + 1];
    let (mut path, mut argument) = (path, argument.filter(|word| word.to_bytes().contains(&b'/')));
    for _ in 0..=MOST_INTERPRETERS {
        let stat = Stat::of(path).filter(|stat| stat.is_file()).ok_or(Refusal::Missing)?;
        if stat.identity == loader {
            path = argument.take().filter(|word| !word.to_bytes().starts_with(b"-")).ok_or(Refusal::Loader)?;
            continue;
        }
        if channel.brief_programs.iter().any(|digest| digest.load(Relaxed) == stat.digest()) {
            return Err(Refusal::Brief);
        }
        argument = None;
        let file = File::open(path, false).ok_or(Refusal::Unreadable)?;
        let length = file.read(&mut line[..BINPRM_BUF_SIZE]);
        if !line[..length].starts_with(b"#!") {
            if stat.mode & SET_ID_BITS != 0 {
                return Err(Refusal::Privileged);
            }
            return file.with_bytes(stat.size, |bytes| check_elf(bytes, loader)).unwrap_or(Err(Refusal::Unreadable));
        }
        let start = (2..length).find(|&index| !b" \t".contains(&line[index])).unwrap_or(length);
        let end = (start..length).find(|&index| b" \t\n".contains(&line[index])).unwrap_or(length);
        line[end] = 0;
        path = CStr::from_bytes_until_nul(&line[start..]).map_err(|_| Refusal::Unreadable)?;
    }
    Err(Refusal::Missing)
}

/// Checks the program that `execvp` would run for this name.
pub fn check_on_path(
    name: &CStr,
    argument: Option<&CStr>,
    search_path: Option<&CStr>,
    channel: &Channel,
) -> Result<(), Refusal> {
    const X_OK: usize = 1;
    if name.to_bytes().contains(&b'/') {
        return check(name, argument, channel);
    }
    let mut buffer = [0; LONGEST_PATH];
    for folder in search_path.unwrap_or(c"/bin:/usr/bin").to_bytes().split(|&byte| byte == b':') {
        let parts = [if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes()];
        let path = join(&parts, &mut buffer).ok_or(Refusal::Unreadable)?;
        // SAFETY: `faccessat` reads the path.
        let is_executable = unsafe { syscall(number::FACCESSAT, [AT_FDCWD, path.as_ptr() as usize, X_OK]) }.is_ok();
        if is_executable && Stat::of(path).is_some_and(Stat::is_file) {
            return check(path, argument, channel);
        }
    }
    Err(Refusal::Missing)
}

/// `None` if the parts do not fit.
pub fn join<'a>(parts: &[&[u8]], buffer: &'a mut [u8]) -> Option<&'a CStr> {
    let mut length = 0;
    for part in parts {
        buffer.get_mut(length..length + part.len())?.copy_from_slice(part);
        length += part.len();
    }
    *buffer.get_mut(length)? = 0;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// Whether a list of libraries or of symbols names a sanitizer's runtime.
pub fn names_a_sanitizer(text: &[u8]) -> bool {
    const LIBRARIES: [&[u8]; 7] = [b"liba", b"libt", b"libl", b"libhwa", b"rt.a", b"rt.t", b"rt.hwa"];
    let mut places = text.windows(3).enumerate().filter(|(_, bytes)| *bytes == b"san").map(|(place, _)| place);
    places.any(|place| {
        let (before, rest) = text.split_at(place);
        LIBRARIES.iter().any(|start| before.ends_with(start))
            || rest.starts_with(b"san_init\0")
            || (before.ends_with(b"__") && rest.starts_with(b"sanitizer_"))
    })
}

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// `Elf64_Phdr`
struct Segment {
    kind: u32,
    offset: usize,
    address: usize,
    file_size: usize,
}

fn segments(elf: &[u8]) -> impl Iterator<Item = Segment> {
    let table = word(elf, E_PHOFF).and_then(|offset| elf.get(offset..)).unwrap_or_default();
    let count = word(elf, E_PHNUM).unwrap_or(0) as u16;
    table.as_chunks::<PHDR_SIZE>().0.iter().take(count.into()).map(|header| {
        let [kind, offset, address, _physical, file_size] =
            core::array::from_fn(|index| word(header, 8 * index).unwrap_or(0));
        Segment { kind: kind as u32, offset, address, file_size }
    })
}

fn contents(elf: &[u8], kind: u32) -> Option<&[u8]> {
    let segment = segments(elf).find(|segment| segment.kind == kind)?;
    elf.get(segment.offset..)?.get(..segment.file_size)
}

/// The identity of the file that loads a program.
pub fn loader_of(elf: &[u8]) -> Result<[u64; 2], Refusal> {
    let path = CStr::from_bytes_until_nul(contents(elf, PT_INTERP).ok_or(Refusal::Static)?).ok();
    Ok(path.and_then(Stat::of).ok_or(Refusal::Foreign)?.identity)
}

fn dynamic_value(elf: &[u8], tag: u64) -> Option<usize> {
    let entries = contents(elf, PT_DYNAMIC)?.as_chunks::<16>().0;
    word(entries.iter().find(|entry| entry.starts_with(&tag.to_le_bytes()))?, 8)
}

fn dynamic_strings(elf: &[u8]) -> Option<&[u8]> {
    let address = dynamic_value(elf, DT_STRTAB)?;
    let segment = segments(elf)
        .find(|segment| segment.kind == PT_LOAD && address.wrapping_sub(segment.address) < segment.file_size)?;
    elf.get(segment.offset..)?.get(address - segment.address..)?.get(..dynamic_value(elf, DT_STRSZ)?)
}

fn check_elf(elf: &[u8], loader: [u64; 2]) -> Result<(), Refusal> {
    if !elf.starts_with(ELF_64_LITTLE_ENDIAN) {
        return Err(Refusal::Foreign);
    }
    if contents(elf, PT_INTERP).is_none() && dynamic_value(elf, DT_SONAME).is_some() {
        return Err(Refusal::Loader);
    }
    if loader_of(elf)? != loader {
        return Err(Refusal::Foreign);
    }
    // A program that needs no C library makes its own threads, whose storage the library would take for glibc's.
    if dynamic_value(elf, DT_NEEDED).is_none() {
        return Err(Refusal::Static);
    }
    if names_a_sanitizer(dynamic_strings(elf).ok_or(Refusal::Unreadable)?) { Err(Refusal::Sanitizer) } else { Ok(()) }
}
