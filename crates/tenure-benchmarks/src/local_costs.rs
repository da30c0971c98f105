//! The local cell and map, beside the standard cell and hashbrown's map.

use std::borrow::Borrow;
use std::hash::Hash;
use std::hint::black_box;

use tenure::collections::SeededState;
use tenure::local::{GcMap, RefCell};
use tenure::{Gc, Heap, Mutator, Trace};

use crate::measure::{Plan, median, print_table, time};

#[derive(Clone, Copy, Trace)]
enum Value<'m> {
    Integer(usize),
    Text(Gc<'m, str>),
}

/// Times the two in turns, so that noise falls on both. Each makes `count` calls.
fn race(plan: Plan, title: &str, count: usize, mut entrants: [(&str, &mut dyn FnMut()); 2]) -> anyhow::Result<()> {
    let rounds: Vec<_> =
        (0..5 * plan.repeats()).map(|_| entrants.each_mut().map(|entrant| time(&mut entrant.1))).collect();
    let mean = |index: usize| median(rounds.iter().map(|round| round[index])) / count as f64;
    print_table(title, &[0, 1].map(|index| (entrants[index].0, mean(index))))
}

pub fn cells(plan: Plan) -> anyhow::Result<()> {
    const CELLS: usize = 256;
    let (m, rounds) = (&mut Heap::builder().build_local()?.attach()?, plan.scaled(20_000));
    let ours = m.root(m.alloc_slice(CELLS, |_| m.alloc(RefCell::new([Value::Integer(0); 2]))));
    for age in ["young", "old"] {
        let (shared, ours): (&Mutator, _) = (m, ours.get(m));
        let text = Value::Text(shared.alloc_str("text"));
        let theirs = Vec::from_iter((0..CELLS).map(|_| Box::new(std::cell::RefCell::new([Value::Integer(0); 2]))));
        let value = |round: usize| if round.is_multiple_of(2) { Value::Integer(round) } else { text };
        let standard = &mut || {
            (0..rounds)
                .map(value)
                .for_each(|value| black_box(&theirs).iter().for_each(|cell| cell.borrow_mut()[0] = value));
        };
        let local = &mut || {
            (0..rounds)
                .map(value)
                .for_each(|value| black_box(&ours).iter().for_each(|cell| cell.borrow_mut(shared)[0] = value));
        };
        let title = format!("`borrow_mut` and a store, in {age} objects");
        race(plan, &title, rounds * CELLS, [("std::cell::RefCell", standard), ("local::RefCell", local)])?;
        m.collect();
    }
    Ok(())
}

pub fn lookups(plan: Plan) -> anyhow::Result<()> {
    let m = &Heap::builder().build_local()?.attach()?;
    for size in [6, 1000, plan.scaled(1_000_000)] {
        let numbers = Vec::from_iter((0..2 * size as u64).map(|number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let texts = Vec::from_iter(numbers.iter().map(|number| m.alloc_str(&format!("name{}", number >> 30))));
        look_up::<_, u64>(plan, m, "integer", &numbers)?;
        look_up::<_, str>(plan, m, "string", &texts)?;
    }
    Ok(())
}

/// The first half of the keys go into the maps.
fn look_up<'m, K, Q>(plan: Plan, m: &'m Mutator, kind: &str, keys: &[K]) -> anyhow::Result<()>
where
    K: Trace<'m> + Copy + Hash + Eq + Borrow<Q>,
    Q: ?Sized + Hash + Eq,
{
    let ((present, absent), hasher) = (keys.split_at(keys.len() / 2), SeededState::default());
    let (mut theirs, mut ours) = (hashbrown::HashMap::with_hasher(hasher), GcMap::with_hasher(hasher));
    for (index, &key) in present.iter().enumerate() {
        theirs.insert(key, Value::Integer(index));
        ours.insert(m, key, Value::Integer(index))?;
    }
    for (outcome, keys) in [("finds", present), ("misses", absent)] {
        // Not in the order of insertion, which would favour the map that keeps it.
        let mut random = fastrand::Rng::with_seed(1);
        let sought = Vec::from_iter((0..plan.scaled(500_000)).map(|_| keys[random.usize(..keys.len())]));
        let standard =
            &mut || sought.iter().for_each(|key| _ = black_box(black_box(&theirs).get(key.borrow()).copied()));
        let local = &mut || sought.iter().for_each(|key| _ = black_box(black_box(&ours).get(key.borrow()).copied()));
        let title = format!("A lookup that {outcome}, among {} {kind} keys", present.len());
        race(plan, &title, sought.len(), [("hashbrown", standard), ("local::GcMap", local)])?;
    }
    Ok(())
}
