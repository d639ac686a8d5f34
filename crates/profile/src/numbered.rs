//! Numbers distinct values in the order in which they first come.

use rustc_hash::FxHashMap;
use std::borrow::Borrow;
use std::hash::Hash;

pub struct Numbered<T> {
    pub items: Vec<T>,
    ids: FxHashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { items: Vec::new(), ids: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn id(&mut self, item: T) -> u32 {
        *self.ids.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }

    /// The same, copying the item only if it is new.
    pub fn id_of<B: Eq + Hash + ToOwned<Owned = T> + ?Sized>(&mut self, item: &B) -> u32
    where
        T: Borrow<B>,
    {
        self.ids.get(item).copied().unwrap_or_else(|| self.id(item.to_owned()))
    }
}
