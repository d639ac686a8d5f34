//! The name of a thread, which is `threading._active[ident]._name`.

use super::dicts::{self, Lookup};
use super::has_id;
use super::objects::Objects;
use crate::error::if_valid;
use crate::{Span, Text, Thread, WalkError};

#[derive(Clone, Copy, Debug, Default)]
pub struct Lookups {
    module: Lookup,
    active: Lookup,
}

pub fn read(
    objects: &Objects,
    lookups: &mut Lookups,
    interpreter: u64,
    thread: &Thread,
) -> Result<Option<Text<Span>>, WalkError> {
    let mut find = || {
        let Some(threading) = lookups.module.module(objects, interpreter, "threading")? else { return Ok(None) };
        let Some(active) = lookups.active.global(objects, threading, "_active")? else { return Ok(None) };
        // An integer of this size is its own hash.
        let object = dicts::find(objects, active, |entry| entry.hash != 0 && has_id(thread, entry.hash))?;
        let Some(object) = object else { return Ok(None) };
        dicts::attribute(objects, object, "_name")?.map(|name| objects.string(name)).transpose()
    };
    Ok(if_valid(find())?.flatten())
}
