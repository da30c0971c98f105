//! Copying and filling ranges of fields.

use tenure::events::PauseKind;
use tenure::{AnyField, Collector, Field, Gc, Mutator, NarrowField, Pack, Packed, PackedField, Trace, Weak};

use crate::support::{shake, under, under_both};

#[derive(Clone, Copy, Trace, Pack)]
enum Value<'m> {
    Nil,
    Number(Gc<'m, usize>),
}

/// The three kinds of field, each as a place for a number.
trait Holder<'m>: AnyField + Trace<'m> {
    fn value(number: Option<Gc<'m, usize>>) -> Self::Value;
    fn holding(m: &'m Mutator, number: Option<Gc<'m, usize>>) -> Self;
    fn number(&self, m: &'m Mutator) -> Option<Gc<'m, usize>>;
}

impl<'m, W: tenure::Width> Holder<'m> for Field<'m, usize, W> {
    fn value(number: Option<Gc<'m, usize>>) -> Self::Value {
        number
    }

    fn holding(m: &'m Mutator, number: Option<Gc<'m, usize>>) -> Self {
        Self::new(m, number)
    }

    fn number(&self, m: &'m Mutator) -> Option<Gc<'m, usize>> {
        self.get(m)
    }
}

impl<'m> Holder<'m> for PackedField<'m, Value<'m>> {
    fn value(number: Option<Gc<'m, usize>>) -> Self::Value {
        Packed::new(number.map_or(Value::Nil, Value::Number))
    }

    fn holding(_: &'m Mutator, number: Option<Gc<'m, usize>>) -> Self {
        Self::new(Self::value(number))
    }

    fn number(&self, m: &'m Mutator) -> Option<Gc<'m, usize>> {
        match self.get(m).unpack() {
            Value::Nil => None,
            Value::Number(number) => Some(number),
        }
    }
}

fn read<'m>(m: &'m Mutator, fields: &[impl Holder<'m>]) -> Vec<Option<usize>> {
    fields.iter().map(|field| field.number(m).map(|number| *number)).collect()
}

/// A chain long enough that marking takes many pauses to reach its end.
#[derive(Trace)]
enum Chain<'m, T> {
    Link(Gc<'m, Chain<'m, T>>),
    End(Gc<'m, [T]>),
}

macro_rules! for_each_kind {
    ($($module:ident: $field:ty),+) => { $(
        mod $module {
            use super::*;

            type Kind<'m> = $field;

            fn empty(m: &Mutator, length: usize) -> Gc<'_, [Kind<'_>]> {
                m.alloc_slice(length, |_| Kind::holding(m, None))
            }

            fn counting(m: &Mutator, length: usize) -> Gc<'_, [Kind<'_>]> {
                m.alloc_slice(length, |index| Kind::holding(m, Some(m.alloc(index))))
            }

            #[test]
            fn an_overlapping_copy_matches_copy_within() {
                under_both("", |m, _| {
                    for (from, to, length) in [(0, 3, 90), (3, 0, 90), (5, 5, 20), (0, 50, 50), (100, 0, 0)] {
                        let fields = counting(m, 100);
                        let mut model = read(m, &fields);
                        m.copy_fields(&fields[from..][..length], &fields[to..][..length]);
                        model.copy_within(from..from + length, to);
                        assert_eq!(read(m, &fields), model);
                    }
                });
            }

            #[test]
            fn a_young_object_at_either_end_of_a_range_survives_wherever_the_cards_lie() {
                under_both("", |m, _| {
                    let old = m.root(empty(m, 200));
                    m.collect();
                    for (start, end) in (0..64).flat_map(|start| [(start, 0), (start, 69)]) {
                        let source = empty(m, 70);
                        m.fill_fields(&source[end..=end], Kind::value(Some(m.alloc(start))));
                        m.copy_fields(&source, &old.get(m)[start..][..70]);
                        m.collect_young();
                        assert_eq!(read(m, &old.get(m))[start + end], Some(start));
                        m.fill_fields(&old.get(m), Kind::value(None));
                        m.collect_young();
                    }
                });
            }

            #[test]
            fn a_fill_of_a_huge_old_array_reaches_every_card_and_no_neighbour() {
                under_both("-XX:G1HeapRegionSize=64k", |m, _| {
                    let old = m.root(empty(m, 50_002));
                    m.collect();
                    m.fill_fields(&old.get(m)[1..=50_000], Kind::value(Some(m.alloc(7))));
                    shake(m);
                    assert_eq!(read(m, &old.get(m)), [vec![None], vec![Some(7); 50_000], vec![None]].concat());
                });
            }

            #[test]
            fn fields_on_the_stack_can_be_read_and_written() {
                under_both("", |m, _| {
                    let old = m.root(empty(m, 80));
                    m.collect();
                    let stack: [Kind; 80] = std::array::from_fn(|_| Kind::holding(m, None));
                    m.copy_fields(&counting(m, 80), &stack);
                    m.fill_fields(&stack[79..], Kind::value(Some(m.alloc(0))));
                    m.copy_fields(&stack, &old.get(m));
                    shake(m);
                    assert_eq!(read(m, &old.get(m)), (0..79).chain([0]).map(Some).collect::<Vec<_>>());
                });
            }

            #[test]
            fn what_is_overwritten_during_marking_is_still_marked() {
                let flags = "-XX:+UseModelledClock -XX:InitiatingHeapOccupancyPercent=1 -XX:MaxTenuringThreshold=0";
                under(Collector::G1, flags, |m, pauses| {
                    let numbers = counting(m, 100);
                    let watchers = numbers.iter().map(|field| Weak::new(m, field.number(m).unwrap()));
                    let watchers = m.root(watchers.collect::<Vec<_>>());
                    let chain = (0..100_000).fold(m.alloc(Chain::End(numbers)), |next, _| m.alloc(Chain::Link(next)));
                    let chain = m.root(chain);
                    let pause_until = |m: &mut Mutator, kind| {
                        let came = (0..100).any(|_| {
                            m.collect_young();
                            m.safepoint().unwrap();
                            pauses.count(kind) > 0
                        });
                        assert!(came, "no {kind:?} pause ran");
                    };
                    pause_until(m, PauseKind::ConcurrentStart);
                    assert_eq!(pauses.count(PauseKind::Remark), 0);

                    let mut link = chain.get(m);
                    let numbers = loop {
                        match *link {
                            Chain::Link(next) => link = next,
                            Chain::End(numbers) => break numbers,
                        }
                    };
                    let moved = empty(m, 100);
                    m.copy_fields(&numbers, &moved);
                    m.fill_fields(&numbers[..50], Kind::value(None));
                    m.copy_fields(&numbers[..50], &numbers[50..]);
                    let moved = m.root(moved);
                    pause_until(m, PauseKind::Remark);

                    assert!(watchers.borrow(m).iter().all(|watcher| watcher.get(m).is_some()));
                    assert_eq!(read(m, &moved.get(m)), (0..100).map(Some).collect::<Vec<_>>());
                });
            }
        }
    )+ };
}

for_each_kind!(wide: Field<'m, usize>, narrow: NarrowField<'m, usize>, packed: PackedField<'m, Value<'m>>);

#[test]
#[should_panic(expected = "cannot copy 2 fields to 1")]
fn ranges_of_different_lengths_are_refused() {
    under_both("", |m, _| m.copy_fields(&[Field::<u8>::null(), Field::null()], &[Field::null()]));
}
