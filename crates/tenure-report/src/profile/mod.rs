//! Allocation profiles in pprof's format: Tenure's, and the heap profiles of Go and others that use its names.

mod page;
mod pprof;

use std::io::Read;

use prost::Message;
use rustc_hash::FxHashMap;

use crate::units::{counted, whole_bytes};
use crate::{Error, Format, Input};
pub use page::profile_page;

/// The sample types that are drawn, each with its title and what it means.
const MEASURES: [(&str, &str, &str); 3] = [
    ("inuse_space", "Still alive", "What is in the heap when the profile is taken. A leak is here."),
    ("survived_space", "Survived", "What outlived its first collection, and so had to be copied or promoted."),
    ("alloc_space", "Allocated", "Everything, alive or dead. This is what makes collections frequent."),
];

/// What [`read_profile`] has found in a profile. It displays as one line.
#[derive(Debug, Clone)]
pub struct Profile {
    name: String,
    /// The mean bytes between samples, or 0.
    interval: u64,
    strings: Vec<String>,
    /// Each location's frames, the innermost first.
    locations: Vec<Vec<Frame>>,
    sites: Vec<Site>,
    /// Which of [`MEASURES`] it has.
    has: [bool; 3],
}

/// Its texts are indices of strings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Frame {
    function: usize,
    file: usize,
    line: i64,
}

#[derive(Debug, Clone)]
struct Site {
    /// The innermost first.
    locations: Vec<usize>,
    type_name: Option<usize>,
    bytes: [f64; 3],
}

/// Reads an allocation profile.
pub fn read_profile(input: Input<'_>) -> Result<Profile, Error> {
    let (name, mut bytes) = (input.name.clone(), Vec::new());
    let read = input.into_bytes(Format::Profile).and_then(|mut input| Ok(input.read_to_end(&mut bytes)?));
    read.and_then(|_| Profile::decode(&name, &bytes).map_err(Error::BadProfile)).map_err(|error| error.in_file(&name))
}

impl Profile {
    /// What the page calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn decode(name: &str, bytes: &[u8]) -> Result<Self, String> {
        let file = pprof::Profile::decode(bytes).map_err(|error| format!("it is damaged or cut short ({error})"))?;
        let mut strings: Vec<String> = file.strings.iter().map(|text| String::from_utf8_lossy(text).into()).collect();
        let count = strings.len();
        let missing = |what: &str, id| format!("it is damaged or cut short ({what} {id} is missing)");
        let string =
            |index: u64| Some(index as usize).filter(|&index| index < count).ok_or_else(|| missing("string", index));

        let types = file.sample_types.iter().map(|kind| Ok(strings[string(kind.name)?].clone()));
        let types = types.collect::<Result<Vec<_>, String>>()?;
        let columns = MEASURES.map(|(wanted, ..)| types.iter().position(|name| name == wanted));
        if columns == [None; 3] {
            return Err(format!(
                "it has no `alloc_space` or `inuse_space`, so it is not of allocations; it has {types:?}"
            ));
        }

        let functions: FxHashMap<_, _> = file.functions.iter().map(|function| (function.id, function)).collect();
        let frame = |line: &pprof::Line| {
            let function = functions.get(&line.function).ok_or_else(|| missing("function", line.function))?;
            Ok(Frame { function: string(function.name)?, file: string(function.file)?, line: line.line })
        };
        let mut locations = Vec::new();
        for location in &file.locations {
            let mut frames = location.lines.iter().map(frame).collect::<Result<Vec<_>, String>>()?;
            if frames.is_empty() {
                frames.push(Frame { function: strings.len(), file: 0, line: 0 });
                strings.push(format!("{:#x}", location.address));
            }
            locations.push(frames);
        }

        let places: FxHashMap<_, _> = file.locations.iter().map(|location| location.id).zip(0..).collect();
        let site = |sample: &pprof::Sample| {
            let place = |id| places.get(id).copied().ok_or_else(|| missing("location", *id));
            let is_type = |label: &&pprof::Label| string(label.key).is_ok_and(|key| strings[key] == "type");
            let value =
                |column: Option<usize>| column.and_then(|column| sample.values.get(column)).map_or(0, |&n| n.max(0));
            Ok(Site {
                locations: sample.locations.iter().map(place).collect::<Result<_, _>>()?,
                type_name: sample.labels.iter().find(is_type).map(|label| string(label.text)).transpose()?,
                bytes: columns.map(|column| value(column) as f64),
            })
        };
        let sites = file.samples.iter().map(site).collect::<Result<_, String>>()?;
        let (interval, has) = (file.period.max(0) as u64, columns.map(|column| column.is_some()));
        Ok(Self { name: name.into(), interval, strings, locations, sites, has })
    }

    /// The innermost first.
    fn frames<'a>(&'a self, site: &'a Site) -> impl DoubleEndedIterator<Item = Frame> + 'a {
        site.locations.iter().flat_map(|&location| self.locations[location].iter().copied())
    }

    fn total(&self, measure: usize) -> f64 {
        self.sites.iter().fold(0.0, |sum, site| sum + site.bytes[measure])
    }
}

impl std::fmt::Display for Profile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", counted(self.sites.len(), "site"))?;
        (0..MEASURES.len()).rev().filter(|&measure| self.has[measure]).try_for_each(|measure| {
            write!(formatter, ", {} {}", whole_bytes(self.total(measure) as u64), MEASURES[measure].1.to_lowercase())
        })
    }
}
