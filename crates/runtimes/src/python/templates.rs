//! From the lines of the Python that Jinja generated to those of its template.

/// From each generated line on, the template's.
pub struct LineMap(Vec<(u32, u32)>);

impl LineMap {
    /// `debug_info` has pairs such as `2=14`, the template's line first, with `&` between them.
    pub fn parse(debug_info: &[u8]) -> Self {
        let pair = |pair: &str| {
            let (written, generated) = pair.split_once('=')?;
            Some((generated.parse().ok()?, written.parse().ok()?))
        };
        Self(String::from_utf8_lossy(debug_info).split('&').filter_map(pair).collect())
    }

    /// What comes before the first statement has no line.
    pub fn line_of(&self, generated: u32) -> u32 {
        self.0[..self.0.partition_point(|&(start, _)| start <= generated)].last().map_or(0, |&(_, written)| written)
    }
}
