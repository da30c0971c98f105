//! A cache server: a chained hash table and a doubly linked recency list over byte arrays of varied sizes. Keys are
//! skewed. A miss evicts the least recent entry, some hits replace the value, and every request makes a short-lived
//! response. A latency workload.

use tenure::{Gc, Mutator, NarrowField, OutOfMemory, Trace};

use super::bytes::{self, Bytes};
use super::polling::{repeat, repeat_while};
use super::{Checksum, Outcome, Scale, SplitMix64, Stalls, follow, null_array};

const ENTRIES: usize = 500_000;
const KEYS_PER_ENTRY: usize = 4;
const HITS_PER_UPDATE: usize = 4;
const BATCHES: usize = 32_000;
const REQUESTS_PER_BATCH: usize = 64;

#[derive(Trace)]
struct Entry<'m> {
    key: u64,
    value: NarrowField<'m, Bytes>,
    next_in_bucket: NarrowField<'m, Entry<'m>>,
    newer: NarrowField<'m, Entry<'m>>,
    older: NarrowField<'m, Entry<'m>>,
}

type EntryRef<'m> = Gc<'m, Entry<'m>>;

#[derive(Trace)]
struct Response<'m> {
    key: u64,
    body: NarrowField<'m, Bytes>,
}

/// Each response is kept until the next request, so that it escapes.
#[derive(Trace)]
struct Holder<'m> {
    last_response: NarrowField<'m, Response<'m>>,
}

/// The references that the loops keep in locals.
#[derive(Clone, Copy, Trace)]
struct Cache<'m> {
    holder: Gc<'m, Holder<'m>>,
    /// Closes the recency list into a circle: the newest entry is older than it, the oldest newer.
    sentinel: Gc<'m, Entry<'m>>,
    buckets: Gc<'m, [NarrowField<'m, Entry<'m>>]>,
}

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    let entries = scale.count(ENTRIES);
    let cache = m.retry(|m| Ok(m.root(Cache::new(m, entries)?)))?;
    m.safepoint()?;
    repeat(m, &cache, entries, |m, cache, index| {
        cache.insert(m, (entries - 1 - index) as u64, &mut random);
    })?;

    let mut stalls = Stalls::start();
    for _ in 0..scale.count(BATCHES) {
        repeat(m, &cache, REQUESTS_PER_BATCH, |m, cache, _| {
            let key = skewed_key(entries * KEYS_PER_ENTRY, &mut random);
            let response = cache.serve(m, key, &mut random);
            cache.holder.last_response.set(m, response);
            checksum.fold(response.key);
            checksum.fold(bytes::digest(&follow(m, &response.body)));
        })?;
        stalls.end_batch();
    }

    let sentinel = cache.get(m).sentinel;
    let mut walk = m.root((sentinel, follow(m, &sentinel.older)));
    repeat_while(m, &mut walk, |m, (sentinel, entry)| {
        checksum.fold(entry.key);
        checksum.fold(bytes::digest(&follow(m, &entry.value)));
        *entry = follow(m, &entry.older);
        !Gc::ptr_eq(*entry, *sentinel)
    })?;
    Ok(Outcome::new(checksum, Some(stalls)))
}

/// Each draw is bounded by the one before, which favours low keys.
#[inline(always)]
fn skewed_key(keys: usize, random: &mut SplitMix64) -> u64 {
    let bound = 1 + random.below(keys);
    let bound = 1 + random.below(bound);
    random.below(bound) as u64
}

/// From 64 to 4095 bytes, each of the six doublings equally likely: about 1000 on average.
#[inline(always)]
fn new_value<'m>(m: &'m Mutator, random: &mut SplitMix64) -> Gc<'m, Bytes> {
    let least = 64 << random.below(6);
    let length = least + random.below(least);
    bytes::stamped(m, length, random.next())
}

impl<'m> Entry<'m> {
    #[inline(always)]
    fn new(m: &'m Mutator, key: u64, value: Option<Gc<'m, Bytes>>) -> Self {
        let null = NarrowField::null;
        Self { key, value: NarrowField::new(m, value), next_in_bucket: null(), newer: null(), older: null() }
    }

    #[inline(always)]
    fn unlink(&self, m: &'m Mutator) {
        let (newer, older) = (follow(m, &self.newer), follow(m, &self.older));
        newer.older.set(m, older);
        older.newer.set(m, newer);
    }
}

impl<'m> Cache<'m> {
    fn new(m: &'m Mutator, buckets: usize) -> Result<Self, OutOfMemory> {
        let holder = m.try_alloc(Holder { last_response: NarrowField::null() })?;
        let sentinel = m.try_alloc(Entry::new(m, u64::MAX, None))?;
        sentinel.newer.set(m, sentinel);
        sentinel.older.set(m, sentinel);
        Ok(Self { holder, sentinel, buckets: null_array(m, buckets)? })
    }

    #[inline(always)]
    fn serve(self, m: &'m Mutator, key: u64, random: &mut SplitMix64) -> Gc<'m, Response<'m>> {
        let entry = if let Some(entry) = self.find(m, key) {
            entry.unlink(m);
            self.link_as_newest(m, entry);
            if random.below(HITS_PER_UPDATE) == 0 {
                entry.value.set(m, new_value(m, random));
            }
            entry
        } else {
            self.evict(m, follow(m, &self.sentinel.newer));
            self.insert(m, key, random)
        };
        let value = follow(m, &entry.value);
        let body = bytes::stamped(m, value.len() / 2, bytes::digest(&value));
        m.alloc(Response { key, body: NarrowField::new(m, body) })
    }

    #[inline(always)]
    fn bucket(self, key: u64) -> &'m NarrowField<'m, Entry<'m>> {
        let buckets = Gc::as_ref(self.buckets);
        &buckets[SplitMix64::reduce(SplitMix64::mix(key), buckets.len())]
    }

    #[inline(always)]
    fn find(self, m: &'m Mutator, key: u64) -> Option<EntryRef<'m>> {
        let mut entry = self.bucket(key).get(m)?;
        while entry.key != key {
            entry = entry.next_in_bucket.get(m)?;
        }
        Some(entry)
    }

    #[inline(always)]
    fn insert(self, m: &'m Mutator, key: u64, random: &mut SplitMix64) -> EntryRef<'m> {
        let value = new_value(m, random);
        let entry = m.alloc(Entry::new(m, key, Some(value)));
        let bucket = self.bucket(key);
        entry.next_in_bucket.set(m, bucket.get(m));
        bucket.set(m, entry);
        self.link_as_newest(m, entry);
        entry
    }

    #[inline(always)]
    fn evict(self, m: &'m Mutator, entry: EntryRef<'m>) {
        entry.unlink(m);
        let mut link = self.bucket(entry.key);
        loop {
            let next = follow(m, link);
            if Gc::ptr_eq(next, entry) {
                return link.set(m, entry.next_in_bucket.get(m));
            }
            link = &Gc::as_ref(next).next_in_bucket;
        }
    }

    #[inline(always)]
    fn link_as_newest(self, m: &'m Mutator, entry: EntryRef<'m>) {
        let newest = follow(m, &self.sentinel.older);
        entry.newer.set(m, self.sentinel);
        entry.older.set(m, newest);
        newest.newer.set(m, entry);
        self.sentinel.older.set(m, entry);
    }
}
