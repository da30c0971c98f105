//! Lines that wait for a slow reader, so that no mutator does.
//!
//! A message is written on the spot for as long as that needs no waiting. What is left starts a backlog, with a thread
//! to write it, and later messages for that destination join the backlog until it is empty and the thread ends. A full
//! backlog loses its oldest messages. Under `-Xlog:async` nothing is written on the spot, so a slow disk delays no mutator.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use super::outlet::{Destination, Message, Wait};
use super::process::Process;
use crate::os::{self, Instant};
use crate::sync::lock_unshielded;

/// The bytes that may wait for one destination. It trades memory against lines lost to a slow reader.
pub(super) const CAPACITY: usize = 4 << 20;
/// How long the end of a heap or of the process waits for a reader that takes nothing. It trades a prompt end against
/// the last lines.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Backlogs {
    by_destination: Mutex<HashMap<Destination, Backlog>>,
    has_advanced: Condvar,
    exit_handler: Once,
}

struct Backlog {
    /// Each with the time at which it joined.
    messages: VecDeque<(Instant, Message)>,
    bytes: usize,
    /// A copy of the message that the thread is writing, which is the oldest.
    in_hand: (Instant, Message),
    last_write: Instant,
    /// Whether a wait has run out of patience since then, so that no later one need.
    is_abandoned: bool,
}

impl Default for Backlogs {
    fn default() -> Self {
        Self { by_destination: Mutex::default(), has_advanced: Condvar::new(), exit_handler: Once::new() }
    }
}

impl Backlogs {
    /// Writes the message now or later, and never waits for its reader.
    pub fn send(&'static self, mut message: Message, is_asynchronous: bool) {
        let destination = message.outlet.destination.clone();
        if !is_asynchronous && !self.lock().contains_key(&destination) {
            message.write(Wait::Never, || {});
        }
        if message.text.is_empty() {
            return;
        }
        let mut backlogs = self.lock();
        if let Some(backlog) = backlogs.get_mut(&destination) {
            return backlog.push(message);
        }
        self.exit_handler.call_once(|| os::at_exit(finish_all));
        let first = message.clone();
        match os::spawn(c"tenure-log", move || self.write_out(first)) {
            Ok(_) => drop(backlogs.insert(destination, Backlog::new(message))),
            Err(_) => message.outlet.lose(&message.text),
        }
    }

    /// The thread of a backlog.
    fn write_out(&self, mut message: Message) {
        let destination = message.outlet.destination.clone();
        loop {
            message.write(Wait::AsLongAsItTakes, || {
                self.lock().get_mut(&destination).into_iter().for_each(Backlog::note_write)
            });
            let mut backlogs = self.lock();
            self.has_advanced.notify_all();
            match backlogs.get_mut(&destination).and_then(Backlog::pop) {
                Some(next) => message = next,
                None => return drop(backlogs.remove(&destination)),
            }
        }
    }

    /// Waits for what the destination has been sent so far, unless its reader stops: then that is said to be lost.
    pub fn finish(&self, destination: &Destination) {
        let (mut backlogs, started) = (self.lock(), Instant::now());
        while let Some(backlog) = backlogs.get_mut(destination).filter(|backlog| backlog.in_hand.0 <= started) {
            let patience = PATIENCE.saturating_sub(started.max(backlog.last_write).elapsed());
            if patience.is_zero() || backlog.is_abandoned {
                return backlog.abandon();
            }
            backlogs = self.has_advanced.wait_timeout(backlogs, patience).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Destination, Backlog>> {
        lock_unshielded(&self.by_destination)
    }
}

impl Backlog {
    fn new(first: Message) -> Self {
        let now = Instant::now();
        Self { messages: VecDeque::new(), bytes: 0, in_hand: (now, first), last_write: now, is_abandoned: false }
    }

    fn push(&mut self, message: Message) {
        self.bytes += message.size();
        self.messages.push_back((Instant::now(), message));
        while self.bytes > CAPACITY
            && let Some((_, oldest)) = self.messages.pop_front()
        {
            self.bytes -= oldest.size();
            oldest.outlet.lose(&oldest.text);
        }
    }

    fn pop(&mut self) -> Option<Message> {
        let (joined, message) = self.messages.pop_front()?;
        self.bytes -= message.size();
        self.in_hand = (joined, message.clone());
        Some(message)
    }

    fn note_write(&mut self) {
        (self.last_write, self.is_abandoned) = (Instant::now(), false);
    }

    fn abandon(&mut self) {
        (self.is_abandoned, self.bytes) = (true, 0);
        let mut messages = std::mem::take(&mut self.messages);
        let mut all: Vec<_> = messages.iter_mut().chain([&mut self.in_hand]).map(|(_, message)| message).collect();
        all.iter_mut().for_each(|message| message.outlet.lose(&std::mem::take(&mut message.text)));
        all.iter().for_each(|message| message.outlet.confess());
    }
}

extern "C" fn finish_all() {
    let backlogs = &Process::current().backlogs;
    let destinations: Vec<Destination> = backlogs.lock().keys().cloned().collect();
    destinations.iter().for_each(|destination| backlogs.finish(destination));
}
