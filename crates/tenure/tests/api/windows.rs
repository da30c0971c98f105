//! What only Windows does: the destructors of thread-locals run under the loader's lock, and on MinGW targets the standard
//! library resets every thread-local as they do.

use std::cell::Cell;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::sync::mpsc::channel;
use std::thread;

use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::ProcessStatus::{GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use crate::support::*;

pub fn resident() -> usize {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the call writes only to `counters`, whose size it is told.
    assert_ne!(unsafe { GetProcessMemoryInfo(GetCurrentProcess(), &mut counters, size_of_val(&counters) as u32) }, 0);
    counters.WorkingSetSize
}

pub fn thread_count() -> usize {
    let mut process = PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    // SAFETY: the snapshot is this function's, and the calls write only to `process`.
    unsafe {
        let snapshot = OwnedHandle::from_raw_handle(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
        while process.th32ProcessID != std::process::id() {
            assert_ne!(Process32NextW(snapshot.as_raw_handle(), &mut process), 0);
        }
    }
    process.cntThreads as usize
}

struct AtExit(Option<Box<dyn FnOnce()>>);

impl Drop for AtExit {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Runs `start` on a thread, and what it returns in the destructor of a thread-local that is older than the library's.
fn as_a_thread_exits<F: FnOnce() + 'static>(start: impl FnOnce() -> F + Send + 'static) {
    thread_local!(static LAST: Cell<Option<AtExit>> = const { Cell::new(None) });
    let run = || {
        LAST.set(None);
        LAST.set(Some(AtExit(Some(Box::new(start())))));
    };
    thread::spawn(run).join().unwrap();
}

#[test]
fn an_exiting_thread_is_still_active_in_only_one_heap() {
    alone(|collector| {
        let (sender, receiver) = channel();
        as_a_thread_exits(move || {
            let [first, second] = [(); 2].map(|()| builder(collector, "").build().unwrap());
            let m = first.attach().unwrap();
            move || sender.send((second.attach().is_ok(), *m.alloc(7))).unwrap()
        });
        assert_eq!(receiver.try_recv(), Ok((false, 7)));
    });
}

#[test]
fn an_exiting_thread_collects_and_drops_a_heap_that_has_threads() {
    alone(|collector| {
        let drops = Drops::default();
        let token = drops.token();
        as_a_thread_exits(move || {
            let mut m = builder(collector, "-Xmx64m -XX:UncommitDelay=1000").build().unwrap().attach().unwrap();
            let (threads, tangle, token) = (thread_count(), Tangle::new(&m, 100_000), m.root(m.alloc(token)));
            shake(&mut m);
            assert!(thread_count() > threads);
            move || {
                shake(&mut m);
                tangle.check(&m);
                drop((tangle, token));
            }
        });
        assert_eq!(drops.count(), 1);
    });
}
