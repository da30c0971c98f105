//! Values that count their own drops.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use tenure::Trace;

const BLOCK: usize = 4096;

/// Lives in an object. It owns no memory, so a second drop is counted rather than undefined.
#[derive(Trace)]
pub struct Token(&'static AtomicU8);

/// Tells how often its token has been dropped.
#[derive(Debug, Clone, Copy)]
pub struct Witness(&'static AtomicU8);

impl Token {
    pub fn witness(&self) -> Witness {
        Witness(self.0)
    }

    pub fn assert_undropped(&self) {
        assert_eq!(self.witness().drops(), 0, "a reachable object has been dropped");
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

impl Witness {
    pub fn drops(self) -> u8 {
        self.0.load(Relaxed)
    }
}

/// A value that only this thread may drop.
pub struct ThreadChecker(pub ThreadId);

impl Drop for ThreadChecker {
    fn drop(&mut self) {
        assert_eq!(thread::current().id(), self.0, "thread-bound data was dropped on another thread");
    }
}

/// A round's counters. They are never freed, so that a late drop has somewhere to count.
#[derive(Default)]
pub struct TokenIssuer(Mutex<Issued>);

#[derive(Default)]
struct Issued {
    blocks: Vec<&'static [AtomicU8]>,
    count: usize,
}

impl TokenIssuer {
    pub fn issue(&self) -> Token {
        let issued = &mut *self.0.lock().unwrap();
        let index = issued.count;
        if index.is_multiple_of(BLOCK) {
            issued.blocks.push(Box::leak(Box::new([const { AtomicU8::new(0) }; BLOCK])));
        }
        issued.count += 1;
        Token(&issued.blocks[index / BLOCK][index % BLOCK])
    }

    /// Checks that every token has been dropped once, and returns their number.
    pub fn assert_all_dropped(&self) -> usize {
        let issued = self.0.lock().unwrap();
        for (index, counter) in issued.blocks.iter().copied().flatten().take(issued.count).enumerate() {
            assert_eq!(counter.load(Relaxed), 1, "token {index} of {} was not dropped exactly once", issued.count);
        }
        issued.count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "token 1 of 2 was not dropped exactly once")]
    fn a_token_that_is_never_dropped_is_noticed() {
        let issuer = TokenIssuer::default();
        drop(issuer.issue());
        std::mem::forget(issuer.issue());
        issuer.assert_all_dropped();
    }
}
