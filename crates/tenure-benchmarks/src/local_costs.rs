//! The local cell and map, beside the standard cell and hashbrown's map.

use std::borrow::Borrow;
use std::hash::Hash;
use std::hint::black_box;

use tenure::collections::SeededState;
use tenure::local::{GcMap, RefCell};
use tenure::{Gc, Heap, Mutator, Trace};

use crate::measure::{Plan, format_time, median, print_grid, time};

#[derive(Clone, Copy, Trace)]
enum Value<'m> {
    Integer(usize),
    Text(Gc<'m, str>),
}

/// Times the two in turns, so that noise falls on both, and returns a row of the table. Each makes `count` calls.
fn race(plan: Plan, name: String, count: usize, mut entrants: [&mut dyn FnMut(); 2]) -> Row {
    let rounds = Vec::from_iter((0..5 * plan.repeats()).map(|_| entrants.each_mut().map(time)));
    let seconds = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])) / count as f64);
    Row { name, seconds, ratio: median(rounds.iter().map(|[theirs, ours]| ours / theirs)) }
}

struct Row {
    name: String,
    seconds: [f64; 2],
    ratio: f64,
}

fn print_rows(title: &str, [theirs, ours]: [&str; 2], rows: &[Row]) -> anyhow::Result<()> {
    let cells = |Row { name, seconds, ratio }: &Row| {
        vec![name.clone(), format_time(seconds[0]), format_time(seconds[1]), format!("{ratio:.2}x")]
    };
    let mean = (rows.iter().map(|row| row.ratio.ln()).sum::<f64>() / rows.len() as f64).exp();
    let last = vec!["geometric mean".to_owned(), String::new(), String::new(), format!("{mean:.2}x")];
    print_grid(title, &[theirs, ours, "ratio"], &Vec::from_iter(rows.iter().map(cells).chain([last])))
}

/// Each loop is a function of its own, and is unrolled, so that where its code happens to lie matters little.
#[inline(never)]
fn visit<C>(cells: &[[&C; 8]], rounds: usize, work: impl Fn(&C, usize)) {
    for round in 0..rounds {
        black_box(cells).iter().for_each(|cells| cells.iter().for_each(|cell| work(cell, round)));
    }
}

/// Both kinds of cell are reached through a list of pointers, and hold a value that may be a reference.
/// A guard that is *lent* outlasts code that the compiler cannot see, so its flag must really be written.
pub fn cells(plan: Plan) -> anyhow::Result<()> {
    const CELLS: usize = 256;
    let (m, rounds) = (&mut Heap::builder().build_local()?.attach()?, plan.scaled(20_000));
    let ours = m.root(m.alloc_slice(CELLS, |_| m.alloc(RefCell::new(Value::Text(m.alloc_str("text"))))));
    let mut rows = Vec::new();
    for age in ["young", "old"] {
        let shared: &Mutator = m;
        let ours = Vec::from_iter(ours.get(shared).iter().map(|&cell| Gc::as_ref(cell)));
        let boxes = Vec::from_iter(ours.iter().map(|cell| Box::new(std::cell::RefCell::new(*RefCell::borrow(cell)))));
        let theirs = Vec::from_iter(boxes.iter().map(|cell| &**cell));
        let (theirs, ours) = (theirs.as_chunks().0, ours.as_chunks().0);
        let mut add = |name: &str, entrants: [&mut dyn FnMut(); 2]| {
            rows.push(race(plan, format!("{name}, {age}"), rounds * CELLS, entrants));
        };
        add(
            "`borrow_mut` and a store",
            [&mut || visit(theirs, rounds, |cell, round| *cell.borrow_mut() = Value::Integer(round)), &mut || {
                visit(ours, rounds, |cell, round| *cell.borrow_mut(shared) = Value::Integer(round))
            }],
        );
        add(
            "`borrow_mut`, lent",
            [&mut || visit(theirs, rounds, |cell, _| _ = black_box(&mut *cell.borrow_mut())), &mut || {
                visit(ours, rounds, |cell, _| _ = black_box(&mut *cell.borrow_mut(shared)))
            }],
        );
        add(
            "`borrow`, lent",
            [&mut || visit(theirs, rounds, |cell, _| _ = black_box(&*cell.borrow())), &mut || {
                visit(ours, rounds, |cell, _| _ = black_box(&*RefCell::borrow(cell)))
            }],
        );
        m.collect();
    }
    print_rows("A borrow of a cell", ["std::cell::RefCell", "local::RefCell"], &rows)
}

pub fn lookups(plan: Plan) -> anyhow::Result<()> {
    let (m, mut rows) = (&Heap::builder().build_local()?.attach()?, Vec::new());
    // Some of these fill half of their tables, and some three quarters.
    for size in [6, 100, 1000, plan.scaled(50_000), plan.scaled(1_000_000)] {
        let numbers = Vec::from_iter((0..2 * size as u64).map(|number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let texts = Vec::from_iter(numbers.iter().map(|number| m.alloc_str(&format!("name{}", number >> 30))));
        rows.extend(look_up::<_, u64>(plan, m, "integer", &numbers)?);
        rows.extend(look_up::<_, str>(plan, m, "string", &texts)?);
    }
    print_rows("A lookup in a map", ["hashbrown", "local::GcMap"], &rows)
}

/// The first half of the keys go into the maps.
fn look_up<'m, K, Q>(plan: Plan, m: &'m Mutator, kind: &str, keys: &[K]) -> anyhow::Result<[Row; 2]>
where
    K: Trace<'m> + Copy + Hash + Eq + Borrow<Q>,
    Q: ?Sized + Hash + Eq,
{
    let (present, absent) = keys.split_at(keys.len() / 2);
    // In a small table, the seed's luck decides how long the probes are.
    let hashers = (0..(16_000 / present.len()).clamp(1, 16)).map(|_| SeededState::default());
    let (mut theirs, mut ours): (Vec<_>, Vec<_>) =
        hashers.map(|hasher| (hashbrown::HashMap::with_hasher(hasher), GcMap::with_hasher(hasher))).unzip();
    for (theirs, ours) in theirs.iter_mut().zip(&mut ours) {
        for (index, &key) in present.iter().enumerate() {
            theirs.insert(key, Value::Integer(index));
            ours.insert(m, key, Value::Integer(index))?;
        }
    }
    Ok([("found", present), ("missed", absent)].map(|(outcome, keys)| {
        // Not in the order of insertion, which would favour the map that keeps it.
        let mut random = fastrand::Rng::with_seed(1);
        let sought = Vec::from_iter((0..plan.scaled(500_000)).map(|_| keys[random.usize(..keys.len())]));
        let standard = &mut || seek(&theirs, &sought, |map, key| map.get(key.borrow()).copied());
        let local = &mut || seek(&ours, &sought, |map, key| map.get(key.borrow()).copied());
        race(plan, format!("{} {kind} keys, {outcome}", present.len()), sought.len(), [standard, local])
    }))
}

/// Looks for a share of the keys in each map.
#[inline(never)]
fn seek<'m, M, K>(maps: &[M], keys: &[K], get: impl Fn(&M, &K) -> Option<Value<'m>>) {
    for (map, keys) in maps.iter().zip(keys.chunks(keys.len().div_ceil(maps.len()))) {
        keys.iter().for_each(|key| _ = black_box(get(black_box(map), key)));
    }
}
