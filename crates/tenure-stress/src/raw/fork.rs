//! Going on in a forked child.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;

/// A child that takes this many seconds has hung.
const PATIENCE: u32 = 100;

pub enum Side {
    Parent(Child),
    Child,
}

pub struct Child(libc::pid_t);

/// # Safety
/// The child ends with [`finish`], and takes no lock of the program's that another thread may have held.
pub unsafe fn fork() -> Side {
    // SAFETY: by the caller.
    match unsafe { libc::fork() } {
        -1 => panic!("cannot fork: {}", io::Error::last_os_error()),
        0 => Side::Child,
        id => Side::Parent(Child(id)),
    }
}

/// Runs the child's work, and ends it without unwinding into the parent's.
pub fn finish(work: impl FnOnce()) -> ! {
    // SAFETY: these calls have no requirements.
    unsafe {
        libc::alarm(PATIENCE);
        libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into())
    }
}

impl Child {
    pub fn assert_succeeds(self) {
        let mut status = 0;
        // SAFETY: the pointer is to an integer.
        while unsafe { libc::waitpid(self.0, &mut status, 0) } < 0 {
            assert_eq!(io::Error::last_os_error().kind(), io::ErrorKind::Interrupted);
        }
        let status = ExitStatus::from_raw(status);
        assert!(status.signal() != Some(libc::SIGALRM), "a forked child has hung");
        assert!(status.success(), "a forked child failed ({status})");
    }
}
