//! The profiles of the recorded runs: their files, and each side's sum.

use crate::options::Lookup;
use crate::{console, load, save};
use anyhow::{Context, Result, bail};
use scoville_compare::{NEW, OLD, SIDE_NAMES, Side, Tally};
use scoville_profile::text::from_path;
use scoville_profile::{Profile, Sum};
use scoville_report::{Combined, Query, QueryError, table};
use std::path::{Path, PathBuf};

pub struct Profiles {
    query: Query,
    folder: tempfile::TempDir,
    /// Whether a file stays after it has been read.
    keeps_files: bool,
    pairs: usize,
    /// The first of a pair. It is added only with the second, so that both sums hold equally many runs.
    unpaired: Option<Profile>,
    sums: Option<[Sum; 2]>,
}

fn path_in(folder: &Path, side: Side, pair: usize) -> PathBuf {
    folder.join(format!("{}-{}.scov", SIDE_NAMES[side], pair + 1))
}

impl Profiles {
    pub fn new(query: Query, keeps_files: bool) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("scoville-compare-").tempdir();
        let folder = folder.context("cannot make a temporary folder")?;
        Ok(Self { query: Query { limit: None, ..query }, folder, keeps_files, pairs: 0, unpaired: None, sums: None })
    }

    pub fn next_path(&self, side: Side) -> PathBuf {
        path_in(self.folder.path(), side, self.pairs)
    }

    /// Reads the file at [`Profiles::next_path`].
    pub fn add(&mut self, side: Side) -> Result<Tally> {
        let (path, detail) = (self.next_path(side), self.query.detail());
        let profile = load::profile(&path, detail, &Lookup::default())?;
        if !profile.whole {
            bail!("its recording was cut short");
        }
        let tally = match table(&profile, &self.query) {
            // A brief function may have no sample in one run.
            Err(QueryError::NoMatch { .. }) => Tally::default(),
            table => Tally::of(&table?),
        };
        if !self.keeps_files {
            std::fs::remove_file(path)?;
        }
        let Some(earlier) = self.unpaired.take() else {
            self.unpaired = Some(profile);
            return Ok(tally);
        };
        let pair = if side == NEW { [earlier, profile] } else { [profile, earlier] };
        match &mut self.sums {
            Some(sums) => sums.iter_mut().zip(&pair).for_each(|(sum, profile)| sum.add(profile)),
            None => self.sums = Some(pair.map(|profile| Sum::new(&profile, detail))),
        }
        self.pairs += 1;
        Ok(tally)
    }

    pub fn take_sums(&mut self) -> Option<[Combined; 2]> {
        self.sums.take().map(|sums| sums.map(|sum| sum.finish().into()))
    }

    /// They replace all those of an earlier comparison, so that a pattern such as `new-*` matches no mixture.
    pub fn save(&self, folder: &Path) -> Result<()> {
        if self.pairs == 0 {
            console::say("no pair of runs was recorded, so no profile was saved");
            return Ok(());
        }
        for side in [OLD, NEW] {
            for pair in 0..self.pairs {
                let bytes = std::fs::read(path_in(self.folder.path(), side, pair)).context("a profile has gone")?;
                scoville_record::save_profile(&path_in(folder, side, pair), &bytes)?.inspect(|it| console::say(it));
            }
            for path in
                (self.pairs..).map(|pair| path_in(folder, side, pair)).take_while(|it| save::holds_a_profile(it))
            {
                std::fs::rename(&path, path.with_added_extension("old"))
                    .with_context(|| format!("cannot rename {}", from_path(&path)))?;
            }
        }
        Ok(())
    }
}
