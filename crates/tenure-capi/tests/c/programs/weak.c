/* Weak slots in every place that can have them, and weak tables. Place i watches the cell that `held` has, or once had,
 * at i. */

#include "pauses.h"

/* References are the words whose two low bits are 1 or 2. */
static const tenure_tags tags = {3, 1, 2, ~UINT64_C(7)};

typedef struct Watcher {
    tenure_header header;
    uint64_t slot;
    tenure_owner owner;
} Watcher;

typedef struct Entry {
    Cell *value;
    union {
        Cell *key;
        _Alignas(8) uint64_t tagged_key;
    };
    uint64_t note;
} Entry;

typedef struct WeakTable {
    tenure_array array;
    Entry entries[];
} WeakTable;

typedef enum Place { FIELD, SCANNED, ELEMENT, OWNED, ROOT, KEY, PLACES } Place;

static Place place;
static tenure_slot_kind kind;
static struct {
    Table *held, *watchers;
    tenure_array *elements;
} roots;
static uint64_t *outside, *model, last_value;
static size_t cleared;

static size_t slot_size(void) { return kind == TENURE_NARROW ? 4 : kind == TENURE_WIDE ? sizeof(void *) : 8; }
static Entry *entry(size_t i) { return &((WeakTable *)roots.elements)->entries[i]; }

static void *slot_at(size_t i) {
    switch (place) {
    case FIELD:
    case SCANNED: return &((Watcher *)roots.watchers->at[i])->slot;
    case ELEMENT: return (char *)(roots.elements + 1) + i * slot_size();
    case OWNED: return &outside[i];
    case ROOT: return (char *)outside + i * slot_size();
    default: return &entry(i)->key;
    }
}

static void scan_field(void *object, tenure_scanner *scanner, void *data) {
    (void)data;
    OK(tenure_visit(scanner, &((Watcher *)object)->slot, kind | TENURE_WEAKLY, 1));
}

/* An owner keeps its index where the others have their slot. */
static void scan_owned(void *object, tenure_scanner *scanner, void *data) {
    OK(tenure_visit(scanner, (uint64_t *)data + ((Watcher *)object)->slot, kind | TENURE_WEAKLY, 1));
}

static void report(tenure_scanner *scanner, void *data) { OK(tenure_visit(scanner, data, kind | TENURE_WEAKLY, instances)); }

static void write_slot(tenure_mutator *m, size_t i, Cell *value) {
    void *slot = slot_at(i);
    bool is_plain = place == OWNED || place == ROOT;
    if (place == OWNED) tenure_write_owned(m, roots.watchers->at[i], &((Watcher *)roots.watchers->at[i])->owner);
    uint64_t word = (uintptr_t)value | (kind == TENURE_TAGGED ? 1 + i % 2 : 0);
    if (is_plain && kind == TENURE_NARROW) memcpy(slot, &(tenure_narrow){tenure_compress(m, value)}, 4);
    else if (is_plain) memcpy(slot, &word, slot_size());
    else if (kind == TENURE_NARROW) tenure_store_narrow(m, slot, value);
    else if (kind == TENURE_TAGGED) tenure_store_tagged(m, slot, word);
    else tenure_store(m, slot, value);
}

/* Without the barrier, so that it keeps nothing alive. The result is only for comparing. */
static Cell *peek(tenure_mutator *m, size_t i) {
    void *slot = slot_at(i);
    if (kind == TENURE_NARROW) return tenure_load_narrow(m, slot);
    if (kind == TENURE_WIDE) return tenure_load(slot);
    CHECK((tenure_load_tagged(slot) & 7) == 1 + i % 2);
    return tenure_reference_in(m, tenure_load_tagged(slot));
}

/* A table's value refers to its key, which must not keep the entry. */
static void watch_a_new_cell(tenure_mutator *m, size_t i) {
    set(m, &roots.held, i, cell(m, model[i] = ++last_value));
    Cell *value = place == KEY ? cell(m, ~model[i]) : NULL;
    write_slot(m, i, roots.held->at[i]);
    if (!value) return;
    value->next = roots.held->at[i];
    tenure_store(m, &entry(i)->value, value);
    entry(i)->note = i;
}

static void compare(tenure_mutator *m) {
    cleared = 0;
    for (size_t i = 0; i < instances; i++) {
        Cell *held = roots.held->at[i], *watched = peek(m, i);
        if (held) CHECK(watched == held && held->value == model[i]);
        cleared += !watched;
        if (place != KEY) continue;
        CHECK(entry(i)->note == i && !entry(i)->value == !watched);
        if (held) CHECK(entry(i)->value->value == ~model[i] && entry(i)->value->next == held);
    }
}

/* Some cells are let go, and some that only the weak slot has are taken back, perhaps in the middle of marking. */
static void compare_and_change(tenure_mutator *m) {
    compare(m);
    for (size_t n = 0; n < instances / 2; n++) {
        size_t i = below(instances);
        if (roots.held->at[i]) {
            set(m, &roots.held, i, NULL);
        } else if (place == KEY && n % 2) {
            tenure_before_weak_load(m, &entry(i)->value, TENURE_WIDE);
            if (entry(i)->value) set(m, &roots.held, i, entry(i)->value->next);
        } else {
            tenure_before_weak_load(m, slot_at(i), kind);
            set(m, &roots.held, i, peek(m, i));
        }
    }
    for (size_t n = 0; n < instances / 4; n++) watch_a_new_cell(m, below(instances));
}

static void keep_every_second_of_new_cells(tenure_mutator *m, bool are_old) {
    for (size_t i = 0; i < instances; i++) watch_a_new_cell(m, i);
    if (are_old) shake(m);
    for (size_t i = 0; i < instances; i += 2) set(m, &roots.held, i, NULL);
}

static const tenure_type *define_table(void) {
    tenure_slot slots[] = {{offsetof(Entry, value), TENURE_WIDE}, {offsetof(Entry, key), kind | TENURE_WEAKLY}};
    return define((tenure_layout){.name = "WeakTable", .shape = TENURE_WEAK_TABLE, .size = sizeof(WeakTable),
                                  .element_size = sizeof(Entry), .element_slots = slots, .element_slot_count = 2});
}

static void exercise(void) {
    tenure_mutator *m = open_heap((tenure_options){.tags = &tags});
    memset(&roots, 0, sizeof roots);
    memset(outside, 0, instances * sizeof *outside);
    tenure_frame frame;
    tenure_push(m, &frame, &roots, TENURE_WIDE, 3);
    roots.held = array(m, table_type, instances);
    if (place == ROOT) {
        OK(tenure_set_root_callback(m, report, outside));
    } else if (place == ELEMENT || place == KEY) {
        roots.elements = array(m, place == KEY ? define_table() : define_array("Weaks", slot_size(), kind | TENURE_WEAKLY), instances);
    } else {
        const tenure_type *type = define((tenure_layout){
            .name = "Watcher", .size = sizeof(Watcher), .slots = &(tenure_slot){offsetof(Watcher, slot), kind | TENURE_WEAKLY},
            .slot_count = place == FIELD, .scan = place == SCANNED ? scan_field : NULL, .scan_data = outside,
            .scan_owned = place == OWNED ? scan_owned : NULL, .owner_offset = place == OWNED ? offsetof(Watcher, owner) : 0});
        roots.watchers = array(m, table_type, instances);
        for (size_t i = 0; i < instances; i++) {
            Watcher *watcher = fixed(m, type);
            if (place == OWNED) watcher->slot = i;
            set(m, &roots.watchers, i, watcher);
        }
    }
    size_t half = (instances + 1) / 2;

    /* A young pause clears what dies young, even from an old slot. */
    shake(m);
    uint64_t promoted = statistics().promoted;
    keep_every_second_of_new_cells(m, false);
    bool are_young = statistics().promoted == promoted;
    OK(tenure_collect_young(m));
    compare(m);
    CHECK(cleared == half || (!are_young && instances > 10000));

    /* What dies old takes a marking cycle, or a full collection. */
    keep_every_second_of_new_cells(m, true);
    if (is_g1) through_partial_pauses(m, compare);
    else OK(tenure_collect(m));
    compare(m);
    CHECK(cleared == half);

    through_every_pause(m, compare_and_change);
    OK(tenure_collect(m));
    for (size_t i = 0; i < instances; i++) CHECK(peek(m, i) == roots.held->at[i]);
    close_heap(m);
}

static size_t entries_left;

static void count_entries(tenure_mutator *m) {
    entries_left = 0;
    for (size_t i = 0; i < instances; i++) entries_left += peek(m, i) != NULL;
}

static void has_every_entry(tenure_mutator *m) {
    count_entries(m);
    CHECK(entries_left == instances);
}

/* Each entry's value is the key of another, in no order, so all live by the first key alone. */
static void a_chain_of_entries_lives_and_dies_with_its_first_key(void) {
    tenure_mutator *m = open_heap((tenure_options){.tags = &tags});
    place = KEY;
    kind = TENURE_WIDE;
    memset(&roots, 0, sizeof roots);
    tenure_frame frame;
    tenure_push(m, &frame, &roots, TENURE_WIDE, 3);
    roots.held = array(m, table_type, 1);
    roots.elements = array(m, define_table(), instances);
    for (size_t i = 0; i < instances; i++) {
        size_t j = below(i + 1);
        model[i] = model[j];
        model[j] = i;
    }
    for (size_t i = 0; i < instances; i++) {
        Cell *key = cell(m, i);
        tenure_store(m, &entry(model[i])->key, key);
        tenure_store(m, &entry(model[i])->value, roots.held->at[0]);
        set(m, &roots.held, 0, key);
    }
    through_every_pause(m, has_every_entry);
    for (size_t i = 1; i < instances; i++) CHECK(entry(model[i])->value->value == i - 1);
    set(m, &roots.held, 0, NULL);
    OK(tenure_collect(m));
    count_entries(m);
    CHECK(entries_left == 0);
    close_heap(m);
}

/* An immediate and a static object never die, so their entries stay. */
static void keys_outside_the_heap_keep_their_values(void) {
    static Cell nil;
    tenure_mutator *m = open_heap((tenure_options){.tags = &tags});
    tenure_init_static(&nil, cell_type);
    kind = TENURE_TAGGED;
    roots.elements = array(m, define_table(), 2);
    tenure_frame frame;
    tenure_push(m, &frame, &roots.elements, TENURE_WIDE, 1);
    uint64_t keys[] = {(uintptr_t)&nil | 1, 0x1003};
    for (size_t i = 0; i < 2; i++) {
        Cell *value = cell(m, 7 + i);
        tenure_store_tagged(m, &entry(i)->tagged_key, keys[i]);
        tenure_store(m, &entry(i)->value, value);
    }
    shake(m);
    for (size_t i = 0; i < 2; i++) CHECK(tenure_load_tagged(&entry(i)->tagged_key) == keys[i] && entry(i)->value->value == 7 + i);
    close_heap(m);
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    CHECK((model = calloc(instances, sizeof *model)) && (outside = calloc(instances, sizeof *outside)));
    for (place = 0; place < PLACES; place++) {
        for (kind = TENURE_WIDE; kind <= TENURE_TAGGED; kind++) {
            fprintf(stderr, "place %d, kind %u\n", place, kind);
            exercise();
        }
    }
    a_chain_of_entries_lives_and_dies_with_its_first_key();
    keys_outside_the_heap_keep_their_values();
    puts("passed");
}
