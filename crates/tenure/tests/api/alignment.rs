//! Types that are aligned to 16 bytes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure::{Ephemeron, Gc, Mutator, Trace, dyn_object};

use crate::support::*;

#[derive(Trace)]
#[repr(align(16))]
struct Vector([u64; 2]);

trait Numbered {
    fn number(&self) -> u64;
}

impl Numbered for Vector {
    fn number(&self) -> u64 {
        assert!(std::ptr::from_ref(self).is_aligned());
        self.0[1]
    }
}

dyn_object!(Numbered);

#[derive(Trace)]
struct EveryForm<'m> {
    plain: Gc<'m, Vector>,
    slice: Gc<'m, [Vector]>,
    tailed: Gc<'m, tenure::Tailed<u8, Vector>>,
    unsized_: Gc<'m, dyn Numbered>,
    ephemeron: Gc<'m, Ephemeron<'m, Vector, Vector>>,
    /// Of an odd number of words.
    neighbour: Gc<'m, [u64; 2]>,
}

fn every_form(m: &Mutator, number: u64) -> EveryForm<'_> {
    let (vector, plain) = (|| Vector([0, number]), m.alloc(Vector([0, number])));
    EveryForm {
        plain,
        neighbour: m.alloc([number; 2]),
        slice: m.alloc_slice(2, |_| vector()),
        tailed: m.alloc_tailed(7, 1, |_| vector()),
        unsized_: m.alloc_dyn(vector()),
        ephemeron: Ephemeron::new(m, plain, vector()),
    }
}

#[test]
fn they_stay_aligned_through_every_move_beside_pins_and_hashes() {
    under_both("", |m, _| {
        let (mut kept, mut pins) = (Vec::new(), Vec::new());
        for number in 0..9000 {
            m.safepoint().unwrap();
            let forms = every_form(m, number);
            let hash = number.is_multiple_of(5).then(|| m.identity_hash(forms.plain));
            pins.extend(number.is_multiple_of(701).then(|| m.pin(forms.neighbour)));
            kept.push((number, hash, m.root(forms)));
        }
        while kept.len() > 100 {
            shake(m);
            for (number, hash, forms) in &kept {
                let EveryForm { plain, slice, tailed, unsized_, ephemeron, neighbour } = forms.borrow(m);
                let value = ephemeron.get(m).unwrap().1;
                let numbers = [&**plain, &slice[1], &tailed.tail[0], value].map(Vector::number);
                assert_eq!((numbers, unsized_.number(), neighbour[1]), ([*number; 4], *number, *number));
                assert!(hash.is_none_or(|hash| hash == m.identity_hash(*plain)));
            }
            kept = (0..).zip(kept).filter(|(index, _)| index % 3 != 0).map(|(_, entry)| entry).collect();
            m.collect();
        }
    });
}

#[test]
fn a_million_are_dropped_where_they_are_aligned() {
    static ALIGNED_DROPS: AtomicUsize = AtomicUsize::new(0);
    #[derive(Trace)]
    #[repr(align(16))]
    struct Counted(u8);
    impl Drop for Counted {
        fn drop(&mut self) {
            ALIGNED_DROPS.fetch_add(std::hint::black_box(std::ptr::from_mut(self)).is_aligned().into(), Relaxed);
        }
    }
    under_both(UNVERIFIED, |m, _| {
        for _ in 0..1_000_000 {
            m.safepoint().unwrap();
            m.alloc(Counted(0));
            m.alloc([0u64; 2]);
        }
        m.collect();
        assert_eq!(ALIGNED_DROPS.swap(0, Relaxed), 1_000_000);
    });
}

#[test]
fn a_pin_between_them_holds_back_only_its_neighbours() {
    under_both("-Xmx256m", |m, _| {
        // Three words each. In one phase or the other, no filler lies beside the pin.
        for padding in 0..4 {
            m.alloc_slice(padding, |_| 0u64);
            let (first, pinned) = (m.alloc(Vector([0, 1])), m.pin(m.alloc([0u64; 2])));
            let (next, later) = (m.alloc(Vector([0, 2])), Vec::from_iter((0..8).map(|_| m.alloc(Vector([0, 3])))));
            let (before, kept) = (address(later[7]), m.root((first, next, later)));
            m.collect();
            let (first, next, later) = kept.borrow(m);
            assert_eq!([first.number(), next.number(), later[7].number()], [1, 2, 3]);
            assert!(address(later[7]) <= before && m.heap().statistics().usage.used() < 16 * MIB);
            drop(pinned);
        }
    });
}
