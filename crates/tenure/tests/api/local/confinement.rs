//! Local data reaches no other thread, and is dropped on none.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread::{self, ThreadId};

use tenure::local::{Cell, DynBox, GcMap, GcVec, RefCell, Untraced};
use tenure::{Ephemeron, Heap, Lock, Mutator, Root, Trace, dyn_object};

use super::*;

trait Anything {}
dyn_object!(Anything);
impl<T> Anything for T {}

type Way = Box<dyn Fn(&Mutator)>;

/// Every way in which a value can come to lie in a heap or in one of its roots.
fn ways_in<T: for<'m> Trace<'m> + 'static>(make: fn() -> T) -> Vec<Way> {
    #[derive(Trace)]
    enum Tree<T> {
        Leaf(T),
        Branch(Vec<Tree<T>>),
    }
    vec![
        Box::new(move |m| _ = m.alloc(make())),
        Box::new(move |m| _ = m.try_alloc((1, [Some(Box::new(make()))]))),
        Box::new(move |m| _ = m.alloc(Lock::new(HashMap::from([(1, Ok::<T, u8>(make()))])))),
        Box::new(move |m| _ = m.alloc(Tree::Branch(vec![Tree::Leaf(make())]))),
        Box::new(move |m| _ = m.alloc_slice(1, |_| make())),
        Box::new(move |m| _ = m.alloc_tailed(make(), 0, |_| 0u8)),
        Box::new(move |m| _ = m.alloc_tailed_str(make(), &[])),
        Box::new(move |m| _ = m.alloc_dyn::<dyn Anything, _>(make())),
        Box::new(move |m| _ = Ephemeron::new(m, m.alloc(1), make())),
        Box::new(move |m| _ = m.root(None::<T>)),
    ]
}

#[test]
fn each_heap_refuses_what_its_other_threads_could_reach() {
    let mut exclusive = ways_in(|| Cell::new(1));
    exclusive.extend(ways_in(|| RefCell::new(String::new())));
    exclusive.push(Box::new(|m| _ = GcVec::new().push(m, 1)));
    exclusive.push(Box::new(|m| _ = m.root(GcMap::<u8, u8>::new())));
    let mut bound = ways_in(|| Untraced(Rc::new(1)));
    bound.push(Box::new(|m| _ = GcVec::new().push(m, Untraced(PhantomData::<*const u8>))));
    bound.push(Box::new(|m| _ = m.root(DynBox::<dyn Anything>::new(1))));

    let new = || Heap::builder().max_heap(4 * MIB);
    for (heap, takes) in
        [(new().build(), [false, false]), (new().build_exclusive(), [true, false]), (new().build_local(), [true, true])]
    {
        let m = &heap.unwrap().attach().unwrap();
        for (ways, is_taken) in [&exclusive, &bound].into_iter().zip(takes) {
            for way in ways {
                if is_taken { way(m) } else { assert!(panic_message(|| way(m)).contains("`build_local`")) }
            }
        }
    }
}

#[test]
fn only_its_own_thread_enters_a_local_heap() {
    let heap = Heap::builder().build_local().unwrap();
    let mut parked = heap.parked();
    thread::scope(|scope| {
        scope.spawn(|| {
            let messages = [
                panic_message(|| heap.attach()),
                panic_message(|| heap.parked().unpark()),
                panic_message(|| parked.enter(|_| ())),
            ];
            assert!(messages.iter().all(|message| message.contains("other than the one that built it")));
        });
    });
    parked.enter(|m| m.blocking(|| heap.attach().unwrap().collect())).unwrap();
}

#[test]
fn an_exclusive_heap_changes_threads_but_takes_one_at_a_time() {
    for collector in collectors() {
        let heap = builder(collector, "").build_exclusive().unwrap();
        let mut parked = heap.parked();
        let list = parked.enter(|m| m.root(m.alloc(super::List::default()))).unwrap();
        for number in 0..4 {
            let visit = |m: &mut Mutator| {
                list.get(m).borrow_mut(m).push(m, Value::of(m, number)).unwrap();
                m.blocking(|| {
                    heap.attach().unwrap().collect_young();
                    let refusal = thread::scope(|scope| scope.spawn(|| panic_message(|| heap.attach())).join());
                    assert!(refusal.unwrap().contains("while another thread was in it"));
                });
            };
            thread::scope(|scope| drop(scope.spawn(|| parked.enter(visit).unwrap())));
        }
        parked.enter(|m| assert!(list.get(m).borrow().iter().map(|value| value.number()).eq(0..4))).unwrap();
    }
}

#[test]
fn a_mutator_that_was_displaced_into_a_shared_heap_takes_no_local_data() {
    let (local, shared) = (Heap::builder().build_local().unwrap(), Heap::builder().build().unwrap());
    let (m, mut other) = (&mut local.attach().unwrap(), None);
    panic_message(|| m.blocking(|| other = shared.attach().ok()));
    assert!(panic_message(|| m.root(Untraced(Rc::new(1)))).contains("`build_local`"));
}

/// Says on which thread it is dropped, and is not `Send`.
struct Telltale(mpsc::Sender<ThreadId>, PhantomData<Rc<()>>);

impl Drop for Telltale {
    fn drop(&mut self) {
        self.0.send(thread::current().id()).unwrap();
    }
}

/// Runs `test` on a local heap, with a maker of telltales, and returns how many were dropped: all on this thread.
fn drops_at_home(collector: Collector, flags: &str, test: impl FnOnce(Heap, &dyn Fn() -> Untraced<Telltale>)) -> usize {
    let (sender, threads) = mpsc::channel();
    test(builder(collector, flags).build_local().unwrap(), &|| Untraced(Telltale(sender.clone(), PhantomData)));
    threads.try_iter().map(|thread| assert_eq!(thread, thread::current().id())).count()
}

fn drop_elsewhere(value: impl Send) {
    thread::scope(|scope| drop(scope.spawn(|| drop(value))));
}

#[test]
fn local_values_are_dropped_on_their_thread_though_workers_move_them() {
    for collector in collectors() {
        let drops = drops_at_home(collector, "", |heap, telltale| {
            let m = &mut heap.attach().unwrap();
            let kept = m.root(m.alloc_slice(20_000, |_| m.alloc(telltale())));
            shake(m);
            drop_elsewhere((kept, m.root(telltale())));
            m.collect();
            m.alloc(telltale());
        });
        assert_eq!(drops, 20_002);
    }
}

#[test]
fn a_heap_that_goes_on_another_thread_leaks_its_local_values_and_drops_the_rest() {
    for collector in collectors() {
        let others = Drops::default();
        let drops = drops_at_home(collector, "", |heap, telltale| {
            let (mut m, held) = (heap.attach().unwrap(), heap.hold_drops());
            m.alloc((telltale(), 1));
            m.alloc(others.token());
            m.collect();
            m.alloc(telltale());
            m.alloc(others.token());
            let (pin, orphans) = (m.pin(m.alloc(1)), (m.root(telltale()), m.root(others.token())));
            drop((m, heap, orphans));
            thread::scope(|scope| drop(scope.spawn(|| held.run().unwrap())));
            assert_eq!(others.count(), 0);
            drop_elsewhere((held, pin));
        });
        assert_eq!((drops, others.count()), (0, 3));
    }
}

#[test]
fn a_root_that_outlives_its_heap_drops_a_local_value_only_on_its_thread() {
    let drops = drops_at_home(Collector::G1, "", |heap, telltale| {
        let [here, there]: [Root<_>; 2] = heap.parked().enter(|m| [(); 2].map(|()| m.root(telltale()))).unwrap();
        drop(heap);
        drop_elsewhere(there);
        drop(here);
    });
    assert_eq!(drops, 1);
}

#[test]
#[cfg_attr(target_arch = "wasm32", ignore = "it needs the timer's thread")]
fn the_thread_that_collects_an_idle_heap_drops_no_local_value_even_from_a_listener() {
    let (sender, threads) = mpsc::channel();
    let telltale = || Untraced(Telltale(sender.clone(), PhantomData));
    let (home, (pauses, paused)) = (thread::current().id(), mpsc::channel());
    let held = std::sync::Arc::new(std::sync::Mutex::new(None::<Root<Untraced<Telltale>>>));
    let shared = std::sync::Arc::clone(&held);
    let heap =
        builder(Collector::Parallel, &format!("{UNVERIFIED} -Xmx256m -XX:UncommitDelay=10")).listener(move |event| {
            if matches!(event, tenure::events::Event::PauseEnded(_)) && thread::current().id() != home {
                drop(shared.lock().unwrap().take());
                let _ = pauses.send(());
            }
        });
    let mut parked = heap.build_local().unwrap().parked();
    let fill = |m: &mut Mutator| {
        let _phase = list(m, 1_500_000);
        *held.lock().unwrap() = Some(m.root(telltale()));
        m.alloc(telltale());
    };
    parked.enter(fill).unwrap();
    paused.recv_timeout(std::time::Duration::from_secs(60)).expect("an idle heap is collected");
    assert_eq!(threads.try_iter().count(), 0);
    parked.enter(|m| m.collect()).unwrap();
    assert_eq!(threads.try_iter().collect::<Vec<_>>(), [home; 2]);
}
