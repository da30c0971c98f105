//! The objects of a local program. Each has one *store* of every local type, and each store is used as a list.

use std::rc::Rc;

use tenure::local::{Cell, DynBox, GcMap, GcVec, RefCell, Untraced};
use tenure::{Gc, Mutator, OutOfMemory, Trace, dyn_object};

/// An ordinary enum of 16 bytes, which can lie across two cards.
#[derive(Clone, Copy, Default, Trace)]
pub enum Value<'m> {
    #[default]
    Nil,
    Integer(u64),
    Object(Gc<'m, Object<'m>>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Store {
    Cell,
    /// A `RefCell` that is scanned as fields are.
    Pair,
    /// A `RefCell` that is scanned whole.
    Owning,
    Boxed,
    Vector,
    Map,
}

impl Store {
    pub const ALL: [Self; 6] = [Self::Cell, Self::Pair, Self::Owning, Self::Boxed, Self::Vector, Self::Map];

    /// Its length in a new object. One that starts empty can grow.
    pub fn first_length(self) -> usize {
        match self {
            Self::Cell => 1,
            Self::Pair => 2,
            _ => 0,
        }
    }
}

trait List<'m> {
    fn values(&self) -> &[Value<'m>];
    fn values_mut(&mut self) -> &mut Vec<Value<'m>>;
}

dyn_object!(List<'m>);

impl<'m> List<'m> for Vec<Value<'m>> {
    fn values(&self) -> &[Value<'m>] {
        self
    }

    fn values_mut(&mut self) -> &mut Self {
        self
    }
}

#[derive(Trace)]
pub struct Object<'m> {
    pub id: u64,
    cell: Cell<Value<'m>>,
    pair: RefCell<[Value<'m>; 2]>,
    owning: RefCell<Vec<Value<'m>>>,
    boxed: RefCell<Option<DynBox<dyn List<'m> + 'm>>>,
    vector: RefCell<GcVec<'m, Value<'m>>>,
    /// Keyed by index.
    map: RefCell<GcMap<'m, usize, Value<'m>>>,
    /// Its count tells how many objects have not been dropped.
    _token: Untraced<Rc<()>>,
}

impl<'m> Object<'m> {
    pub fn new(id: u64, token: &Rc<()>) -> Self {
        let (cell, pair, owning, boxed, vector, map) = Default::default();
        Self { id, cell, pair, owning, boxed, vector, map, _token: Untraced(Rc::clone(token)) }
    }

    pub fn get(&self, store: Store, index: usize) -> Option<Value<'m>> {
        match store {
            Store::Cell => (index == 0).then(|| self.cell.get()),
            Store::Pair => self.pair.borrow().get(index).copied(),
            Store::Owning => self.owning.borrow().get(index).copied(),
            Store::Boxed => self.boxed.borrow().as_ref()?.values().get(index).copied(),
            Store::Vector => self.vector.borrow().get(index).copied(),
            Store::Map => self.map.borrow().get(&index).copied(),
        }
    }

    fn with_boxed<R>(&self, m: &'m Mutator, work: impl FnOnce(&mut Vec<Value<'m>>) -> R) -> R {
        work(self.boxed.borrow_mut(m).get_or_insert_with(|| DynBox::new(Vec::new())).values_mut())
    }

    /// Replaces a value: where there are two ways, through a loan if `lends`.
    pub fn set(&self, m: &'m Mutator, store: Store, index: usize, value: Value<'m>, lends: bool) {
        match store {
            Store::Cell => self.cell.set(m, value),
            Store::Pair => self.pair.borrow_mut(m)[index] = value,
            Store::Owning => self.owning.borrow_mut(m)[index] = value,
            Store::Boxed => self.with_boxed(m, |values| values[index] = value),
            Store::Vector if lends => {
                self.vector.borrow_mut(m).slice_mut(m, index / 2..=index)[index - index / 2] = value
            }
            Store::Vector => self.vector.borrow_mut(m).set(m, index, value),
            Store::Map if lends => *self.map.borrow_mut(m).get_mut(m, &index).expect("the key is there") = value,
            Store::Map => assert!(matches!(self.map.borrow_mut(m).insert(m, index, value), Ok(Some(_)))),
        }
    }

    pub fn push(&self, m: &'m Mutator, store: Store, value: Value<'m>) -> Result<(), OutOfMemory> {
        match store {
            Store::Cell | Store::Pair => unreachable!("it cannot grow"),
            Store::Owning => self.owning.borrow_mut(m).push(value),
            Store::Boxed => self.with_boxed(m, |values| values.push(value)),
            Store::Vector => self.vector.borrow_mut(m).push(m, value)?,
            Store::Map => {
                let map = &mut *self.map.borrow_mut(m);
                assert!(map.insert(m, map.len(), value)?.is_none());
            }
        }
        Ok(())
    }

    pub fn truncate(&self, m: &'m Mutator, store: Store, length: usize) {
        match store {
            Store::Cell | Store::Pair => unreachable!("it cannot shrink"),
            Store::Owning => self.owning.borrow_mut(m).truncate(length),
            Store::Boxed => self.with_boxed(m, |values| values.truncate(length)),
            Store::Vector => self.vector.borrow_mut(m).truncate(m, length),
            Store::Map => self.map.borrow_mut(m).retain(m, |&index, _| index < length),
        }
    }
}
