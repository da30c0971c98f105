//! The right to open or rotate a log. A directory cannot be locked, so this is having created an object with a name.

use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::path::Path;

use windows_sys::Win32::Foundation::{ERROR_ALREADY_EXISTS, GetLastError};
use windows_sys::Win32::System::Threading::CreateEventW;

/// The name is free again when this is dropped, or its process dies.
pub struct Turn {
    _event: Option<OwnedHandle>,
}

impl Turn {
    /// `None` if it is another's turn. Processes in different login sessions do not see each other's.
    pub fn take(log: &Path) -> Option<Turn> {
        let directory = log.parent().and_then(|directory| directory.canonicalize().ok()).unwrap_or_default();
        // FNV-1a, on which every build agrees. A name is shorter than a path may be.
        let hash = (directory.as_os_str().as_encoded_bytes().iter())
            .fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        let name: Vec<u16> = format!("tenure-log-{hash:x}\0").encode_utf16().collect();
        // SAFETY: the name ends in a NUL, and a handle that is not null is the caller's.
        unsafe {
            let event = CreateEventW(std::ptr::null(), 0, 0, name.as_ptr());
            let is_taken = !event.is_null() && GetLastError() == ERROR_ALREADY_EXISTS;
            let turn = Turn { _event: (!event.is_null()).then(|| OwnedHandle::from_raw_handle(event)) };
            (!is_taken).then_some(turn)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_has_one_turn_at_a_time_however_it_is_spelled() {
        let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::fs::create_dir(first.path().join("inner")).unwrap();
        let (turn, roundabout) = (Turn::take(&first.path().join("a.log")), first.path().join("inner/../b.log"));
        assert!(turn.is_some() && Turn::take(&roundabout).is_none());
        assert!(Turn::take(&second.path().join("a.log")).is_some());
        drop(turn);
        assert!(Turn::take(&roundabout).is_some());
    }
}
