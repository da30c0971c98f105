//! What the protocol costs, by counting. Its correctness is for the loom models.

use std::sync::atomic::AtomicUsize;

use super::*;

struct Counted {
    id: MemberId,
    touches: AtomicUsize,
}

impl Poll for Counted {
    fn swap_poll(&self, _: bool, _: Ordering) {
        self.touches.fetch_add(1, Relaxed);
    }
}

fn register(safepoints: &Safepoints<Counted>) -> Arc<Counted> {
    safepoints.register(|id| Counted { id, touches: AtomicUsize::new(0) })
}

/// Stops the others, and says how many members the pause was given.
fn pause(safepoints: &Safepoints<Counted>, stopper: &Counted, dismisses: bool) -> usize {
    let Stop::Stopped(pause) = safepoints.stop(stopper.id, Duration::ZERO) else { panic!("nobody else is active") };
    if dismisses {
        pause.dismiss_members();
    }
    pause.members.len()
}

#[test]
fn a_pause_and_the_request_for_it_visit_only_the_members_that_ran_since_the_last() {
    let safepoints = Safepoints::default();
    let (stopper, parked) = (register(&safepoints), [(); 50_000].map(|()| register(&safepoints)));
    let visit = |member: &Arc<Counted>| {
        safepoints.enter(member.id);
        safepoints.leave(member.id);
    };
    parked.iter().for_each(visit);
    safepoints.enter(stopper.id);
    assert_eq!([false, true, true].map(|dismisses| pause(&safepoints, &stopper, dismisses)), [50_001, 50_001, 1]);

    parked[..3].iter().chain(&parked[..3]).for_each(visit);
    safepoints.raise_polls();
    safepoints.for_each_running(|member| member.set_poll(true));
    assert_eq!([(); 2].map(|()| pause(&safepoints, &stopper, true)), [4, 1]);
    assert_eq!(parked.iter().map(|member| member.touches.load(Relaxed)).sum::<usize>(), 3);
}

#[test]
fn between_pauses_a_member_comes_polls_and_goes_without_the_lock() {
    let safepoints = Arc::new(Safepoints::default());
    let id = register(&safepoints).id;
    safepoints.enter(id);
    safepoints.leave(id);
    let (_table, (done, finished)) = (lock_unshielded(&safepoints.table), std::sync::mpsc::channel());
    let safepoints = Arc::clone(&safepoints);
    std::thread::spawn(move || {
        safepoints.enter(id);
        safepoints.poll(id);
        safepoints.leave(id);
        done.send(()).unwrap();
    });
    finished.recv_timeout(Duration::from_secs(60)).expect("it is waiting for the lock");
}
