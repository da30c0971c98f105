/* The deepest and the widest shape that a marker can meet: a long list and a long array, kept across full collections.
 * Garbage lies between their elements, and a share of both is replaced before each collection. */

#define _DEFAULT_SOURCE
#include "workload.h"

enum { LENGTH = 10000000, FULL_COLLECTIONS = 3, REPLACEMENT_STRIDE = 8 };

typedef struct Link {
    HEADER
    uint64_t value;
    Slot next;
} Link;

typedef struct Leaf {
    HEADER
    uint64_t value;
} Leaf;

static Type link_type, leaf_type;

INLINE Link *new_link(Mutator *m, uint64_t value, Link *next) {
    Link *link = allocate(m, link_type, sizeof(Link));
    link->value = value;
    link->next = to_slot(m, next);
    return link;
}

INLINE Leaf *new_leaf(Mutator *m, uint64_t value) {
    Leaf *leaf = allocate(m, leaf_type, sizeof(Leaf));
    leaf->value = value;
    return leaf;
}

INLINE uint64_t value_of(Mutator *m, Slot slot) { return ((const Leaf *)follow(m, slot))->value; }

static void shapes(Mutator *m, Run *run) {
    link_type = define_type("Link", sizeof(Link), offsetof(Link, next), 1);
    leaf_type = define_type("Leaf", sizeof(Leaf), 0, 0);
    size_t length = scaled(run, LENGTH);
    struct {
        Slots *leaves;
        Link *list, *cursor;
        Leaf *volatile garbage; /* Kept until the next, so that it escapes. */
    } roots = {allocate_large(m, slots_type, length), NULL, NULL, NULL};
    Frame frame;
    push(m, &frame, &roots, 4);

    for (size_t i = 0; i < length; i++) {
        safepoint(m);
        roots.list = new_link(m, next_random(run), roots.list);
        set(m, &roots.leaves->at[i], new_leaf(m, next_random(run)));
        roots.garbage = new_leaf(m, i);
    }
    for (size_t phase = 0; phase < FULL_COLLECTIONS; phase++) {
        roots.cursor = roots.list;
        for (size_t i = 0; roots.cursor->next; i++, roots.cursor = follow(m, roots.cursor->next)) {
            if (i % REPLACEMENT_STRIDE != phase) continue;
            safepoint(m);
            const Link *old = follow(m, roots.cursor->next);
            set(m, &roots.cursor->next, new_link(m, old->value + next_random(run), get(m, old->next)));
            set(m, &roots.leaves->at[i], new_leaf(m, value_of(m, roots.leaves->at[i]) + next_random(run)));
            roots.garbage = new_leaf(m, i);
        }
        collect(m);
        for (const Link *link = roots.list; link; link = get(m, link->next)) fold(run, link->value);
        for (size_t i = 0; i < length; i++) fold(run, value_of(m, roots.leaves->at[i]));
    }
    pop(m, &frame);
}

int main(int argc, const char *argv[]) { return measure("shapes", shapes, argc, argv); }
