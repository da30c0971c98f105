/* Bad input to unions, owned memory, weak slots, flags of types, stacks, copies, visits and inspection. */

#include "pauses.h"

#define BAD_ARGUMENT(failed, words) REFUSED(failed, TENURE_BAD_ARGUMENT, words)
#define UNION(...) .size = 32, .unions = &(tenure_union){__VA_ARGS__}, .union_count = 1
#define ELEMENTS(kind_of_array, ...) \
    .shape = kind_of_array, .size = 16, .element_size = 16, .element_slots = (tenure_slot[]){__VA_ARGS__}, .element_slot_count = 2

enum { WEAK_WIDE = TENURE_WIDE | TENURE_WEAKLY };
static const tenure_type *weak_table_type, *scanned_type;

static void scan_nothing(void *object, tenure_scanner *scanner, void *data) { (void)object, (void)scanner, (void)data; }
static void report_nothing(tenure_scanner *scanner, void *data) { (void)scanner, (void)data; }
static void do_nothing(void *data) { (void)data; }
static void visit_nothing(void *object, size_t bytes, void *data) { (void)object, (void)bytes, (void)data; }
static void print_nothing(const char *name, size_t count, size_t bytes, void *data) { (void)name, (void)count, (void)bytes, (void)data; }

static void options(void) {
    CHECK(!tenure_heap_new(&(tenure_options){.tagged_offset = 4}) && strstr(tenure_error_message(), "offset"));
    CHECK(!tenure_heap_new(&(tenure_options){.tagged_offset = SIZE_MAX - 7}) && strstr(tenure_error_message(), "offset"));
    REFUSED(!tenure_heap_new(&(tenure_options){.flags = &(const char *){"-XX:CheckInterval=0"}, .flag_count = 1}), TENURE_BAD_OPTION, "CheckInterval");
}

static void layouts(void) {
    define((tenure_layout){.name = "T", UNION(8, TENURE_WIDE, 16, 1, 0xff, 1, 1)});
    REFUSES_NULL(!tenure_type_new(heap, &(tenure_layout){.name = "T", .size = 32, .union_count = 1}));
    BAD_LAYOUT("", UNION(0, TENURE_WIDE, 16, 1, 0xff, 1, 1));
    BAD_LAYOUT("", UNION(10, TENURE_WIDE, 24, 1, 0xff, 1, 1));
    BAD_LAYOUT("", UNION(32, TENURE_WIDE, 16, 1, 0xff, 1, 1));
    BAD_LAYOUT("kind", UNION(8, 9, 16, 1, 0xff, 1, 1));
    BAD_LAYOUT("tag", UNION(8, TENURE_WIDE, 16, 0, 0xff, 1, 1));
    BAD_LAYOUT("tag", UNION(8, TENURE_WIDE, 16, 3, 0xff, 1, 1));
    BAD_LAYOUT("tag", UNION(8, TENURE_WIDE, 0, 1, 0xff, 1, 1));
    BAD_LAYOUT("tag", UNION(8, TENURE_WIDE, 32, 1, 0xff, 1, 1));
    BAD_LAYOUT("tag", UNION(8, TENURE_WIDE, SIZE_MAX, 1, 0xff, 1, 1));
    BAD_LAYOUT("tag", UNION(8, TENURE_WIDE, 16, 1, 0xff, 2, 1));
    BAD_LAYOUT("", UNION(8, TENURE_WIDE, 16, 1, 0xff, 1, 1), .slots = &(tenure_slot){8, TENURE_WIDE}, .slot_count = 1);
    BAD_LAYOUT("", .size = 32, .element_unions = &(tenure_union){0, TENURE_WIDE, 8, 1, 0xff, 1, 1}, .element_union_count = 1);
    BAD_LAYOUT("tag", .shape = TENURE_ARRAY, .size = 16, .element_size = 16,
               .element_unions = &(tenure_union){0, TENURE_WIDE, 16, 1, 0xff, 1, 1}, .element_union_count = 1);

    define((tenure_layout){.name = "T", .size = 24, .scan_owned = scan_nothing, .owner_offset = 16});
    BAD_LAYOUT("owner", .size = 24, .scan_owned = scan_nothing);
    BAD_LAYOUT("owner", .size = 24, .scan_owned = scan_nothing, .owner_offset = 24);
    BAD_LAYOUT("owner", .size = 24, .scan_owned = scan_nothing, .owner_offset = SIZE_MAX - 7);
    BAD_LAYOUT("owner", .shape = TENURE_ARRAY, .size = 24, .element_size = 1, .scan_owned = scan_nothing, .owner_offset = 8);
    BAD_LAYOUT("", .size = 24, .scan_owned = scan_nothing, .owner_offset = 8, .slots = &(tenure_slot){8, TENURE_WIDE}, .slot_count = 1);

    BAD_LAYOUT("flag", .size = 16, .flags = 4);
    CHECK(!define((tenure_layout){.name = "T", .size = 16, .alignment = 8})->needs_call);
    BAD_LAYOUT("alignment is 4", .size = 16, .alignment = 4);
    BAD_LAYOUT("alignment is 12", .size = 16, .alignment = 12);
    BAD_LAYOUT("alignment is 32", .size = 16, .alignment = 32);
    size_t of_no_header = offsetof(tenure_layout, slot_names);
    REFUSED(!tenure_type_new_sized(heap, &(tenure_layout){.name = "T", .size = 16}, of_no_header), TENURE_WRONG_VERSION, "rebuild");
    BAD_LAYOUT("kind", .size = 16, .slots = &(tenure_slot){8, TENURE_WEAKLY | 3}, .slot_count = 1);
    BAD_LAYOUT("weak", ELEMENTS(TENURE_WEAK_TABLE, {0, TENURE_WIDE}, {8, TENURE_WIDE}));
    BAD_LAYOUT("weak", ELEMENTS(TENURE_WEAK_TABLE, {0, WEAK_WIDE}, {8, WEAK_WIDE}));
    BAD_LAYOUT("", .shape = TENURE_WEAK_TABLE, .size = 16);
    scanned_type = define((tenure_layout){.name = "Scanned", .shape = TENURE_ARRAY, .size = 16, .element_size = 8, .scan = scan_nothing});
    weak_table_type = define((tenure_layout){.name = "WeakTable", ELEMENTS(TENURE_WEAK_TABLE, {0, WEAK_WIDE}, {8, TENURE_WIDE})});
}

static void allocations(tenure_mutator *m) {
    const tenure_type *immovable = define((tenure_layout){.name = "T", .size = 16, .flags = TENURE_IMMOVABLE});
    const tenure_type *aligned = define((tenure_layout){.name = "T", .shape = TENURE_ARRAY, .size = 16, .element_size = 8, .alignment = 16});
    REFUSES_NULL(!tenure_alloc_object(NULL, cell_type, 0));
    REFUSES_NULL(!tenure_alloc_object(m, NULL, 0));
    REFUSES_NULL(!tenure_try_alloc_object(NULL, cell_type, 0));
    REFUSES_NULL(!tenure_try_alloc_object(m, NULL, 0));
    BAD_ARGUMENT(!tenure_alloc(m, immovable, 24), "");
    BAD_ARGUMENT(!tenure_alloc(m, aligned, 16), "");
    BAD_ARGUMENT(!tenure_alloc_array(m, immovable, 1), "");
    const size_t lengths[] = {(size_t)1 << 30, SIZE_MAX / 8, SIZE_MAX / 8 + 1, SIZE_MAX};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        REFUSED(!tenure_alloc_array(m, aligned, lengths[i]), TENURE_OUT_OF_MEMORY, "");
        REFUSED(!tenure_try_alloc_array(m, aligned, lengths[i]), TENURE_OUT_OF_MEMORY, "");
    }
    CHECK(tenure_type_of(tenure_alloc_object(m, cell_type, 99)) == cell_type);

    /* Without leave to collect, the heap fills and no pause runs. */
    uint64_t pauses = statistics().young.count + statistics().full.count;
    while (tenure_try_alloc(m, immovable, 16)) {}
    while (tenure_try_alloc_object(m, cell_type, 0)) {}
    CHECK(tenure_error_code() == TENURE_OUT_OF_MEMORY && pauses == statistics().young.count + statistics().full.count);
    OK(tenure_safepoint(m));
    for (size_t i = 0; i < TENURE_CREDIT / 16; i++) CHECK(tenure_try_alloc(m, immovable, 16));
}

static void copies(tenure_mutator *m) {
    void *slots[4] = {0};
    REFUSES_NULL(tenure_copy(NULL, slots, slots, TENURE_WIDE, 1));
    REFUSES_NULL(tenure_copy(m, NULL, slots, TENURE_WIDE, 1));
    REFUSES_NULL(tenure_copy(m, slots, NULL, TENURE_WIDE, 1));
    REFUSES_NULL(tenure_copy_elements(m, slots, slots, NULL, 1));
    REFUSES_NULL(tenure_copy_elements(m, NULL, slots, table_type, 1));
    BAD_ARGUMENT(tenure_copy(m, slots, slots + 1, 9, 1), "kind");
    BAD_ARGUMENT(tenure_copy(m, slots, slots + 1, TENURE_WIDE, SIZE_MAX), "length");
    BAD_ARGUMENT(tenure_copy_elements(m, slots, slots + 1, cell_type, 1), "array");
    BAD_ARGUMENT(tenure_copy_elements(m, slots, slots + 1, scanned_type, 1), "callback");
    BAD_ARGUMENT(tenure_copy_elements(m, slots, slots + 1, table_type, SIZE_MAX), "length");
}

static int visits;

static void visit_badly(tenure_scanner *scanner, void *data) {
    (void)data;
    static void *slots[4];
    REFUSES_NULL(tenure_visit_elements(scanner, NULL, table_type, 1));
    REFUSES_NULL(tenure_visit_elements(scanner, slots, NULL, 1));
    REFUSES_NULL(tenure_visit_static(scanner, NULL));
    BAD_ARGUMENT(tenure_visit(scanner, slots, TENURE_WEAKLY | 3, 1), "kind");
    BAD_ARGUMENT(tenure_visit_elements(scanner, slots, cell_type, 1), "array");
    BAD_ARGUMENT(tenure_visit_elements(scanner, slots, weak_table_type, 1), "weak");
    BAD_ARGUMENT(tenure_visit_elements(scanner, slots, scanned_type, 1), "callback");
    BAD_ARGUMENT(tenure_visit(scanner, slots, TENURE_WIDE, SIZE_MAX), "length");
    BAD_ARGUMENT(tenure_visit_static(scanner, slots), "tenure_init_static");
    REFUSES_NULL(tenure_visit_ambiguous(scanner, NULL, 8));
    BAD_ARGUMENT(tenure_visit_ambiguous(scanner, slots, SIZE_MAX), "length");
    __atomic_fetch_or(&visits, 1, __ATOMIC_RELAXED);
}

static void callbacks(tenure_mutator *m) {
    REFUSES_NULL(tenure_visit_elements(NULL, &visits, table_type, 0));
    REFUSES_NULL(tenure_visit_static(NULL, cell(m, 0)));
    REFUSES_NULL(tenure_visit_ambiguous(NULL, &visits, 0));
    REFUSES_NULL(!tenure_roots_new(NULL, report_nothing, NULL));
    REFUSES_NULL(!tenure_roots_new(m, NULL, NULL));
    tenure_roots_free(NULL);
    tenure_roots *roots = tenure_roots_new(m, visit_badly, NULL);
    shake(m);
    CHECK(visits == 1);
    tenure_roots_free(roots);
}

static void use_the_mutator(void *m) { CHECK(tenure_collect(m) == TENURE_WRONG_THREAD); }

static void walk_with_the_mutator(void *object, size_t bytes, void *m) {
    (void)object, (void)bytes;
    CHECK(tenure_collect(m) != TENURE_OK);
    visits = 0;
}

static void calls(tenure_mutator *m) {
    tenure_finalizers *queue = tenure_finalizers_new(m);
    static Cell nil;
    tenure_init_static(&nil, cell_type);
    REFUSES_NULL(tenure_while_parked(NULL, do_nothing, NULL));
    REFUSES_NULL(tenure_while_parked(m, NULL, NULL));
    REFUSES_NULL(tenure_set_native_stack(NULL, &nil, 8));
    BAD_ARGUMENT(tenure_set_native_stack(m, &nil, SIZE_MAX), "");
    REFUSES_NULL(tenure_log_owned(m, NULL));
    REFUSES_NULL(tenure_finalizers_cancel(m, NULL, cell(m, 0)));
    REFUSES_NULL(tenure_finalizers_cancel(m, queue, NULL));
    REFUSES_NULL(tenure_finalizers_queue_all(m, NULL));
    REFUSES_NULL(tenure_walk(m, NULL, NULL));
    REFUSES_NULL(tenure_histogram(m, NULL, NULL));
    REFUSES_NULL(tenure_dump_heap(m, NULL));
    REFUSED(tenure_dump_heap(m, ""), TENURE_SYSTEM_ERROR, "");
    OK(tenure_while_parked(m, use_the_mutator, m));
    tenure_handle *handle = tenure_handle_new(m, cell(m, 0));
    OK(tenure_walk(m, walk_with_the_mutator, m));
    CHECK(visits == 0);
    tenure_handle_free(handle);

    OK(tenure_park(m));
#define WHILE_PARKED(failed) REFUSED(failed, TENURE_WRONG_THREAD, "")
    WHILE_PARKED(tenure_while_parked(m, do_nothing, NULL));
    WHILE_PARKED(!tenure_alloc_object(m, cell_type, 0));
    WHILE_PARKED(!tenure_roots_new(m, report_nothing, NULL));
    WHILE_PARKED(tenure_copy(m, &nil.next, &nil.next, TENURE_WIDE, 1));
    WHILE_PARKED(tenure_finalizers_queue_all(m, queue));
    WHILE_PARKED(tenure_walk(m, visit_nothing, NULL));
    WHILE_PARKED(tenure_histogram(m, print_nothing, NULL));
    WHILE_PARKED(tenure_dump_heap(m, "unwritten.hprof"));
    OK(tenure_unpark(m));
    tenure_finalizers_free(queue);
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    options();
    tenure_mutator *m = open_heap((tenure_options){0});
    layouts();
    allocations(m);
    copies(m);
    callbacks(m);
    calls(m);
    return finish(m);
}
