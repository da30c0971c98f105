/* Conservative roots on one thread: which words keep an object in place, which do not, and that wrong ones do no harm. */

#define _DEFAULT_SOURCE

#include <setjmp.h>

#include "watch.h"

static const tenure_tags nan_boxes = {0xffffull << 48, 0xfffcull << 48, 0xffffull << 48, (1ull << 48) - 1};

static void young(tenure_mutator *m) { OK(tenure_collect_young(m)); }
static void full(tenure_mutator *m) { OK(tenure_collect(m)); }

static void allocate_until_a_pause(tenure_mutator *m) {
    for (tenure_statistics start = statistics(), now = start; now.young.count + now.mixed.count + now.full.count == start.young.count + start.mixed.count + start.full.count; now = statistics()) {
        for (int i = 0; i < (is_checking ? 1 : 1000); i++) cell(m, 0);
    }
}

static const Step pauses[] = {young, full, allocate_until_a_pause, shake};

/* Whether a local variable that is `distance` from a new object's address keeps it in place. */
static NOINLINE bool is_kept_by(tenure_mutator *m, size_t length, uintptr_t distance, Step pause) {
    Hidden hidden = hide(m, 0, length);
    volatile uintptr_t word = reveal(hidden - distance);
    pause(m);
    CHECK(word == reveal(hidden - distance));
    word = 0;
    return has_stayed(0, hidden);
}

static void words_that_point_into_an_object_keep_it(tenure_mutator *m) {
    const size_t lengths[] = {0, 1, 1000, 40000};
    for (const Step *pause = pauses; pause < pauses + COUNT(pauses); pause++) {
        for (const size_t *length = lengths; length < lengths + COUNT(lengths); length++) {
            size_t size = *length ? sizeof(Table) + *length * sizeof(void *) : sizeof(Cell);
            const uintptr_t distances[] = {0, 1, 8, size / 2, size - 1, (uintptr_t)(0xfffdull << 48), (uintptr_t)(0x1234ull << 48)};
            for (size_t i = 0; i < COUNT(distances); i++) CHECK(is_kept_by(m, *length, distances[i], *pause));
            if (*length) CHECK(is_kept_by(m, *length, size, *pause));
        }
    }
    /* The same test fails for a word that is no address, and for one in the garbage after the object. */
    CHECK(!is_kept_by(m, 0, (uintptr_t)1 << (sizeof(void *) == 8 ? 47 : 31), young) && !watched[0]);
    CHECK(!is_kept_by(m, 0, sizeof(Cell) + 8, full) && !watched[0]);
}

#define IN_REGISTER(name) \
    static NOINLINE bool is_kept_in_##name(tenure_mutator *m, Step pause) { \
        volatile Hidden hidden = hide(m, 0, 0); \
        register uintptr_t word __asm__(#name) = reveal(hidden); \
        __asm__ volatile("" : "+r"(word)); \
        pause(m); \
        __asm__ volatile("" : "+r"(word)); \
        return has_stayed(0, hidden); \
    }

#if defined(__x86_64__) && defined(_WIN32)
#define EACH_REGISTER(apply) apply(rbx) apply(rbp) apply(rsi) apply(rdi) apply(r12) apply(r13) apply(r14) apply(r15)
#elif defined(__x86_64__)
#define EACH_REGISTER(apply) apply(rbx) apply(rbp) apply(r12) apply(r13) apply(r14) apply(r15)
#elif defined(__i386__)
#define EACH_REGISTER(apply) apply(ebp) apply(esi) apply(edi)
#elif defined(__aarch64__)
#define EACH_REGISTER(apply) apply(x19) apply(x20) apply(x21) apply(x22) apply(x23) apply(x24) apply(x25) apply(x26) apply(x27) apply(x28)
#else
#error "list this machine's callee-saved registers"
#endif

EACH_REGISTER(IN_REGISTER)

static void callee_saved_registers_are_roots(tenure_mutator *m) {
    for (const Step *pause = pauses; pause < pauses + COUNT(pauses); pause++) {
#define TRY(name) CHECK(is_kept_in_##name(m, *pause));
        EACH_REGISTER(TRY)
    }
}

static NOINLINE void note_addresses(const Table *table, Hidden *places) {
    for (size_t i = 0; i < instances; i++) places[i] = ~(uintptr_t)table->at[i];
}

/* Only some of the neighbours of what stays may stay too, for as long as a stale word lasts. */
static void everything_else_still_moves(tenure_mutator *m) {
    Hidden *before = calloc(instances, sizeof *before), *after = calloc(instances, sizeof *after);
    Table *table = array(m, table_type, instances);
    Cell *volatile stayers[4];
    size_t count = instances < 1000 ? instances : 1000, moved = 0;
    full(m);
    for (size_t i = 0; i < count; i++) set(m, &table, i, cell(m, i));
    for (size_t i = 0; i < COUNT(stayers); i++) stayers[i] = table->at[i * count / 4];
    note_addresses(table, before);
    young(m);
    note_addresses(table, after);
    for (size_t i = 0; i < count; i++) moved += before[i] != after[i];
    for (size_t i = 0; i < COUNT(stayers); i++) CHECK(stayers[i] == table->at[i * count / 4] && stayers[i]->value == i * count / 4);
    CHECK(moved >= count - 12 && moved <= count - 4);
    free(before);
    free(after);
}

static jmp_buf escape;

static NOINLINE void throw_from_depth(tenure_mutator *m, int depth) {
    Cell *local = cell(m, depth);
    if (depth == 0) {
        shake(m);
        if (local->value == 0) longjmp(escape, 1);
    }
    if (depth > 0) throw_from_depth(m, depth - 1);
    CHECK(!local);
}

static NOINLINE void locals_outlast_a_longjmp(tenure_mutator *m) {
    Hidden hidden = hide(m, 0, 0);
    Cell *const local = (Cell *)reveal(hidden);
    for (volatile int throws = 0; throws < 3; throws++) {
        if (!setjmp(escape)) throw_from_depth(m, 20);
        young(m);
        CHECK(has_stayed(0, hidden) && local->next->value == 77);
    }
}

static uintptr_t *range;

/* The range starts and ends inside a word, and leaves the first and the last out. */
static void report_range(tenure_scanner *scanner, void *data) {
    OK(tenure_visit_ambiguous(scanner, (char *)data + sizeof *range / 2, (instances + 1) * sizeof *range));
    OK(tenure_visit_ambiguous(scanner, data, 0));
}

static NOINLINE void plant(size_t i, Hidden hidden) { range[i] = reveal(hidden); }

static void compare_and_replace_in_range(tenure_mutator *m) {
    for (size_t i = 1; i <= instances; i++) {
        Cell *found = (Cell *)(range[i] - i % sizeof(Cell));
        if (range[i]) CHECK(tenure_type_of(found) == cell_type && found->value == i && found->next->value == ~i);
        if (range[i] && below(4)) continue;
        Cell *child = cell(m, ~i), *parent = cell(m, i);
        parent->next = child;
        range[i] = (uintptr_t)parent + i % sizeof(Cell);
    }
}

static void ambiguous_ranges_are_roots(tenure_mutator *m) {
    CHECK(range = calloc(instances + 2, sizeof *range));
    OK(tenure_set_root_callback(m, report_range, range));
    const size_t places[] = {0, 1, instances, instances + 1};
    Hidden hidden[4];
    for (size_t i = 0; i < 4; i++) plant(places[i], hidden[i] = hide(m, i, 0));
    wipe_stack();
    shake(m);
    CHECK(!watched[0] && has_stayed(1, hidden[1]) && has_stayed(2, hidden[2]) && !watched[3]);
    range[1] = range[instances] = 0;
    through_every_pause(m, compare_and_replace_in_range);
    OK(tenure_set_root_callback(m, NULL, NULL));
    free(range);
}

enum { HISTORY = 4096, PLANTED = 256 };
static Hidden history[HISTORY];
static volatile uintptr_t *planted;
static Table *lists;

/* Lists die young and old, and words come back that point at or near where their links once were. */
static void plant_stale_words(tenure_mutator *m) {
    for (size_t i = 0; i < lists->array.length; i++) {
        uint64_t length = 0;
        for (Cell *link = lists->at[i]; link; link = link->next) {
            CHECK(tenure_type_of(link) == cell_type && link->value == i);
            history[below(HISTORY)] = ~(uintptr_t)link;
            length++;
        }
        CHECK(length == (lists->at[i] ? 4 : 0));
    }
    for (size_t n = 0; n < lists->array.length / 2; n++) {
        size_t i = below(lists->array.length);
        Cell *list = NULL;
        for (int links = 0; links < 4; links++) {
            Cell *link = cell(m, i);
            link->next = list;
            history[below(HISTORY)] = ~(uintptr_t)(list = link);
        }
        if (n % 2) set(m, &lists, i, list);
    }
    for (size_t i = 0; i < PLANTED; i++) planted[i] = ~history[below(HISTORY)] + (i % 2 ? below(65) - 32 : 0);
    const uintptr_t edges[] = {m->heap_start, m->heap_start + m->heap_size, (uintptr_t)m->top, (uintptr_t)m->limit};
    for (size_t i = 0; i < 3 * COUNT(edges); i++) planted[i] = edges[i / 3] + i % 3 - 1;
    for (size_t i = 12; i < 24; i++) planted[i] = m->heap_start + below(m->heap_size);
}

static void stale_and_wild_words_do_no_harm(tenure_mutator *m) {
    volatile uintptr_t words[PLANTED] = {0};
    Table *volatile local = lists = array(m, table_type, instances / 4);
    planted = words;
    for (int i = 0; i < 3; i++) through_every_pause(m, plant_stale_words);
    planted = NULL;
    CHECK(local == lists);
}

static NOINLINE Cell *build(tenure_mutator *m, size_t depth) {
    Cell *local = cell(m, depth);
    if (depth) tenure_store(m, &local->next, build(m, depth - 1));
    else shake(m);
    CHECK(local->value == depth);
    return local;
}

static NOINLINE void a_narrow_slot_that_was_read_is_a_root(tenure_mutator *m) {
    static tenure_narrow slot;
    Hidden hidden = hide(m, 0, 0);
    *(volatile tenure_narrow *)&slot = tenure_compress(m, (void *)reveal(hidden));
    Cell *local = tenure_load_narrow(m, &slot);
    shake(m);
    CHECK(has_stayed(0, hidden) && local->next->value == 77);
}

/* The system grows the first thread's stack as it is used. */
static NOINLINE void a_stack_that_has_grown_since_the_last_pause_is_a_root(tenure_mutator *m) {
    volatile char depth[1 << 20];
    for (size_t i = sizeof depth; i > 0; i -= 1024) depth[i - 1] = 1;
    CHECK(is_kept_by(m, 0, 0, full) && depth[1023]);
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    void (*const tests[])(tenure_mutator *) = {
        words_that_point_into_an_object_keep_it, callee_saved_registers_are_roots, everything_else_still_moves,
        locals_outlast_a_longjmp, ambiguous_ranges_are_roots, stale_and_wild_words_do_no_harm,
        a_narrow_slot_that_was_read_is_a_root, a_stack_that_has_grown_since_the_last_pause_is_a_root};
    for (size_t i = 0; i < COUNT(tests); i++) {
        wipe_stack();
        tenure_mutator *m = open_watched((tenure_options){.tags = &nan_boxes});
        tests[i](m);
        close_watched(m);
    }
    tenure_mutator *m = open_heap((tenure_options){0});
    size_t depth = instances < 20000 ? instances : 20000, length = 0;
    for (Cell *link = build(m, depth); link; link = link->next) CHECK(link->value == depth - length++);
    CHECK(length == depth + 1);
    return finish(m);
}
