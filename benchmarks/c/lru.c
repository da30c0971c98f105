/* A cache server: a chained hash table and a list by recency, over byte arrays of varied sizes. A miss evicts the least
 * recent entry, some hits replace the value, and every request makes a short-lived response. */

#define _DEFAULT_SOURCE
#include "workload.h"

enum { ENTRIES = 500000, KEYS_PER_ENTRY = 4, HITS_PER_UPDATE = 4, BATCHES = 32000, REQUESTS_PER_BATCH = 64 };

typedef struct Entry {
    HEADER
    uint64_t key;
    Slot value, next_in_bucket, newer, older;
} Entry;

typedef struct Response {
    HEADER
    uint64_t key;
    Slot body;
} Response;

typedef struct Cache {
    Slots *buckets;
    Entry *sentinel; /* Closes the list into a circle: the newest entry is older than it, and the oldest newer. */
    Response *last;  /* Kept until the next request, so that it escapes. */
} Cache;

static Type entry_type, response_type;

/* From 64 to 4095 bytes, each of the six doublings equally likely. */
static Bytes *new_value(Mutator *m, Run *run) {
    size_t least = (size_t)64 << random_below(run, 6), length = least + random_below(run, least);
    return stamped(m, length, next_random(run));
}

INLINE Slot *bucket_of(const Cache *cache, uint64_t key) {
    return &cache->buckets->at[(mix(key) >> 32) * cache->buckets->array.length >> 32];
}

static void link_as_newest(Mutator *m, const Cache *cache, Entry *entry) {
    Entry *newest = follow(m, cache->sentinel->older);
    set(m, &entry->newer, cache->sentinel);
    set(m, &entry->older, newest);
    set(m, &newest->newer, entry);
    set(m, &cache->sentinel->older, entry);
}

static void unlink_entry(Mutator *m, const Entry *entry) {
    Entry *newer = follow(m, entry->newer), *older = follow(m, entry->older);
    set(m, &newer->older, older);
    set(m, &older->newer, newer);
}

static Entry *insert(Mutator *m, Run *run, const Cache *cache, uint64_t key) {
    Bytes *value = new_value(m, run);
    Entry *entry = allocate(m, entry_type, sizeof(Entry));
    Slot *bucket = bucket_of(cache, key);
    entry->key = key;
    entry->value = to_slot(m, value);
    entry->next_in_bucket = *bucket;
    set(m, bucket, entry);
    link_as_newest(m, cache, entry);
    return entry;
}

static void evict(Mutator *m, const Cache *cache, const Entry *entry) {
    unlink_entry(m, entry);
    Slot *link = bucket_of(cache, entry->key);
    for (Entry *before; (before = follow(m, *link)) != entry;) link = &before->next_in_bucket;
    set(m, link, get(m, entry->next_in_bucket));
}

static Response *serve(Mutator *m, Run *run, const Cache *cache, uint64_t key) {
    Entry *entry = get(m, *bucket_of(cache, key));
    while (entry && entry->key != key) entry = get(m, entry->next_in_bucket);
    if (!entry) {
        evict(m, cache, follow(m, cache->sentinel->newer));
        entry = insert(m, run, cache, key);
    } else {
        unlink_entry(m, entry);
        link_as_newest(m, cache, entry);
        if (random_below(run, HITS_PER_UPDATE) == 0) set(m, &entry->value, new_value(m, run));
    }
    const Bytes *value = follow(m, entry->value);
    Bytes *body = stamped(m, value->array.length / 2, digest_bytes(value));
    Response *response = allocate(m, response_type, sizeof(Response));
    response->key = key;
    response->body = to_slot(m, body);
    return response;
}

static void lru(Mutator *m, Run *run) {
    entry_type = define_type("Entry", sizeof(Entry), offsetof(Entry, value), 4);
    response_type = define_type("Response", sizeof(Response), offsetof(Response, body), 1);
    size_t entries = scaled(run, ENTRIES);
    Cache cache = {allocate_large(m, slots_type, entries), NULL, NULL};
    Frame frame;
    push(m, &frame, &cache, 3);
    safepoint(m);
    cache.sentinel = allocate(m, entry_type, sizeof(Entry));
    cache.sentinel->newer = cache.sentinel->older = to_slot(m, cache.sentinel);

    for (size_t key = entries; key-- > 0;) {
        safepoint(m);
        insert(m, run, &cache, key);
    }
    for (size_t requests = scaled(run, BATCHES) * REQUESTS_PER_BATCH; requests > 0; requests--) {
        safepoint(m);
        /* Each draw is bounded by the one before, which favours low keys. */
        uint64_t key = random_below(run, 1 + random_below(run, 1 + random_below(run, entries * KEYS_PER_ENTRY)));
        cache.last = serve(m, run, &cache, key);
        fold(run, cache.last->key);
        fold(run, digest_bytes(follow(m, cache.last->body)));
    }
    for (Entry *entry = follow(m, cache.sentinel->older); entry != cache.sentinel; entry = follow(m, entry->older)) {
        fold(run, entry->key);
        fold(run, digest_bytes(follow(m, entry->value)));
    }
    pop(m, &frame);
}

int main(int argc, const char *argv[]) { return measure("lru", lru, argc, argv); }
