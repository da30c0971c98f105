//! A heap's settings. A [`HeapBuilder`] gathers them from calls and from flags in HotSpot's spelling, and resolves
//! them into checked [`Options`].

mod builder;
mod confinement;
mod draft;
mod error;
mod flags;
mod inert;
pub(crate) mod log;
mod resolve;
mod settings;
mod syntax;

pub use builder::HeapBuilder;
pub(crate) use confinement::Confinement;
pub use error::OptionError;
pub(crate) use resolve::MIN_REGIONS;
pub use settings::Collector;
pub(crate) use settings::{Listener, Options, TlabOptions};

impl Default for Options {
    fn default() -> Options {
        HeapBuilder::default().resolve().expect("the defaults agree with each other")
    }
}

#[cfg(test)]
impl Options {
    /// The options that some valid flags, separated by spaces, give.
    pub(crate) fn from_flags(flags: &str) -> Options {
        HeapBuilder::default().flags(flags.split_whitespace()).and_then(HeapBuilder::resolve).unwrap()
    }
}

#[cfg(all(test, not(loom)))]
mod properties;
// They model a machine of 4 GiB.
#[cfg(all(test, target_pointer_width = "64"))]
mod tests;
