//! The encodings of tagged words that a round chooses from.

use fastrand::Rng;
use tenure::raw::Tags;

/// The tags of references are consecutive multiples of `unit` from `first`, and the next one is an immediate's.
#[derive(Debug, Clone, Copy)]
pub struct Tagging {
    pub tag_mask: u64,
    pub address_mask: u64,
    first: u64,
    unit: u64,
    references: u64,
}

impl Tagging {
    pub fn draw(random: &mut Rng) -> Self {
        [
            Self { tag_mask: 7, address_mask: !7, first: 0, unit: 1, references: 1 },
            Self { tag_mask: 7, address_mask: !7, first: 1, unit: 1, references: 5 },
            Self {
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
    pub fn reference(self, address: u64, salt: u64) -> u64 {
        address | (self.first + salt % self.references * self.unit)
    }

    /// An immediate that differs from a reference to `address` only in its tag.
    pub fn immediate(self, address: u64) -> u64 {
        address | (self.first + self.references * self.unit)
    }
}
