//! The places that a server has accounted for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::lsp::workspace::Location;
use crate::system::real_path;

type Point = (u32, u32);

/// For each file, stretches that do not meet, as a map from start to end.
#[derive(Clone, Default)]
pub(crate) struct Coverage(BTreeMap<PathBuf, BTreeMap<Point, Point>>);

impl Coverage {
    pub(crate) fn of<'a>(places: impl IntoIterator<Item = &'a Location>) -> Self {
        let mut coverage = Self::default();
        places.into_iter().for_each(|place| coverage.add(place));
        coverage
    }

    pub(crate) fn add(&mut self, place: &Location) {
        let stretches = self.0.entry(self.key(&place.file_path)).or_default();
        let (mut start, mut end) = (place.start(), place.end());
        while let Some((&from, &to)) =
            stretches.range(..=end).next_back().filter(|it| *it.1 >= start)
        {
            stretches.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        stretches.insert(start, end);
    }

    /// Whether any stretch overlaps or meets the place.
    pub(crate) fn covers(&self, place: &Location) -> bool {
        let stretches = self.0.get(&self.key(&place.file_path));
        let last = stretches.and_then(|all| all.range(..=place.end()).next_back());
        last.is_some_and(|(_, end)| *end >= place.start())
    }

    pub(crate) fn reaches(&self, file: &Path) -> bool {
        self.0.contains_key(&self.key(file))
    }

    /// A server may name a file through a link.
    fn key(&self, file: &Path) -> PathBuf {
        let real = (!self.0.contains_key(file)).then(|| real_path(file).ok());
        real.flatten().unwrap_or_else(|| file.to_owned())
    }
}
