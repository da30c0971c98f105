//! What a collection holds, as one packed word. This is all of the collections' unsafe code.

use super::Identity;
use crate::api::{Class, Gc, Int48, Mutator, Object, Pack, Packed, PackedField, Payload};
use crate::object::Trace;

/// A NaN that no packing produces.
const VACANT: u64 = 0xfff0 << 48 | 1;

mod sealed {
    /// The word is a reference exactly if the value is, and is never `VACANT`.
    pub trait Word: Copy {
        fn to_word(self) -> u64;

        /// # Safety
        /// `word` came from `to_word`, or from the collector's update of what did.
        unsafe fn from_word(word: u64) -> Self;
    }
}

/// What a collection can hold: a [`Gc`], a [`Pack`] enum, a [`Packed`], or anything else that a variant of one can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit in one word of a collection",
    note = "use a `Gc`, an enum that derives `Pack`, an `f64`, an `Int48`, or a scalar of up to 32 bits"
)]
pub trait Element<'m>: Trace<'m> + sealed::Word {}

impl<'m, T: Trace<'m> + sealed::Word> Element<'m> for T {}

impl<'m, V: Pack<'m>> sealed::Word for V {
    #[inline(always)]
    fn to_word(self) -> u64 {
        self.pack()
    }

    #[inline(always)]
    unsafe fn from_word(word: u64) -> Self {
        // SAFETY: by the caller.
        unsafe { V::unpack(word) }
    }
}

impl<V> sealed::Word for Packed<'_, V> {
    #[inline(always)]
    fn to_word(self) -> u64 {
        self.to_bits()
    }

    #[inline(always)]
    unsafe fn from_word(word: u64) -> Self {
        // SAFETY: by the caller.
        unsafe { Self::from_bits(word) }
    }
}

impl<'m, T: ?Sized + Object<'m>> sealed::Word for Identity<'m, T> {
    #[inline(always)]
    fn to_word(self) -> u64 {
        self.0.to_word()
    }

    #[inline(always)]
    unsafe fn from_word(word: u64) -> Self {
        // SAFETY: by the caller.
        Self(unsafe { Gc::from_word(word) })
    }
}

/// Packs each type as the only variant of an enum.
macro_rules! payloads {
    ($($([$($parameters:tt)*])? : $type:ty),+) => { $(
        impl<$($($parameters)*)?> sealed::Word for $type {
            #[inline(always)]
            fn to_word(self) -> u64 {
                Payload::to_bits(self) | const { Class::tag(&[<Self as Payload>::CLASS], 0) }
            }

            #[inline(always)]
            unsafe fn from_word(word: u64) -> Self {
                // SAFETY: by the caller.
                unsafe { Payload::from_bits(word) }
            }
        }
    )+ };
}

payloads! {
    ['m, T: ?Sized + Object<'m>]: Gc<'m, T>,
    :f64, :f32, :Int48, :(), :bool, :char, :u8, :u16, :u32, :i8, :i16, :i32
}

/// A slot for an `Option<T>`. The collections never lend one, so only [`word`] fills it.
pub(super) type Place<'m, T> = PackedField<'m, T>;

/// What to store in a [`Place`].
#[inline(always)]
pub(super) fn word<'m, T: Element<'m>>(element: Option<T>) -> Packed<'m, T> {
    // SAFETY: a reference in the word is the element's, which has the lifetime `'m`, and only `read` decodes it.
    unsafe { Packed::from_bits(element.map_or(VACANT, T::to_word)) }
}

#[inline(always)]
pub(super) fn read<'m, T: Element<'m>>(m: &'m Mutator, place: &Place<'m, T>) -> Option<T> {
    let word = place.get(m).to_bits();
    // SAFETY: `word` made it, of a `T`.
    (word != VACANT).then(|| unsafe { T::from_word(word) })
}
