//! The library's heap collections, as objects with numbered edges.

use tenure::collections::{GcMap, GcVec, WeakMap};
use tenure::{Gc, Mutator, Opaque, OutOfMemory, Trace};

use super::slots::{Body, Edge, Value};

/// At least the heap that an element takes in any of these, with the smaller tables that it has outgrown.
pub const ELEMENT_BYTES: usize = 512;

#[derive(Trace)]
pub struct Vector<'m>(u64, GcVec<'m, Value<'m>>);

/// Its keys are the indices.
#[derive(Trace)]
pub struct Map<'m>(u64, GcMap<'m, u32, Value<'m>>);

/// Its keys are objects that it also holds strongly, so while it is reachable its values are as good as ordinary edges.
#[derive(Trace)]
pub struct KeyedWeakly<'m>(u64, Gc<'m, [Gc<'m, usize>]>, WeakMap<'m, usize, Value<'m>>);

/// Allocates a collection and fills it, so that it grows several times.
pub type Filler<'m, 'e> = (&'m Mutator, u64, usize, &'e dyn Fn(usize) -> Edge<'m>);

pub fn vector<'m>((m, stamp, length, edge): Filler<'m, '_>) -> Result<Gc<'m, Opaque>, OutOfMemory> {
    let vector = m.try_alloc(Vector(stamp, GcVec::new()))?;
    (0..length).try_for_each(|index| vector.1.push(m, Value::of(edge(index), stamp)))?;
    Ok(Gc::erase(vector))
}

pub fn map<'m>((m, stamp, length, edge): Filler<'m, '_>) -> Result<Gc<'m, Opaque>, OutOfMemory> {
    let map = m.try_alloc(Map(stamp, GcMap::new()))?;
    (0..length).try_for_each(|index| map.1.insert(m, index as u32, Value::of(edge(index), stamp)).map(drop))?;
    Ok(Gc::erase(map))
}

pub fn keyed_weakly<'m>((m, stamp, length, edge): Filler<'m, '_>) -> Result<Gc<'m, Opaque>, OutOfMemory> {
    let keys = (0..length).map(|index| m.try_alloc(index)).collect::<Result<Vec<_>, _>>()?;
    let map = m.try_alloc(KeyedWeakly(stamp, m.try_alloc_slice(length, |index| keys[index])?, WeakMap::new()))?;
    keys.iter().try_for_each(|&key| map.2.insert(m, key, Value::of(edge(*key), stamp)).map(drop))?;
    Ok(Gc::erase(map))
}

impl<'m> Body<'m> for Vector<'m> {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        Some(self.0)
    }

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m> {
        self.1.get(m, index).expect("a vector keeps its length").edge()
    }

    fn store(&self, m: &'m Mutator, index: usize, edge: Edge<'m>) -> bool {
        // The elements after it slide down and up again, within the capacity.
        self.1.remove(m, index);
        self.1.insert(m, index, Value::of(edge, self.0)).expect("a vector keeps its capacity");
        true
    }
}

impl<'m> Body<'m> for Map<'m> {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        Some(self.0)
    }

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m> {
        self.1.get(m, index as u32).expect("a map keeps its keys").edge()
    }

    fn store(&self, m: &'m Mutator, index: usize, edge: Edge<'m>) -> bool {
        self.1.insert(m, index as u32, Value::of(edge, self.0)).is_ok()
    }
}

impl<'m> Body<'m> for KeyedWeakly<'m> {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        Some(self.0)
    }

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m> {
        self.2.get(m, self.1[index])?.edge()
    }

    fn store(&self, m: &'m Mutator, index: usize, edge: Edge<'m>) -> bool {
        !self.has_lost(m, index) && self.2.insert(m, self.1[index], Value::of(edge, self.0)).is_ok()
    }

    fn has_lost(&self, m: &'m Mutator, index: usize) -> bool {
        self.2.get(m, self.1[index]).is_none()
    }
}
