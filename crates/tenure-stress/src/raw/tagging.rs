//! The encodings of tagged words that a round chooses from.

use fastrand::Rng;
use tenure::raw::{Ref, Tags};

use super::binding::{bits_of, object_at};

/// The tags of references are consecutive multiples of `unit` from `first`, and the next one is an immediate's.
#[derive(Debug, Clone, Copy)]
pub struct Tagging {
    /// How far into its object a reference points.
    pub offset: usize,
    tag_mask: u64,
    address_mask: u64,
    first: u64,
    unit: u64,
    references: u64,
}

impl Tagging {
    pub fn draw(random: &mut Rng) -> Self {
        let offset = [0, 0, 8][random.usize(..3)];
        [
            Self { offset, tag_mask: 7, address_mask: !7, first: 0, unit: 1, references: 1 },
            Self { offset, tag_mask: 7, address_mask: !7, first: 1, unit: 1, references: 5 },
            Self {
                offset,
                tag_mask: 0xffff << 48,
                address_mask: (1 << 48) - 1,
                first: 0xfffc << 48,
                unit: 1 << 48,
                references: 3,
            },
        ][random.usize(..3)]
    }

    pub fn tags(self) -> Tags {
        let last = self.first + (self.references - 1) * self.unit;
        Tags::new(self.tag_mask, self.first..=last, self.address_mask).expect("the encodings are sound")
    }

    /// A reference, with a tag that `salt` chooses.
    pub fn reference(self, object: Option<Ref>, salt: u32) -> u64 {
        let address = object.map_or(0, |_| bits_of(object) + self.offset as u64);
        address | (self.first + u64::from(salt) % self.references * self.unit)
    }

    /// The object of a reference.
    pub fn referent(self, bits: u64) -> Option<Ref> {
        object_at((bits & self.address_mask).saturating_sub(self.offset as u64))
    }

    /// An immediate that differs from a reference to `address` only in its tag.
    pub fn immediate(self, address: u64) -> u64 {
        address | (self.first + self.references * self.unit)
    }
}
