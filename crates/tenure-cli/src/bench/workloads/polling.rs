//! Loops that keep their references in locals, and touch their root only when a safepoint is due.

use tenure::{Mutator, OutOfMemory, Root, Trace};

/// Calls `step` on the root's value until it returns `false`, and polls after each call.
#[inline(always)]
pub fn repeat_while<T: Trace<'static>>(
    m: &mut Mutator,
    root: &mut Root<T>,
    mut step: impl for<'m> FnMut(&'m Mutator, &mut T::At<'m>) -> bool,
) -> Result<(), OutOfMemory>
where
    for<'m> T::At<'m>: Copy,
{
    loop {
        let mut locals = root.get(m);
        let more = loop {
            let more = step(m, &mut locals);
            if !more || m.safepoint_due() {
                break more;
            }
        };
        root.set(m, locals);
        m.safepoint()?;
        if !more {
            return Ok(());
        }
    }
}

/// Calls `step` on the root's value with each index below `count`, and polls after each call.
#[inline(always)]
pub fn repeat<T: Trace<'static>>(
    m: &mut Mutator,
    root: &Root<T>,
    count: usize,
    mut step: impl for<'m> FnMut(&'m Mutator, T::At<'m>, usize),
) -> Result<(), OutOfMemory>
where
    for<'m> T::At<'m>: Copy,
{
    let mut index = 0;
    while index < count {
        let locals = root.get(m);
        loop {
            step(m, locals, index);
            index += 1;
            if index == count || m.safepoint_due() {
                break;
            }
        }
        m.safepoint()?;
    }
    Ok(())
}
