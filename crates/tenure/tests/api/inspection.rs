//! The histogram and the heap dump.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Barrier, mpsc};
use std::{fs, thread};

use tenure::events::Event;
use tenure::{
    Cell, Collector, Ephemeron, Field, Gc, Lock, Mutator, NarrowField, Pack, Packed, PackedField, Soft, Trace, Weak,
    dyn_object,
};

use crate::hprof::Dump;
use crate::support::{Node, builder, collectors, node, under_both};

const NODE: &str = "api::support::Node";

#[derive(Trace, Pack, Clone, Copy)]
enum Value<'m> {
    Float(f64),
    Node(Gc<'m, Node<'m>>),
}

#[derive(Trace)]
struct Point {
    x: f32,
    y: i16,
}

#[derive(Trace)]
struct Numbers {
    r#type: u8,
    count: Cell<i64>,
    is_set: bool,
    corner: Point,
    pair: (char, f64),
    label: String,
}

#[derive(Trace)]
struct Holder<'m> {
    narrow: NarrowField<'m, Node<'m>>,
    optional: Option<Gc<'m, Node<'m>>>,
    choice: Value<'m>,
    packed: PackedField<'m, Value<'m>>,
    few: [Field<'m, Node<'m>>; 3],
    many: [Gc<'m, Node<'m>>; 100],
    locked: Lock<Vec<Gc<'m, Node<'m>>>>,
}

trait Shape {}
dyn_object!(Shape);
impl Shape for Point {}
impl Shape for u64 {}

fn dump(m: &mut Mutator) -> Dump {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("heap.hprof");
    m.dump_heap(&path).unwrap();
    Dump::read(&path)
}

/// The values of the nodes with these identifiers.
fn values(dump: &Dump, nodes: &[u64]) -> Vec<Option<u64>> {
    nodes.iter().map(|id| dump.objects.get(id).map(|node| node.fields["value"])).collect()
}

#[test]
fn a_histogram_counts_live_objects_by_type_with_the_largest_first() {
    under_both("", |m, _| {
        let list = (0..100).fold(None, |next, value| Some(node(m, value, next)));
        let shapes: [Gc<dyn Shape>; 2] = [m.alloc_dyn(Point { x: 0.0, y: 0 }), m.alloc_dyn(1_u64)];
        let _kept = m.root((list, m.alloc_slice(1000, |_| 0_u32), shapes));
        node(m, 0, None);

        let histogram = m.histogram().unwrap();
        let rows: Vec<_> = histogram.types.iter().map(|row| (row.name.as_str(), row.instances, row.bytes)).collect();
        let with_vtable = 16 + size_of::<&dyn Shape>();
        let expected = [
            ("[u32]", 1, 4016),
            (std::any::type_name::<Node>(), 100, 2400),
            ("api::inspection::Point as dyn api::inspection::Shape", 1, with_vtable),
            ("u64 as dyn api::inspection::Shape", 1, with_vtable),
        ];
        assert_eq!(rows, expected);
        assert!(
            histogram.to_string().ends_with(&format!("\nTotal           103           {}", 6416 + 2 * with_vtable)),
            "{histogram}"
        );
    });
}

#[test]
fn a_dump_shows_numbers_under_their_fields_names() {
    under_both("", |m, _| {
        let (count, corner, label) = (Cell::new(-2), Point { x: 1.5, y: -1 }, String::new());
        let _kept = m.root(m.alloc(Numbers { r#type: 200, count, is_set: true, corner, pair: ('é', 0.25), label }));
        let expected = [
            ("type", 200),
            ("count", -2_i64 as u64),
            ("is_set", 1),
            ("corner.x", 1.5_f32.to_bits().into()),
            ("corner.y", 0xffff),
            ("pair.0", 0xe9),
            ("pair.1", 0.25_f64.to_bits()),
        ];
        let expected = expected.map(|(name, bits)| (name.to_owned(), bits));
        assert_eq!(dump(m).only("api::inspection::Numbers").fields, expected.into());
    });
}

#[test]
fn a_dump_keeps_the_references_of_every_kind_of_field() {
    under_both("", |m, _| {
        let leaf = |value| node(m, value, None);
        let _kept = m.root(m.alloc(Holder {
            narrow: NarrowField::new(m, leaf(1)),
            optional: Some(leaf(2)),
            choice: Value::Node(leaf(3)),
            packed: PackedField::new(Packed::new(Value::Node(leaf(4)))),
            few: [Field::null(), Field::null(), Field::new(m, leaf(5))],
            many: std::array::from_fn(|index| leaf(index as u64)),
            locked: Lock::new((0..50).map(leaf).collect()),
        }));
        let dump = dump(m);
        let holder = dump.only("api::inspection::Holder");
        let singles = ["narrow", "optional", "choice", "packed", "few[2]", "few[0]"].map(|name| holder.fields[name]);
        assert_eq!(values(&dump, &singles), [Some(1), Some(2), Some(3), Some(4), Some(5), None]);
        for (name, count) in [("many", 100), ("locked", 50)] {
            assert_eq!(values(&dump, &dump.follow(holder, name).elements), Vec::from_iter((0..count).map(Some)));
        }
    });
}

#[test]
fn a_dump_keeps_the_contents_of_slices_strings_tails_and_enums() {
    under_both("", |m, _| {
        let leaf = |value| node(m, value, None);
        let mixed = m.alloc_slice(2, |index| if index == 0 { Value::Float(0.5) } else { Value::Node(leaf(1)) });
        let tailed = m.alloc_tailed((7_u32, leaf(2)), 2, |index| leaf(3 + index as u64));
        let (shorts, points) = (m.alloc_slice(3, |index| index as i16), m.alloc_slice(2, |_| Point { x: 1.0, y: 1 }));
        let _kept = m.root((mixed, tailed, shorts, points, m.alloc_str("hi"), m.alloc(Value::Node(leaf(5)))));

        let dump = dump(m);
        assert_eq!(values(&dump, &dump.only("[Lapi::inspection::Value").elements), [None, Some(1)]);
        let tailed = dump.only("tenure::api::gc::Tailed");
        assert_eq!((tailed.fields["head.0"], dump.follow(tailed, "head.1").fields["value"]), (7, 2));
        assert_eq!(values(&dump, &dump.follow(tailed, "elements").elements), [Some(3), Some(4)]);
        assert_eq!(dump.only("[S").elements, [0, 1, 2]);
        assert_eq!(dump.only("slice<api::inspection::Point>").fields["length"], 2);
        assert_eq!(dump.follow(dump.only("str"), "elements").elements, b"hi".map(u64::from));
        assert_eq!(dump.follow(dump.only("api::inspection::Value"), "0").fields["value"], 5);
    });
}

#[test]
fn a_dump_names_variants_and_roots_and_puts_owned_references_under_their_own_fields() {
    under_both("-XX:ProfileInterval=1", |m, _| {
        let leaf = |value| node(m, value, None);
        let whole = (m.alloc(Value::Float(0.5)), m.alloc(Value::Node(leaf(1))));
        let _several = m.root(whole).named(m, "several");
        let _one = m.root(m.alloc((vec![leaf(2)], Value::Node(leaf(3)), vec![leaf(4)]))).named(m, "one");

        let dump = dump(m);
        let variants = dump.objects[&dump.statics["several"]].elements.iter().map(|id| &dump.objects[id]);
        let [float, reference] = Vec::from_iter(variants)[..] else { panic!("two were rooted") };
        assert!(float.class.ends_with("::Float") && reference.class.ends_with("::Node"));
        assert_eq!((float.fields["0"], dump.follow(reference, "0").fields["value"]), (0.5_f64.to_bits(), 1));
        let tuple = &dump.objects[&dump.statics["one"]];
        assert_eq!(dump.follow(tuple, "1.variant").class, "Value::Node");
        assert_eq!(values(&dump, &["0", "1", "2"].map(|name| tuple.fields[name])), [Some(2), Some(3), Some(4)]);
    });
}

#[test]
fn weak_objects_have_referents_and_a_dead_keys_value_is_left_out() {
    under_both("", |m, _| {
        let (key, leaf) = (node(m, 1, None), |value| node(m, value, None));
        let (live, dead) = (Ephemeron::new(m, key, leaf(2)), Ephemeron::new(m, leaf(3), leaf(4)));
        let _kept = m.root((key, Weak::new(m, key), Soft::new(m, leaf(5)), live, dead));

        let dump = dump(m);
        let referent = |class| dump.follow(dump.only(class), "referent").fields["value"];
        assert_eq!([referent("tenure::api::weak::Weak"), referent("tenure::api::weak::Soft")], [1, 5]);
        let ephemerons = dump.instances("tenure::api::weak::Ephemeron");
        let mut pairs: Vec<_> =
            ephemerons.iter().map(|pair| values(&dump, &[pair.fields["referent"], pair.fields["value"]])).collect();
        pairs.sort();
        assert_eq!(pairs, [[None, None], [Some(1), Some(2)]]);
    });
}

#[test]
fn an_interner_does_not_appear_to_hold_its_objects() {
    under_both("", |m, _| {
        let interner = m.alloc(tenure::collections::Interner::<u64>::new());
        let _kept = m.root((interner, interner.intern(m, &7, || m.try_alloc(7)).unwrap()));
        let dump = dump(m);
        let entries = dump.follow(dump.only("tenure::api::collections::interner::Interner"), "table.arrays.root");
        let entries = dump.follow(entries, "elements");
        assert_eq!((&entries.elements[..], dump.only("u64").fields["value"]), (&[0; 4][..], 7));
    });
}

#[test]
fn a_pinned_object_is_a_root_whose_bytes_are_not_read() {
    under_both("", |m, _| {
        let _pins = (m.try_alloc_pinned(3, 9_u8).unwrap(), m.pin(m.alloc(9_u64)));
        let dump = dump(m);
        assert_eq!((&dump.only("[B").elements[..], dump.only("u64").fields["value"]), (&[0, 0, 0][..], 0));
    });
}

#[test]
fn a_dump_of_many_segments_and_a_large_array_is_whole_while_another_thread_allocates() {
    under_both("", |m, _| {
        m.reserve(2 << 20).unwrap();
        let _kept = m.root(m.alloc_slice(50_000, |index| node(m, index as u64, None)));
        let (heap, (finish, finished)) = (m.heap().clone(), mpsc::channel::<()>());
        let other = thread::spawn(move || {
            let m = &mut heap.attach().unwrap();
            while finished.try_recv() == Err(mpsc::TryRecvError::Empty) {
                node(m, 0, None);
                m.safepoint().unwrap();
            }
        });
        let dump = dump(m);
        drop(finish);
        m.blocking(|| other.join()).unwrap();
        assert_eq!(dump.instances(NODE).len(), 50_000);
        assert!(values(&dump, &dump.only("[L").elements).into_iter().eq((0..50_000).map(Some)));
    });
}

#[test]
fn a_dump_never_overwrites_a_file() {
    under_both("", |m, _| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "precious").unwrap();
        let error = m.dump_heap(&file).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
        assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
    });
}

#[test]
fn a_thread_that_does_not_stop_is_named_and_no_file_is_left() {
    under_both("-XX:SafepointTimeoutDelay=5", |m, _| {
        let (heap, step, directory) = (m.heap().clone(), Barrier::new(2), tempfile::tempdir().unwrap());
        let (histogram, dump) = thread::scope(|scope| {
            let hog = || {
                let _active = heap.attach().unwrap();
                step.wait();
                step.wait();
            };
            thread::Builder::new().name("hog".into()).spawn_scoped(scope, hog).unwrap();
            step.wait();
            let results = (m.histogram(), m.dump_heap(directory.path().join("heap.hprof")));
            step.wait();
            results
        });
        assert_eq!(histogram.unwrap_err().threads, ["hog"]);
        assert_eq!(dump.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    });
}

/// Fills a heap, and fails three times. Returns the nodes that filled it, and whether each dump succeeded.
fn exhaust(collector: Collector, dump_path: &Path, log: &Path) -> (usize, Vec<bool>) {
    let (sender, dumps) = mpsc::channel();
    let flags =
        [format!("-XX:HeapDumpPath={}", dump_path.display()), format!("-Xlog:gc=warning:\"{}\"", log.display())];
    let heap =
        builder(collector, "-Xmx4m -Xlog:disable -XX:+HeapDumpOnOutOfMemoryError").verify(false).flags(flags).unwrap();
    let heap = heap.listener(move |event| {
        if let Event::HeapDumped { error, .. } = event {
            sender.send(error.is_none()).unwrap();
        }
    });
    let m = &mut heap.build().unwrap().attach().unwrap();
    let (mut list, mut length) = (m.root(None::<Gc<Node>>), 0);
    while m.safepoint().is_ok() {
        list.set(m, Some(node(m, 0, list.get(m))));
        length += 1;
    }
    assert!(m.reserve(1 << 20).is_err());
    assert!(m.retry(|m| m.try_alloc_slice(1 << 20, |_| 0_u8).map(drop)).is_err());
    drop(list);
    m.reserve(1 << 20).expect("the heap is still usable");
    (length, dumps.try_iter().collect())
}

#[test]
fn running_out_of_memory_dumps_once_to_a_file_or_into_a_directory() {
    let default_name = format!("tenure_pid{}.hprof", if cfg!(target_os = "wasi") { 1 } else { std::process::id() });
    for (collector, (given, written)) in collectors().zip([("", &*default_name), ("full.hprof", "full.hprof")]) {
        let directory = tempfile::tempdir().unwrap();
        let [given, written, log] = [given, written, "gc.log"].map(|name| directory.path().join(name));
        let (nodes, dumps) = exhaust(collector, &given, &log);
        assert_eq!((Dump::read(&written).instances(NODE).len(), dumps), (nodes, vec![true]));
        assert!(fs::read_to_string(log).unwrap().contains(&format!("dumped the heap to {}", written.display())));
    }
}

#[test]
fn a_dump_that_fails_on_running_out_of_memory_is_a_warning() {
    for collector in collectors() {
        let directory = tempfile::tempdir().unwrap();
        let [missing, log] = ["missing/heap.hprof", "gc.log"].map(|name| directory.path().join(name));
        assert_eq!(exhaust(collector, &missing, &log).1, [false]);
        assert!(fs::read_to_string(log).unwrap().contains("[warning][gc] Out of memory; cannot dump the heap to"));
    }
}
