//! The first two words of a frame: the return link and the procedure.

use tenure::{Gc, Int48};

use crate::value::code::{Code, PROCEDURE};
use crate::value::{Value, Word};

/// A return link: where the caller goes on, and how far down its frame starts. The oldest frame's distance is 0.
#[inline(always)]
pub fn link<'m>(pc: usize, distance: u16) -> Word<'m> {
    let bits = i64::from(pc as u32 & (u32::MAX >> 1)) << 16 | i64::from(distance);
    Value::Int(Int48::new(bits).expect("47 bits")).word()
}

#[inline(always)]
pub fn unlink(link: Word<'_>) -> (usize, usize) {
    let Value::Int(bits) = link.unpack() else { unreachable!("a frame starts with a link") };
    ((bits.get() >> 16) as usize, usize::from(bits.get() as u16))
}

/// The code that runs in the frame at the start of `registers`.
#[inline(always)]
pub fn code_of<'m>(registers: &[Word<'m>]) -> &'m Code<'m> {
    let Value::Closure(closure) = registers[usize::from(PROCEDURE)].unpack() else { unreachable!("only closures run") };
    Gc::as_ref(closure.head)
}
