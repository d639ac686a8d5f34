//! A name that stops growing. Deep templates can expand without bound.

/// A name beyond this helps nobody.
pub const MAX_NAME_BYTES: usize = 4096;

#[derive(Default)]
pub struct Bounded(pub String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() > MAX_NAME_BYTES {
            self.0.push('…');
            return Err(std::fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}
