/* The fast path of allocation. Each step makes four small objects, and keeps them for one lap of a small ring that is
 * itself renewed now and then. */

#define _DEFAULT_SOURCE
#include "workload.h"

enum {
    RING_SLOTS = 1024,
    RINGS = 1000,
    LAPS_PER_RING = 64,
    STEPS_PER_POLL = 128 /* A step allocates at most 176 bytes. */
};

typedef struct Small {
    HEADER
    uint64_t value;
} Small;

typedef struct Wide {
    HEADER
    uint64_t a, b, c, d;
} Wide;

typedef struct Group {
    HEADER
    uint64_t tag;
    Slot small, wide, words;
} Group;

static Type small_type, wide_type, group_type;

INLINE Group *new_group(Mutator *m, size_t slot, uint64_t bits) {
    Words *words = allocate_array(m, words_type, 1 + (slot & 7));
    words->at[slot & 7] = bits >> 3;
    Small *small = allocate(m, small_type, sizeof(Small));
    small->value = bits >> 1;
    Wide *wide = allocate(m, wide_type, sizeof(Wide));
    wide->a = bits;
    wide->b = bits + 1;
    wide->c = bits + 2;
    wide->d = bits + 3;
    Group *group = allocate(m, group_type, sizeof(Group));
    group->tag = bits >> 2;
    group->small = to_slot(m, small);
    group->wide = to_slot(m, wide);
    group->words = to_slot(m, words);
    return group;
}

INLINE uint64_t digest_group(Mutator *m, const Group *group) {
    const Small *small = follow(m, group->small);
    const Wide *wide = follow(m, group->wide);
    const Words *words = follow(m, group->words);
    return group->tag + small->value + wide->d + words->at[words->array.length - 1];
}

static void churn(Mutator *m, Run *run) {
    small_type = define_type("Small", sizeof(Small), 0, 0);
    wide_type = define_type("Wide", sizeof(Wide), 0, 0);
    group_type = define_type("Group", sizeof(Group), offsetof(Group, small), 3);
    size_t length = scaled(run, RING_SLOTS);
    Slots *ring = allocate_large(m, slots_type, length);
    Frame frame;
    push(m, &frame, &ring, 1);

    for (size_t slot = 0; slot < length; slot++) {
        safepoint(m);
        set(m, &ring->at[slot], new_group(m, slot, next_random(run)));
    }
    for (int rings = 0; rings < RINGS; rings++) {
        Slots *renewed = allocate_large(m, slots_type, length);
        memcpy(renewed->at, ring->at, length * sizeof(Slot));
        ring = renewed;
        for (int lap = 0; lap < LAPS_PER_RING; lap++) {
            uint64_t sum = 0;
            for (size_t slot = 0; slot < length; slot++) {
                if (slot % STEPS_PER_POLL == 0) safepoint(m);
                sum = combine(sum, digest_group(m, follow(m, ring->at[slot])));
                set(m, &ring->at[slot], new_group(m, slot, next_random(run)));
            }
            fold(run, sum);
        }
    }
    pop(m, &frame);
}

int main(int argc, const char *argv[]) { return measure("churn", churn, argc, argv); }
