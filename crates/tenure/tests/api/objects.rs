//! Every kind of object keeps its contents when it moves.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use tenure::{Cell, Field, Gc, Int48, Lock, Mutator, NarrowField, Opaque, Pack, Packed, PackedField, Trace};
use tenure::{Untraced, Weak, dyn_object, keep};

use crate::support::*;

#[test]
fn a_rooted_list_moves_and_stays_whole() {
    under_both("", |m, _| {
        let list = list(m, 1000);
        let before = address(list.get(m));
        shake(m);
        assert_ne!(address(list.get(m)), before);
        check_list(m, &list, 1000);
    });
}

#[derive(Trace)]
struct Unit;

#[derive(Trace)]
struct Pair<A, B>(A, B);

#[derive(Trace)]
struct Named<'m, T: ?Sized, Host: Send + Sync + 'static, const N: usize> {
    target: Gc<'m, T>,
    host: Untraced<Host>,
    numbers: [Gc<'m, u16>; N],
}

#[derive(Trace)]
enum Shape<'m, T> {
    Empty,
    Number(u8, f64),
    Both { flag: bool, left: Gc<'m, u64>, right: T },
    Slot(Field<'m, u64>),
}

#[test]
fn the_derive_covers_unit_tuple_and_generic_structs() {
    under_both("", |m, _| {
        let named = Named { target: m.alloc_str("name"), host: Untraced(1..=2), numbers: [m.alloc(3), m.alloc(4)] };
        let mut pair = m.alloc(Pair(m.alloc(Unit), Pair(7u8, named)));
        keep!(m, pair => shake(m));
        let Pair(seven, named) = &pair.1;
        assert_eq!((*seven, &*named.target, named.host.end()), (7, "name", &2));
        assert_eq!(named.numbers.map(|number| *number), [3, 4]);
    });
}

#[test]
fn the_derive_traces_whichever_variant_an_enum_holds() {
    under_both("", |m, _| {
        let mut shapes = m.alloc_slice(4000, |index| match index % 4 {
            0 => Shape::Empty,
            1 => Shape::Number(1, f64::from_bits(u64::MAX)),
            2 => Shape::Both { flag: true, left: m.alloc(index as u64), right: Some(m.alloc_str("right")) },
            _ => Shape::Slot(Field::null()),
        });
        keep!(m, shapes => shake(m));
        for (index, shape) in shapes.iter().enumerate() {
            if let Shape::Slot(slot) = shape {
                slot.set(m, m.alloc(index as u64));
            }
        }
        keep!(m, shapes => shake(m));
        for (index, shape) in shapes.iter().enumerate() {
            match shape {
                Shape::Empty => assert_eq!(index % 4, 0),
                Shape::Number(one, float) => assert_eq!((*one, float.to_bits()), (1, u64::MAX)),
                Shape::Both { flag, left, right } => {
                    assert!(*flag && **left == index as u64 && &*right.unwrap() == "right")
                }
                Shape::Slot(slot) => assert_eq!(*slot.get(m).unwrap(), index as u64),
            }
        }
    });
}

#[derive(Trace)]
#[repr(C)]
struct Padded<'m, const WORDS: usize> {
    first: Field<'m, u64>,
    padding: [u64; WORDS],
    narrow: [NarrowField<'m, u64>; 2],
    last: Field<'m, u64>,
}

fn check_padded<const WORDS: usize>(m: &mut Mutator) {
    let padded =
        |_| Padded { first: Field::null(), padding: [1; WORDS], narrow: Default::default(), last: Field::null() };
    let mut both = (m.alloc(padded(0)), m.alloc_slice(20, padded));
    keep!(m, both => m.collect());
    for padded in both.1.iter().chain([&*both.0]) {
        padded.first.set(m, m.alloc(1));
        padded.narrow[1].set(m, m.alloc(2));
        padded.last.set(m, m.alloc(3));
    }
    keep!(m, both => shake(m));
    for padded in both.1.iter().chain([&*both.0]) {
        let values = [padded.first.get(m), padded.narrow[0].get(m), padded.narrow[1].get(m), padded.last.get(m)];
        assert_eq!(values.map(|value| value.map(|value| *value)), [Some(1), None, Some(2), Some(3)]);
        assert_eq!(padded.padding, [1; WORDS]);
    }
}

#[test]
fn slots_are_found_on_both_sides_of_the_slot_maps_reach() {
    under_both("", |m, _| {
        let checks = [check_padded::<28>, check_padded::<29>, check_padded::<30>, check_padded::<500>];
        checks.iter().for_each(|check| check(m));
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_heap_over_32_gib_refuses_narrow_fields_and_takes_wide_ones() {
    assert_eq!((size_of::<NarrowField<u8>>(), size_of::<Field<u8>>()), (4, 8));
    under_both("-Xmx33g", |m, _| {
        assert!(panic_message(|| NarrowField::new(m, m.alloc(1))).contains("32 GiB"));
        let list = list(m, 10);
        shake(m);
        check_list(m, &list, 10);
    });
    under_both("-Xmx32g", |m, _| {
        let mut holder = m.alloc(NarrowField::new(m, m.alloc(1)));
        keep!(m, holder => shake(m));
        assert_eq!(*holder.get(m).unwrap(), 1);
    });
}

#[test]
fn a_field_may_be_written_on_the_stack() {
    under_both("", |m, _| {
        let field: Field<u64> = Field::null();
        field.set(m, m.alloc(5));
        let mut holder = m.alloc(field);
        keep!(m, holder => shake(m));
        assert_eq!(*holder.get(m).unwrap(), 5);
    });
}

#[test]
fn cells_hold_plain_data_of_every_width() {
    under_both("", |m, _| {
        let mut cells = m.alloc((Cell::new(false), Cell::new(0i16), Cell::new('a'), Cell::new(0.0f64)));
        keep!(m, cells => m.collect());
        cells.0.set(true);
        cells.1.set(i16::MIN);
        cells.2.set(char::MAX);
        cells.3.set(-1.5);
        keep!(m, cells => shake(m));
        assert_eq!((cells.0.get(), cells.1.get(), cells.2.get(), cells.3.get()), (true, i16::MIN, char::MAX, -1.5));
    });
}

#[test]
fn slices_strings_and_tails_of_every_short_length_keep_their_contents() {
    under_both("", |m, _| {
        let text = |length| "aé€😀".chars().cycle().take(length).collect::<String>();
        let mut all = m.alloc_slice(80, |length| {
            (
                m.alloc_slice(length, |index| index as u8),
                m.alloc_slice(length, |_| ()),
                m.alloc_str(&text(length)),
                m.alloc_tailed(length as u8, length, |index| NarrowField::new(m, m.alloc(index))),
                m.alloc_tailed(m.alloc(length), length, |index| index as u16),
            )
        });
        keep!(m, all => shake(m));
        for (length, (bytes, units, string, slots, numbers)) in all.iter().enumerate() {
            assert!(bytes.iter().copied().eq(0..length as u8));
            assert_eq!((units.len(), &**string), (length, &*text(length)));
            assert_eq!((usize::from(slots.head), *numbers.head), (length, length));
            assert!(slots.tail.iter().map(|slot| *slot.get(m).unwrap()).eq(0..length));
            assert!(numbers.tail.iter().copied().eq(0..length as u16));
        }
    });
}

#[test]
fn an_initialiser_that_panics_drops_its_elements_and_leaves_the_heap_walkable() {
    for length in [10, 200_000] {
        under_both("", |m, _| {
            let (drops, list) = (Drops::default(), list(m, 10));
            let element = |index| if index < 7 { (drops.token(), m.alloc(index)) } else { panic!("the eighth") };
            assert_eq!(panic_message(|| m.alloc_tailed(drops.token(), length, element)), "the eighth");
            assert_eq!(drops.count(), 8);
            shake(m);
            check_list(m, &list, 10);
            assert_eq!(drops.count(), 8);
        });
    }
}

#[derive(Clone, Copy, Debug, Trace, Pack)]
enum Value<'m> {
    Nil,
    Flag(bool),
    Letter(char),
    Small(i8),
    Float(f64),
    Integer(Int48),
    Text(Gc<'m, str>),
    Number(Gc<'m, u64>),
}

fn values(m: &Mutator) -> Vec<Value<'_>> {
    let floats = [0.0, -0.0, f64::MIN, f64::INFINITY, f64::NEG_INFINITY, f64::NAN].map(Value::Float);
    let integers = [Int48::MIN, Int48::from(-1), Int48::MAX].map(Value::Integer);
    let small = [Value::Nil, Value::Flag(true), Value::Letter(char::MAX), Value::Small(-1)];
    [&floats[..], &integers, &small, &[Value::Text(m.alloc_str("text")), Value::Number(m.alloc(9))]].concat()
}

#[test]
fn packed_values_come_back_as_they_went_in() {
    assert_eq!((Int48::new(Int48::MAX.get() + 1), Int48::new(Int48::MIN.get() - 1)), (None, None));
    under_both("", |m, _| {
        let mut slots = m.alloc_slice(values(m).len(), |_| PackedField::new(Packed::new(Value::Nil)));
        keep!(m, slots => m.collect());
        slots.iter().zip(values(m)).for_each(|(slot, value)| slot.set(m, value.into()));
        keep!(m, slots => shake(m));
        let unpacked: Vec<Value> = slots.iter().map(|slot| slot.get(m).unpack()).collect();
        assert_eq!(format!("{unpacked:?}"), format!("{:?}", values(m)));
    });
}

#[test]
fn no_nan_passes_for_a_reference() {
    under_both("", |m, _| {
        let nan = |tag: usize| Packed::new(Value::Float(f64::from_bits((0xfff0 + tag as u64) << 48 | 0x1000)));
        let mut nans = m.alloc_slice(16, nan);
        keep!(m, nans => shake(m));
        assert!(nans.iter().all(|nan| matches!(nan.unpack(), Value::Float(float) if float.is_nan())));
    });
}

trait Labelled<'m> {
    fn label(&self) -> &str;
}
dyn_object!(Labelled<'m>);

impl<'m> Labelled<'m> for Pair<u8, Gc<'m, str>> {
    fn label(&self) -> &str {
        &self.1
    }
}

impl Labelled<'_> for Pair<String, Token> {
    fn label(&self) -> &str {
        &self.0
    }
}

#[test]
fn trait_objects_dispatch_after_moving_and_are_dropped() {
    under_both("", |m, _| {
        let drops = Drops::default();
        let mut objects: [Gc<dyn Labelled>; 2] =
            [m.alloc_dyn(Pair(1, m.alloc_str("heap"))), m.alloc_dyn(Pair("host".to_owned(), drops.token()))];
        keep!(m, objects => shake(m));
        assert_eq!((objects[0].label(), objects[1].label(), drops.count()), ("heap", "host", 0));
        m.collect();
        assert_eq!(drops.count(), 1);
    });
}

#[derive(Trace)]
struct Labels<'m> {
    fixed: Gc<'m, dyn Labelled<'m>>,
    wide: Field<'m, dyn Labelled<'m>>,
    narrow: NarrowField<'m, dyn Labelled<'m>>,
    weak: Weak<'m, dyn Labelled<'m>>,
}

#[test]
fn a_field_holds_a_trait_object_without_naming_its_lifetime_again() {
    under_both("", |m, _| {
        let [fixed, wide, narrow] = ["fixed", "wide", "narrow"].map(|label| m.alloc_dyn(Pair(1, m.alloc_str(label))));
        let (wide, narrow) = (Field::new(m, wide), NarrowField::new(m, narrow));
        let mut labels = m.alloc(Labels { fixed, wide, narrow, weak: Weak::new(m, fixed) });
        keep!(m, labels => shake(m));
        let objects = [Some(labels.fixed), labels.wide.get(m), labels.narrow.get(m), labels.weak.get(m)];
        assert_eq!(objects.map(|object| object.unwrap().label().to_owned()), ["fixed", "wide", "narrow", "fixed"]);
    });
}

#[test]
fn an_erased_reference_downcasts_to_its_own_type_only() {
    under_both("", |m, _| {
        let mut erased: Gc<Opaque> = Gc::erase(m.alloc_slice(2, |_| 0xffu8));
        keep!(m, erased => shake(m));
        assert_eq!(*Gc::downcast::<[u8]>(erased).unwrap(), [0xff; 2]);
        assert!(Gc::downcast::<str>(erased).is_none() && Gc::downcast::<[u8; 2]>(erased).is_none());
    });
}

type Collections<'m> =
    (Vec<Gc<'m, u64>>, VecDeque<Box<Gc<'m, u64>>>, HashMap<u64, Gc<'m, u64>>, BTreeMap<u64, Result<Gc<'m, u64>, u8>>);

#[test]
fn an_old_lock_cell_keeps_the_young_objects_in_its_collections() {
    under_both("", |m, _| {
        let mut cell = m.alloc(Lock::new(Collections::default()));
        keep!(m, cell => m.collect());
        for value in 0..20 {
            let mut guard = cell.lock(m);
            guard.0.push(m.alloc(value));
            guard.1.push_front(Box::new(m.alloc(value)));
            guard.2.insert(value, m.alloc(value));
            guard.3.insert(value, Ok(m.alloc(value)));
            drop(guard);
            keep!(m, cell => m.collect_young());
        }
        keep!(m, cell => m.collect());
        let (vector, deque, hashed, sorted) = &*cell.lock(m);
        assert!(vector.iter().map(|value| **value).eq(0..20) && deque.iter().rev().map(|value| ***value).eq(0..20));
        assert!((0..20).all(|key| *hashed[&key] == key && *sorted[&key].unwrap() == key));
    });
}

#[test]
fn a_lock_guard_that_is_narrowed_and_forgotten_has_run_its_barrier() {
    under_both("", |m, _| {
        let (drops, mut cell) = (Drops::default(), m.alloc(Lock::new((0, None::<Gc<Token>>))));
        keep!(m, cell => m.collect());
        let mut guard = cell.lock(m);
        let part = &mut guard.1;
        *part = Some(m.alloc(drops.token()));
        std::mem::forget(guard);
        keep!(m, cell => shake(m));
        assert_eq!(drops.count(), 0);
        m.collect();
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn overaligned_data_stays_aligned_in_a_box_or_a_root() {
    macro_rules! aligned_to {
        ($($alignment:literal),+) => {$({
            #[derive(Trace)]
            #[repr(align($alignment))]
            struct Aligned(u8);

            under_both("", |m, _| {
                let (mut boxed, rooted) = (m.alloc(Box::new(Aligned(1))), m.root((Aligned(2), m.alloc(3))));
                for _ in 0..10 {
                    keep!(m, boxed => shake(m));
                    let both = [&**boxed, &rooted.borrow(m).0].map(|it| (std::ptr::from_ref(it).addr() % $alignment, it.0));
                    assert_eq!((both, *rooted.borrow(m).1), ([(0, 1), (0, 2)], 3));
                }
            });
        })+};
    }
    aligned_to!(16, 64, 4096);
}

#[test]
fn the_identity_hashes_of_a_million_objects_are_distinct_and_never_change() {
    under_both(&format!("-Xmx128m {UNVERIFIED}"), |m, _| {
        let (mut objects, mut hashes) = (m.root(Vec::<Gc<u8>>::new()), Vec::new());
        // A quarter is first moved by evacuation, a quarter by compaction, and so on in turn.
        for round in 0..4 {
            for _ in 0..250_000 {
                m.safepoint().unwrap();
                let object = m.alloc(0u8);
                hashes.push(m.identity_hash(object));
                objects.borrow_mut(m).push(object);
            }
            if round % 2 == 0 { m.collect_young() } else { m.collect() }
        }
        objects.borrow_mut(m).drain(..1000);
        shake(m);
        assert!(objects.borrow(m).iter().map(|&object| m.identity_hash(object)).eq(hashes[1000..].iter().copied()));
        assert!(hashes.iter().step_by(10).collect::<HashSet<_>>().len() > 99_900);
    });
}
