//! A long list in short pieces: it grows without being copied, and each piece is a work item for a pause.

/// The most entries in a piece. More share out worse; fewer make more allocations and locks.
const CHUNK: usize = 2048;

pub(crate) struct Chunks<T> {
    closed: Vec<Vec<T>>,
    open: Vec<T>,
}

impl<T> Default for Chunks<T> {
    fn default() -> Self {
        Self { closed: Vec::new(), open: Vec::new() }
    }
}

impl<T: Copy> Chunks<T> {
    #[inline]
    pub fn push(&mut self, entry: T) {
        if self.open.len() == CHUNK {
            self.close();
        }
        self.open.push(entry);
    }

    #[cold]
    fn close(&mut self) {
        self.closed.push(std::mem::replace(&mut self.open, Vec::with_capacity(CHUNK)));
    }

    pub fn extend(&mut self, mut entries: &[T]) {
        while let Some((fitting, rest)) = entries.split_at_checked(CHUNK - self.open.len()) {
            self.open.extend_from_slice(fitting);
            self.close();
            entries = rest;
        }
        self.open.extend_from_slice(entries);
    }

    /// Adds a piece from another list. A short one is copied, so that pieces stay at least half full.
    pub fn add(&mut self, chunk: Vec<T>) {
        if chunk.len() > CHUNK / 2 { self.closed.push(chunk) } else { self.extend(&chunk) }
    }

    /// Empties `other` into this list.
    pub fn append(&mut self, other: &mut Self) {
        self.closed.append(&mut other.closed);
        self.extend(&other.open);
        other.open.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.closed.is_empty()
    }

    pub fn len(&self) -> usize {
        self.closed.iter().map(Vec::len).sum::<usize>() + self.open.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.closed.iter().flatten().chain(&self.open).copied()
    }

    pub fn into_chunks(mut self) -> Vec<Vec<T>> {
        if !self.open.is_empty() {
            self.closed.push(self.open);
        }
        self.closed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_ends_in_one_piece_of_bounded_length() {
        let (mut all, mut log) = (Chunks::default(), Chunks::default());
        (0..5000).for_each(|entry| log.push(entry));
        all.add((5000..5010).collect());
        all.append(&mut log);
        all.extend(&Vec::from_iter(5010..12_000));
        assert!(log.is_empty() && all.len() == 12_000);
        let chunks = all.into_chunks();
        assert!(chunks.len() == 6 && chunks.iter().all(|chunk| chunk.len() <= CHUNK));
        let mut entries = chunks.concat();
        entries.sort_unstable();
        assert!(entries.into_iter().eq(0..12_000));
    }
}
