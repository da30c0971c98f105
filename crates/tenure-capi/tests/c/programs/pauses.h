/* What the programs share that take objects through every kind of pause. They work on INSTANCES objects of each kind, if
 * that variable is set. */

#include "check.h"

#define NOINLINE __attribute__((noinline))
#define COUNT(array) (sizeof(array) / sizeof *(array))

static int flag_count;
static const char **flags;
static size_t instances = 1000;
static bool is_g1, is_checking;

static inline bool has_flag(const char *flag) {
    for (int i = 0; i < flag_count; i++) {
        if (!strcmp(flags[i], flag)) return true;
    }
    return false;
}

static inline void read_arguments(int argc, const char *argv[]) {
    flags = argv + 1;
    flag_count = argc - 1;
    is_g1 = !has_flag("-XX:+UseParallelGC");
    is_checking = has_flag("-XX:+CheckRootsAndBarriers");
    if (is_checking) instances = 40;
    if (getenv("INSTANCES")) CHECK((instances = strtoul(getenv("INSTANCES"), NULL, 10)) >= 40);
}

typedef struct Table {
    tenure_array array;
    void *at[];
} Table;

static const tenure_type *table_type, *block_type;

static inline const tenure_type *define_array(const char *name, size_t element_size, tenure_slot_kind kind) {
    return define((tenure_layout){.name = name, .shape = TENURE_ARRAY, .size = sizeof(tenure_array), .element_size = element_size,
                                  .element_slots = &(tenure_slot){0, kind}, .element_slot_count = 1});
}

static inline tenure_mutator *open_heap(tenure_options options) {
    options.flags = flags;
    options.flag_count = flag_count;
    CHECK(heap = tenure_heap_new(&options));
    tenure_slot next = {offsetof(Cell, next), TENURE_WIDE};
    cell_type = define((tenure_layout){.name = "Cell", .size = sizeof(Cell), .slots = &next, .slot_count = 1});
    table_type = define_array("Table", sizeof(void *), TENURE_WIDE);
    block_type = define((tenure_layout){.name = "Block", .shape = TENURE_ARRAY, .size = sizeof(tenure_array), .element_size = 1});
    tenure_mutator *m = tenure_attach(heap);
    CHECK(m);
    return m;
}

static inline void close_heap(tenure_mutator *m) {
    OK(tenure_detach(m));
    tenure_heap_free(heap);
}

static inline void *fixed(tenure_mutator *m, const tenure_type *type) {
    void *object = tenure_alloc(m, type, type->size);
    CHECK(object);
    return object;
}

static inline void *array(tenure_mutator *m, const tenure_type *type, size_t length) {
    void *object = tenure_alloc_array(m, type, length);
    CHECK(object);
    return object;
}

/* Stores to a rooted table. The value is made before the table is read, which the order of arguments would not ensure. */
static inline void set(tenure_mutator *m, Table *const *table, size_t index, void *value) {
    tenure_store(m, &(*table)->at[index], value);
}

static inline size_t below(size_t bound) {
    static _Thread_local uint64_t state = 88172645463325252u;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state % bound;
}

static inline tenure_statistics statistics(void) {
    tenure_statistics now;
    OK(tenure_heap_statistics(heap, &now));
    return now;
}

static inline void shake(tenure_mutator *m) {
    OK(tenure_collect_young(m));
    OK(tenure_collect_young(m));
    OK(tenure_collect(m));
}

typedef void (*Step)(tenure_mutator *m);

enum { BALLAST_BLOCKS = 1024, KEPT_PER_ROUND = 64, ONE_IN = 8 };

/* Gives G1 a reason for mixed pauses, however its cycles are timed. A few rounds fill the table, and the last of them thins
 * it out, which leaves sparse regions for the next cycle to find. Most blocks die at once: if they did not, G1 would
 * pretenure, and refill those regions for ever rather than evacuate them. */
static inline void churn_ballast(tenure_mutator *m, Table *const *ballast, size_t round) {
    size_t first = round * KEPT_PER_ROUND % BALLAST_BLOCKS, end = first + KEPT_PER_ROUND;
    for (size_t i = first * ONE_IN; i < end * ONE_IN; i++) set(m, ballast, i / ONE_IN, array(m, block_type, 2000));
    if (end < BALLAST_BLOCKS) return;
    for (size_t i = 0; i < BALLAST_BLOCKS; i++) {
        if (i % ONE_IN != 0) set(m, ballast, i, NULL);
    }
}

/* Calls `step` between young pauses. Under G1 it goes on until two whole marking cycles have ended, with steps inside
 * them, and mixed pauses have run. It needs the flags that start marking early. */
static inline void through_partial_pauses(tenure_mutator *m, Step step) {
    enum { MOST_ROUNDS = 5000 };
    Table *ballast = array(m, table_type, BALLAST_BLOCKS);
    tenure_frame frame;
    tenure_push(m, &frame, &ballast, TENURE_WIDE, 1);
    tenure_statistics start = statistics(), now = start;
    for (int round = 0, while_marking = 0;; round++) {
        bool has_marked = while_marking >= 2 && now.marking_cycles >= start.marking_cycles + 3 && now.mixed.count > start.mixed.count;
        if (round >= 4 && (has_marked || !is_g1 || is_checking)) break;
        CHECK(round < MOST_ROUNDS);
        while_marking += m->is_marking != 0;
        step(m);
        if (!is_checking) churn_ballast(m, &ballast, round);
        OK(tenure_collect_young(m));
        now = statistics();
    }
    tenure_pop(m, &frame);
}

static inline void through_every_pause(tenure_mutator *m, Step step) {
    through_partial_pauses(m, step);
    step(m);
    OK(tenure_collect(m));
    step(m);
    OK(tenure_collect_young(m));
    step(m);
}
