/* What the programs share that test conservative roots. A weak root tells whether an object lives and where it is, and a
 * test knows its address only in a disguise, so that the one word that the test plants is all that can keep it. */

#include "pauses.h"

enum { WATCHES = 8 };
static void *watched[WATCHES];
static tenure_roots *watches;

static void report_watched(tenure_scanner *scanner, void *data) { OK(tenure_visit(scanner, data, TENURE_WIDE | TENURE_WEAKLY, WATCHES)); }

static inline tenure_mutator *open_watched(tenure_options options) {
    memset(watched, 0, sizeof watched);
    tenure_mutator *m = open_heap(options);
    CHECK(watches = tenure_roots_new(m, report_watched, watched));
    return m;
}

static inline void close_watched(tenure_mutator *m) {
    tenure_roots_free(watches);
    close_heap(m);
}

typedef uintptr_t Hidden;

/* The compiler cannot see through this, so it makes the address here and no sooner. */
static inline __attribute__((always_inline)) uintptr_t reveal(Hidden hidden) {
    __asm__ volatile("" : "+r"(hidden));
    return ~hidden;
}

/* Clears what earlier calls have left below this frame. */
static NOINLINE __attribute__((no_sanitize_address)) void wipe_stack(void) {
    volatile uintptr_t words[4096];
    for (size_t i = 0; i < COUNT(words); i++) words[i] = 0;
}

/* A cell with a child, or a table of that many slots whose first is the child. Garbage lies on both sides. */
static NOINLINE Hidden make_watched(tenure_mutator *m, size_t watch, size_t length) {
    Cell *child = cell(m, 77);
    cell(m, 0);
    void *object = length ? array(m, table_type, length) : cell(m, 0);
    tenure_store(m, length ? (void *)&((Table *)object)->at[0] : &((Cell *)object)->next, child);
    cell(m, 0);
    watched[watch] = object;
    return ~(uintptr_t)object;
}

static inline Hidden hide(tenure_mutator *m, size_t watch, size_t length) {
    Hidden hidden = make_watched(m, watch, length);
    wipe_stack();
    return hidden;
}

static NOINLINE bool has_stayed(size_t watch, Hidden hidden) {
    void *object = watched[watch];
    if ((uintptr_t)object != reveal(hidden)) return false;
    Cell *child = tenure_type_of(object) == cell_type ? ((Cell *)object)->next : ((Table *)object)->at[0];
    return tenure_type_of(child) == cell_type && child->value == 77;
}
