//! Programs over the local types, on the heap's one thread.
//!
//! A step walks from a root to some object, and changes one of its stores and the model alike. Among the steps are moves,
//! which take the only reference out of one object and put it in another, as a snapshot barrier must survive; and flips
//! between a number and a reference in a tight loop, which a scan outside a pause would read torn.

mod objects;

use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;
use tenure::{Gc, Heap, Mutator, OutOfMemory, Root};

use crate::large::Large;
use crate::program::{Program, Schedule};
use crate::symbols::Symbols;
use crate::tally::Happening;
use objects::{Object, Store, Value};

const ROOTS: usize = 512;
/// More than an object and its stores take of the limit, on average.
const OBJECT_BYTES: usize = 2048;
const STEPS_PER_POLL: usize = 4;

/// A value of the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Twin {
    Nil,
    Integer(u64),
    Object(u64),
}

impl Twin {
    fn of(value: Value<'_>) -> Self {
        match value {
            Value::Nil => Self::Nil,
            Value::Integer(number) => Self::Integer(number),
            Value::Object(object) => Self::Object(object.id),
        }
    }
}

struct Model {
    roots: Vec<Twin>,
    /// Every object that was alive at the last audit, or has been made since.
    objects: HashMap<u64, [Vec<Twin>; Store::ALL.len()]>,
    next_id: u64,
    token: Rc<()>,
    random: Rng,
}

type Roots = Root<Vec<Value<'static>>>;

pub fn run(program: &Program<'_>, heap: Heap, mut random: Rng) {
    let (schedule, tally) = (Schedule::draw(program, &mut random), program.tally);
    let mut mutator = heap.attach().expect("the thread is not active");
    let (m, most) = (&mut mutator, (program.heap / OBJECT_BYTES).max(2 * ROOTS));
    let mut roots = m.root(vec![Value::Nil; ROOTS]);
    let mut symbols = Symbols::new(random.fork());
    let mut large = Large::new(program, true, random.fork());
    let mut model =
        Model { roots: vec![Twin::Nil; ROOTS], objects: HashMap::new(), next_id: 0, token: Rc::new(()), random };
    let mut audit_at = most / 2;
    while !schedule.is_over() {
        tally.add(Happening::Step, 1);
        let result = m.safepoint().and_then(|()| (0..STEPS_PER_POLL).try_for_each(|_| model.step(m, &mut roots)));
        let result = result.and_then(|()| (0..STEPS_PER_POLL).try_for_each(|_| symbols.step(m, program)));
        let result = result.and_then(|()| large.step(m, program));
        tally.add(Happening::OutOfMemory, result.is_err().into());
        if result.is_err() || model.objects.len() > audit_at {
            let live = model.audit(m, &roots, program);
            if result.is_err() || live > most {
                model.prune(m, &mut roots);
            }
            if model.random.u8(..16) == 0 {
                model.audit_exactly(m, &roots, program);
                symbols.audit_exactly(m, program);
            }
            audit_at = live + most / 2;
        }
    }
    large.give_up(m);
    model.audit_exactly(m, &roots, program);
    symbols.audit_exactly(m, program);
    drop((roots, symbols, mutator, heap));
    assert_eq!(Rc::strong_count(&model.token), 1, "the heap has gone, and not all of its objects were dropped");
}

impl Model {
    fn store(&mut self, object: &Object<'_>, store: Store) -> &mut Vec<Twin> {
        &mut self.objects.get_mut(&object.id).expect("a reachable object is in the model")[store as usize]
    }

    /// One of the object's stores, and an index in it that is its length only if it is empty.
    fn choose_place(&mut self, object: &Object<'_>) -> (Store, usize) {
        let store = Store::ALL[self.random.usize(..Store::ALL.len())];
        let length = self.store(object, store).len();
        (store, self.random.usize(..length.max(1)))
    }

    #[track_caller]
    fn read<'m>(&mut self, object: &Object<'m>, (store, index): (Store, usize)) -> Option<Value<'m>> {
        let value = object.get(store, index);
        let expected = self.store(object, store).get(index).copied();
        assert_eq!(value.map(Twin::of), expected, "object {}, {store:?}[{index}]", object.id);
        value
    }

    /// Writes a value at a place, or at the end of a store that is empty.
    fn write<'m>(
        &mut self,
        m: &'m Mutator,
        object: &Object<'m>,
        (store, index): (Store, usize),
        value: Value<'m>,
    ) -> Result<(), OutOfMemory> {
        if index == self.store(object, store).len() {
            return object.push(m, store, value).map(|()| self.store(object, store).push(Twin::of(value)));
        }
        object.set(m, store, index, value, self.random.bool());
        self.store(object, store)[index] = Twin::of(value);
        Ok(())
    }

    fn create<'m>(&mut self, m: &'m Mutator) -> Result<Gc<'m, Object<'m>>, OutOfMemory> {
        let object = m.try_alloc(Object::new(self.next_id, &self.token))?;
        self.objects.insert(self.next_id, Store::ALL.map(|store| vec![Twin::Nil; store.first_length()]));
        self.next_id += 1;
        Ok(object)
    }

    /// An object some way from a root.
    fn find<'m>(&mut self, m: &'m Mutator, roots: &mut Roots) -> Result<Gc<'m, Object<'m>>, OutOfMemory> {
        let index = self.random.usize(..ROOTS);
        let Value::Object(mut object) = roots.borrow(m)[index] else {
            let object = self.create(m)?;
            (roots.borrow_mut(m)[index], self.roots[index]) = (Value::Object(object), Twin::Object(object.id));
            return Ok(object);
        };
        for _ in 0..self.random.usize(..24) {
            let place = self.choose_place(&object);
            if let Some(Value::Object(next)) = self.read(&object, place) {
                object = next;
            }
        }
        Ok(object)
    }

    fn step(&mut self, m: &Mutator, roots: &mut Roots) -> Result<(), OutOfMemory> {
        let object = self.find(m, roots)?;
        let place @ (store, index) = self.choose_place(&object);
        let can_grow = store.first_length() == 0;
        match self.random.u8(..100) {
            0..35 => {
                let value = Value::Object(self.create(m)?);
                self.write(m, &object, place, value)
            }
            35..42 => {
                let value = Value::Object(self.find(m, roots)?);
                self.write(m, &object, place, value)
            }
            42..70 => {
                let (value, other) = (self.read(&object, place).unwrap_or_default(), self.find(m, roots)?);
                let other_place = self.choose_place(&other);
                self.write(m, &object, place, Value::Nil)?;
                self.write(m, &other, other_place, value)
            }
            70..73 => {
                let values = [Value::Integer(self.random.u64(..)), Value::Object(self.create(m)?)];
                (0..self.random.usize(..100)).try_for_each(|flip| self.write(m, &object, place, values[flip % 2]))
            }
            73..83 if can_grow => (0..1 << self.random.u32(..7)).try_for_each(|count| {
                let value = if count % 16 == 0 { Value::Object(self.create(m)?) } else { Value::Integer(count) };
                let end = self.store(&object, store).len();
                self.write(m, &object, (store, end), value)
            }),
            83..90 if can_grow => {
                object.truncate(m, store, index);
                self.store(&object, store).truncate(index);
                Ok(())
            }
            90 => {
                let index = self.random.usize(..ROOTS);
                (roots.borrow_mut(m)[index], self.roots[index]) = (Value::Nil, Twin::Nil);
                Ok(())
            }
            _ => m.try_alloc_slice(self.random.usize(..500), |_| u64::MAX).map(drop),
        }
    }

    /// Lets go of most of the graph.
    fn prune(&mut self, m: &Mutator, roots: &mut Roots) {
        let kept = self.random.usize(..ROOTS / 8) * usize::from(self.random.bool());
        roots.borrow_mut(m)[kept..].fill(Value::Nil);
        self.roots[kept..].fill(Twin::Nil);
    }

    /// Compares all that is reachable, forgets the rest, and returns how many objects are left.
    fn audit(&mut self, m: &Mutator, roots: &Roots, program: &Program<'_>) -> usize {
        let (mut work, mut live) = (roots.borrow(m).clone(), HashMap::new());
        assert!(work.iter().map(|&value| Twin::of(value)).eq(self.roots.iter().copied()), "a root has changed");
        while let Some(value) = work.pop() {
            let Value::Object(object) = value else { continue };
            if !live.contains_key(&object.id) {
                for store in Store::ALL {
                    work.extend((0..).map_while(|index| self.read(&object, (store, index))));
                }
                live.extend(self.objects.remove_entry(&object.id));
            }
        }
        self.objects = live;
        program.tally.add(Happening::Audit, 1);
        program.tally.add(Happening::Compared, self.objects.len());
        self.objects.len()
    }

    fn audit_exactly(&mut self, m: &mut Mutator, roots: &Roots, program: &Program<'_>) {
        m.collect();
        let live = self.audit(m, roots, program);
        if program.is_conservative {
            return;
        }
        assert_eq!(Rc::strong_count(&self.token) - 1, live, "a full collection left other objects than the live ones");
        program.tally.add(Happening::ExactAudit, 1);
    }
}
