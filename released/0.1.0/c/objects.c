#include "check.h"

/* References are the words whose two low bits are 1 or 2. */
static const tenure_tags tags = {3, 1, 2, ~UINT64_C(7)};

static void shake(tenure_mutator *m) {
    OK(tenure_collect_young(m));
    OK(tenure_collect_young(m));
    OK(tenure_collect(m));
}

typedef struct Record {
    tenure_array array;
    size_t references; /* So many of the words are slots. */
    uint64_t words[];
} Record;

static void scan_record(void *object, tenure_scanner *scanner, void *data) {
    Record *record = object;
    OK(tenure_visit(scanner, record->words, *(tenure_slot_kind *)data, record->references));
}

static void report_words(tenure_scanner *scanner, void *data) { OK(tenure_visit(scanner, data, TENURE_TAGGED, 2)); }

static void callbacks_and_tags(tenure_mutator *m) {
    static tenure_slot_kind kind = TENURE_TAGGED;
    const tenure_type *type = define((tenure_layout){.name = "Record", .shape = TENURE_ARRAY, .size = sizeof(Record),
                                                     .element_size = 8, .scan = scan_record, .scan_data = &kind});
    Record *record = tenure_alloc_array(m, type, 1000);
    record->references = 999;
    record->words[999] = 0x1001;
    uint64_t stack[2] = {(uintptr_t)record | 2, 0x1003};
    OK(tenure_set_root_callback(m, report_words, stack));
    shake(m);
    for (size_t i = 0; i < 999; i += 2) {
        uint64_t word = (uintptr_t)cell(m, i) | 1;
        tenure_store_tagged(m, &((Record *)tenure_reference_in(m, stack[0]))->words[i], word);
    }
    shake(m);
    record = tenure_reference_in(m, stack[0]);
    CHECK((stack[0] & 3) == 2 && stack[1] == 0x1003 && !tenure_reference_in(m, stack[1]));
    CHECK(tenure_type_of(record) == type && record->array.length == 1000 && record->words[999] == 0x1001);
    for (size_t i = 0; i < 999; i += 2) CHECK(((Cell *)(uintptr_t)(tenure_load_tagged(&record->words[i]) - 1))->value == i);

    tenure_handle *handle = tenure_handle_new(m, NULL);
    OK(tenure_handle_set_tagged(m, handle, (uintptr_t)cell(m, 7) | 2));
    OK(tenure_set_root_callback(m, NULL, NULL));
    stack[0] = 0x1001; /* Were it still a root, this would crash. */
    shake(m);
    Cell *kept = tenure_handle_get(m, handle);
    CHECK(kept->value == 7 && tenure_handle_get_tagged(m, handle) == ((uintptr_t)kept | 2));
    tenure_handle_free(handle);
}

typedef struct Ephemeron {
    tenure_weak weak;
    Cell *value;
} Ephemeron;

static void weak_references(tenure_mutator *m) {
    tenure_slot value = {offsetof(Ephemeron, value), TENURE_WIDE};
    const tenure_type *ephemeron = define(
        (tenure_layout){.name = "Ephemeron", .shape = TENURE_WEAK, .size = sizeof(Ephemeron), .slots = &value, .slot_count = 1});
    const tenure_type *soft = define((tenure_layout){.name = "Soft", .shape = TENURE_SOFT, .size = sizeof(tenure_weak)});
    struct {
        Cell *key, *value;
        Ephemeron *entry;
        tenure_weak *soft;
    } roots = {0};
    tenure_frame frame;
    tenure_push(m, &frame, &roots, TENURE_WIDE, 4);
    roots.key = cell(m, 1);
    roots.value = cell(m, 2);
    tenure_store(m, &roots.value->next, roots.key);
    roots.entry = tenure_alloc(m, ephemeron, sizeof(Ephemeron));
    roots.entry->weak.key = roots.key;
    roots.entry->value = roots.value;
    roots.value = cell(m, 3);
    roots.soft = tenure_alloc(m, soft, sizeof(tenure_weak));
    roots.soft->key = roots.value;
    roots.value = NULL;
    shake(m);
    CHECK(tenure_weak_key(m, &roots.entry->weak) == roots.key && roots.entry->value->value == 2);
    roots.key = NULL;
    shake(m);
    CHECK(!tenure_weak_key(m, &roots.entry->weak) && ((Cell *)tenure_weak_key(m, roots.soft))->value == 3);
    tenure_pop(m, &frame);
}

static void finalizers_hashes_and_external_memory(tenure_mutator *m) {
    tenure_finalizers *queue = tenure_finalizers_new(m);
    tenure_external *token = tenure_external_new(m, 100);
    OK(tenure_external_resize(m, token, 1000));
    tenure_handle *handle = tenure_handle_new(m, cell(m, 5));
    uint64_t hash = tenure_identity_hash(m, tenure_handle_get(m, handle));
    OK(tenure_finalizers_register(m, queue, tenure_handle_get(m, handle)));
    shake(m);
    CHECK(!tenure_finalizers_pop(m, queue));
    OK(tenure_handle_set(m, handle, NULL));
    shake(m);
    Cell *dead = tenure_finalizers_pop(m, queue);
    CHECK(dead->value == 5 && tenure_identity_hash(m, dead) == hash && !tenure_finalizers_pop(m, queue));

    tenure_statistics before, after;
    OK(tenure_heap_statistics(heap, &before));
    tenure_external_free(token);
    OK(tenure_collect(m));
    OK(tenure_heap_statistics(heap, &after));
    CHECK(before.external == 1000 && after.external == 0 && after.full.count == before.full.count + 1);
    tenure_handle_free(handle);
    tenure_finalizers_free(queue);
}

static void pins(tenure_mutator *m) {
    const tenure_type *bytes = define((tenure_layout){.name = "Bytes", .shape = TENURE_ARRAY, .size = 16, .element_size = 1});
    OK(tenure_reserve(m, 100024));
    tenure_array *buffer = tenure_try_alloc_array(m, bytes, 100001);
    strcpy((char *)(buffer + 1), "in place");
    OK(tenure_pin(m, buffer));
    tenure_handle *handle = tenure_handle_new(m, buffer);
    shake(m);
    CHECK(tenure_handle_get(m, handle) == buffer && !strcmp((char *)(buffer + 1), "in place"));
    OK(tenure_unpin(heap, buffer));
    tenure_handle_free(handle);
}

int main(int argc, const char *argv[]) {
    tenure_mutator *m = start(argc, argv, &tags);
    callbacks_and_tags(m);
    weak_references(m);
    finalizers_hashes_and_external_memory(m);
    pins(m);
    return finish(m);
}
