//! The deepest and the widest shape a marker can meet: one long linked list and one long reference array, kept live
//! across explicit full collections. Garbage is allocated between their elements, and before each collection a share
//! of both is replaced, so there are always holes to compact.

use tenure::{Gc, Mutator, NarrowField, OutOfMemory, Trace};

use super::polling::{repeat, repeat_while};
use super::{Checksum, Outcome, Scale, SplitMix64, follow, null_array};

const LENGTH: usize = 10_000_000;
const FULL_COLLECTIONS: usize = 3;
const REPLACEMENT_STRIDE: usize = 8;

#[derive(Trace)]
struct Link<'m> {
    value: u64,
    next: NarrowField<'m, Link<'m>>,
}

#[derive(Trace)]
struct Leaf {
    value: u64,
}

#[derive(Trace)]
struct Holder<'m> {
    list: NarrowField<'m, Link<'m>>,
    /// Each piece of garbage is kept until the next, so that it escapes.
    garbage: NarrowField<'m, Leaf>,
}

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    let length = scale.count(LENGTH);
    let shapes = m.retry(|m| {
        let holder = m.try_alloc(Holder { list: NarrowField::null(), garbage: NarrowField::null() })?;
        Ok(m.root((holder, null_array::<Leaf>(m, length)?)))
    })?;
    m.safepoint()?;
    repeat(m, &shapes, length, |m, (holder, array), index| {
        holder.list.set(m, new_link(m, random.next(), holder.list.get(m)));
        array[index].set(m, m.alloc(Leaf { value: random.next() }));
        holder.garbage.set(m, m.alloc(Leaf { value: index as u64 }));
    })?;

    for round in 0..FULL_COLLECTIONS {
        // At every eighth position, replaces the array element and the link that follows.
        let (holder, array) = shapes.get(m);
        let mut walk = m.root((holder, array, follow(m, &holder.list)));
        let mut index = 0;
        repeat_while(m, &mut walk, |m, (holder, array, link)| {
            let Some(mut next) = link.next.get(m) else { return false };
            if index % REPLACEMENT_STRIDE == round {
                next = new_link(m, next.value.wrapping_add(random.next()), next.next.get(m));
                link.next.set(m, next);
                let value = follow(m, &array[index]).value.wrapping_add(random.next());
                array[index].set(m, m.alloc(Leaf { value }));
                holder.garbage.set(m, m.alloc(Leaf { value: index as u64 }));
            }
            (*link, index) = (next, index + 1);
            true
        })?;
        drop(walk);

        m.collect();

        let mut cursor = m.root(follow(m, &shapes.get(m).0.list));
        repeat_while(m, &mut cursor, |m, link| {
            checksum.fold(link.value);
            let Some(next) = link.next.get(m) else { return false };
            *link = next;
            true
        })?;
        repeat(m, &shapes, length, |m, (_, array), index| checksum.fold(follow(m, &array[index]).value))?;
    }
    Ok(Outcome::new(checksum, None))
}

#[inline(always)]
fn new_link<'m>(m: &'m Mutator, value: u64, next: Option<Gc<'m, Link<'m>>>) -> Gc<'m, Link<'m>> {
    m.alloc(Link { value, next: NarrowField::new(m, next) })
}
