//! How far a heap keeps threads apart.

/// Which threads may use a value, or enter a heap. A heap takes the values whose confinement its own covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Confinement {
    None,
    OneAtATime,
    OneThread,
}

impl Confinement {
    #[inline(always)]
    pub const fn covers(self, other: Self) -> bool {
        self as u8 >= other as u8
    }

    pub const fn max(self, other: Self) -> Self {
        if self.covers(other) { self } else { other }
    }
}
