/* Each way to lay references out, as a container of a few cells. The cells are shuffled among the containers through
 * every kind of pause, and compared with a model. Each kind has a heap of its own, since some change how it marks. */

#include "pauses.h"

enum { WIDTH = 4 };

typedef struct Kind {
    const char *name;
    tenure_layout layout;
    tenure_options options;
    void (*put)(tenure_mutator *m, void *container, size_t index, Cell *value);
    Cell *(*get)(tenure_mutator *m, void *container, size_t index);
    bool is_static;
} Kind;

static const Kind *kind;
static const tenure_type *type, *values_type;
static Table *containers;
static uint64_t *model, last_value;
static uintptr_t *birthplaces;
static size_t moves, buffers;

/* ---- Plain pointers, in objects that are static, immovable or aligned ---- */

typedef struct Plain {
    tenure_header header;
    Cell *at[WIDTH]; /* With the header, an odd number of words. */
} Plain;

#define PLAIN_SLOT(index) {offsetof(Plain, at) + index * sizeof(Cell *), TENURE_WIDE}
static const tenure_slot plain_slots[WIDTH] = {PLAIN_SLOT(0), PLAIN_SLOT(1), PLAIN_SLOT(2), PLAIN_SLOT(3)};
#define PLAIN .size = sizeof(Plain), .slots = plain_slots, .slot_count = WIDTH
#define ARRAY_OF(element, slot_kind) \
    .shape = TENURE_ARRAY, .size = sizeof(tenure_array), .element_size = sizeof(element), \
    .element_slots = &(tenure_slot){0, slot_kind}, .element_slot_count = 1

static Cell **pointers(void *container) { return type->element_size ? (Cell **)((Table *)container)->at : ((Plain *)container)->at; }
static void put_plain(tenure_mutator *m, void *container, size_t i, Cell *value) { tenure_store(m, &pointers(container)[i], value); }
static Cell *get_plain(tenure_mutator *m, void *container, size_t i) { return (void)m, pointers(container)[i]; }

static Cell nil;

static void put_or_nil(tenure_mutator *m, void *container, size_t i, Cell *value) { put_plain(m, container, i, value ? value : &nil); }

static Cell *get_or_nil(tenure_mutator *m, void *container, size_t i) {
    Cell *value = get_plain(m, container, i);
    CHECK(value && tenure_type_of(value) == cell_type && tenure_is_in_heap(m, value) == (value != &nil));
    return value == &nil ? NULL : value;
}

static void put_root(tenure_mutator *m, void *container, size_t i, Cell *value) { (void)m, pointers(container)[i] = value; }

static void report_statics(tenure_scanner *scanner, void *data) {
    for (size_t i = 0; i < instances; i++) OK(tenure_visit_static(scanner, (Plain *)data + i));
}

/* ---- Tagged words that point past the header ---- */

static const tenure_tags nan_boxes = {0xffffull << 48, 0xfffcull << 48, 0xffffull << 48, (1ull << 48) - 1};

static uint64_t tag_for(size_t i) { return kind->options.tags ? (0xfffcull + i) << 48 : 0; }

static void put_tagged(tenure_mutator *m, void *container, size_t i, Cell *value) {
    uint64_t word = (uintptr_t)(value ? value : &nil) + kind->options.tagged_offset + tag_for(i);
    tenure_store_tagged(m, (uint64_t *)(void *)pointers(container) + i, word);
}

static Cell *get_tagged(tenure_mutator *m, void *container, size_t i) {
    uint64_t word = tenure_load_tagged((uint64_t *)(void *)pointers(container) + i);
    char *address = tenure_reference_in(m, word);
    CHECK(word == (uintptr_t)address + tag_for(i));
    Cell *value = (Cell *)(void *)(address - kind->options.tagged_offset);
    return value == &nil ? NULL : value;
}

/* ---- A tag and a union ---- */

/* The low byte of a tag is from 4 to 6 for a reference, apart from a flag. The bytes after a short tag are noise. */
typedef struct Value {
    union {
        Cell *cell;
        uintptr_t number;
    } as;
    union {
        uint8_t of_1;
        uint16_t of_2;
        uint32_t of_4;
        _Alignas(8) uint64_t of_8;
    } tag;
} Value;

enum { FLAG = 0x40 };
static size_t tag_size;

#define VALUE_AT(start, size) {(start), TENURE_WIDE, (start) + offsetof(Value, tag), size, UINT64_MAX >> (64 - 8 * (size)) & ~(uint64_t)FLAG, 4, 6}
#define VALUES(bytes) \
    .shape = TENURE_ARRAY, .size = sizeof(tenure_array), .element_size = sizeof(Value), \
    .element_unions = &(tenure_union)VALUE_AT(0, bytes), .element_union_count = 1

static const tenure_union fixed_values[WIDTH] = {VALUE_AT(8, 1), VALUE_AT(24, 1), VALUE_AT(40, 1), VALUE_AT(56, 1)};

static bool is_reference(const Value *value) {
    uint64_t tag = tag_size == 1 ? value->tag.of_1 : tag_size == 2 ? value->tag.of_2 : tag_size == 4 ? value->tag.of_4 : value->tag.of_8;
    return (tag & ~(uint64_t)FLAG) - 4 <= 2;
}

/* A number looks like a reference to the middle of an object, which no collector could follow. */
static Value value_for(Cell *cell) {
    uint64_t near_misses[] = {3, 7, 5 | UINT64_C(0x80) << 8 * (tag_size - 1)};
    uint64_t tag = (cell ? 4 + below(3) : near_misses[below(3)]) | below(2) * FLAG;
    Value value = {.as.number = cell ? (uintptr_t)cell : (uintptr_t)containers + 8, .tag.of_8 = UINT64_MAX};
    if (tag_size == 1) value.tag.of_1 = (uint8_t)tag;
    if (tag_size == 2) value.tag.of_2 = (uint16_t)tag;
    if (tag_size == 4) value.tag.of_4 = (uint32_t)tag;
    if (tag_size == 8) value.tag.of_8 = tag;
    return value;
}

static Value *values(void *container) { return (Value *)(void *)((char *)container + (type->element_size ? 16 : 8)); }

static void put_union(tenure_mutator *m, void *container, size_t i, Cell *cell) {
    Value *value = &values(container)[i];
    if (is_reference(value)) tenure_before_store(m, &value->as, TENURE_WIDE);
    *value = value_for(cell);
    if (cell) tenure_after_store(m, &value->as, cell);
}

static Cell *get_union(tenure_mutator *m, void *container, size_t i) {
    return (void)m, is_reference(&values(container)[i]) ? values(container)[i].as.cell : NULL;
}

static void scan_values(void *object, tenure_scanner *scanner, void *data) {
    (void)data;
    for (Value *value = values(object); value < values(object) + WIDTH; value++) {
        if (is_reference(value)) OK(tenure_visit(scanner, &value->as, TENURE_WIDE, 1));
    }
}

/* ---- Owned memory ---- */

typedef struct Owner {
    tenure_header header;
    Value *buffer;
    tenure_owner owner;
} Owner;

static void scan_one_by_one(void *object, tenure_scanner *scanner, void *data) {
    CHECK(data == &buffers);
    Value *buffer = ((Owner *)object)->buffer;
    for (size_t i = 0; buffer && i < WIDTH; i++) {
        if (is_reference(&buffer[i])) OK(tenure_visit(scanner, &buffer[i].as, TENURE_WIDE, 1));
    }
}

static void scan_as_elements(void *object, tenure_scanner *scanner, void *data) {
    CHECK(data == &buffers);
    Value *buffer = ((Owner *)object)->buffer;
    if (buffer) OK(tenure_visit_elements(scanner, buffer, values_type, WIDTH));
}

/* A scan of a buffer that has been freed would find references that cannot be followed. */
static void free_buffer(void *object, void *data) {
    (void)data;
    Value *buffer = ((Owner *)object)->buffer;
    if (!buffer) return;
    for (size_t i = 0; i < WIDTH; i++) ((volatile Value *)buffer)[i] = (Value){.as.number = (uintptr_t)containers + 8, .tag.of_1 = 4};
    free(buffer);
    buffers--;
}

/* Now and then the buffer moves, as it would in realloc. */
static void put_owned(tenure_mutator *m, void *container, size_t i, Cell *cell) {
    Owner *owner = container;
    tenure_write_owned(m, owner, &owner->owner);
    if (!owner->buffer || below(8) == 0) {
        Value *buffer = calloc(WIDTH, sizeof(Value));
        CHECK(buffer);
        if (owner->buffer) memcpy(buffer, owner->buffer, WIDTH * sizeof(Value));
        free_buffer(owner, NULL);
        owner->buffer = buffer;
        buffers++;
    }
    owner->buffer[i] = value_for(cell);
}

static Cell *get_owned(tenure_mutator *m, void *container, size_t i) {
    Value *value = &((Owner *)container)->buffer[i];
    return (void)m, is_reference(value) ? value->as.cell : NULL;
}

#define OWNER(scan) \
    .size = sizeof(Owner), .scan_owned = scan, .scan_data = &buffers, .owner_offset = offsetof(Owner, owner), .destroy = free_buffer

/* Owned memory may be a part of the object that its layout leaves out. */
typedef struct OwnerOfItself {
    tenure_header header;
    Value values[WIDTH];
    tenure_owner owner;
} OwnerOfItself;

static void put_in_itself(tenure_mutator *m, void *container, size_t i, Cell *cell) {
    OwnerOfItself *owner = container;
    tenure_write_owned(m, owner, &owner->owner);
    owner->values[i] = value_for(cell);
}

/* ---- Copies as the only stores ---- */

static void copy_slots(tenure_mutator *m, void *to, const void *from, size_t count) {
    if (kind->layout.element_union_count) OK(tenure_copy_elements(m, to, from, type, count));
    else OK(tenure_copy(m, to, from, kind->layout.element_slots->kind, count));
}

/* Rotates the elements both ways by copies that overlap, and replaces one on the way. */
static void put_by_copies(tenure_mutator *m, void *container, size_t i, Cell *cell) {
    size_t size = type->element_size;
    char *first = (char *)container + sizeof(tenure_array), *last = first + (WIDTH - 1) * size;
    union {
        Value value;
        Cell *wide;
        tenure_narrow narrow;
        uint64_t tagged;
    } fresh, spare;
    if (kind->layout.element_union_count) fresh.value = value_for(cell);
    else if (kind->layout.element_slots->kind == TENURE_WIDE) fresh.wide = cell;
    else if (kind->layout.element_slots->kind == TENURE_TAGGED) fresh.tagged = (uintptr_t)cell;
    else fresh.narrow = tenure_compress(m, cell);
    memcpy(&spare, first, size);
    copy_slots(m, first, first + size, WIDTH - 1);
    copy_slots(m, last, &spare, 1);
    copy_slots(m, first + (i + WIDTH - 1) % WIDTH * size, &fresh, 1);
    memcpy(&spare, last, size);
    copy_slots(m, first + size, first, WIDTH - 1);
    copy_slots(m, first, &spare, 1);
    copy_slots(m, first, last, 0);
}

static Cell *get_narrow(tenure_mutator *m, void *container, size_t i) {
    return tenure_load_narrow(m, (tenure_narrow *)(void *)((tenure_array *)container + 1) + i);
}

static Cell *get_word(tenure_mutator *m, void *container, size_t i) {
    return (void)m, (Cell *)(uintptr_t)tenure_load_tagged((uint64_t *)(void *)pointers(container) + i);
}

/* ---- The shuffle ---- */

#define KIND(title, putter, getter, ...) {.name = title, .put = putter, .get = getter, __VA_ARGS__}

static const Kind kinds[] = {
    KIND("Immovable", put_plain, get_plain, .layout = {PLAIN, .flags = TENURE_IMMOVABLE}),
    KIND("ImmovableArray", put_plain, get_plain, .layout = {ARRAY_OF(void *, TENURE_WIDE), .flags = TENURE_IMMOVABLE}),
    KIND("Aligned", put_plain, get_plain, .layout = {PLAIN, .alignment = 16}),
    KIND("AlignedArray", put_plain, get_plain, .layout = {ARRAY_OF(void *, TENURE_WIDE), .alignment = 16}),
    KIND("AlignedImmovable", put_plain, get_plain, .layout = {PLAIN, .flags = TENURE_IMMOVABLE, .alignment = 16}),
    KIND("WithNil", put_or_nil, get_or_nil, .layout = {PLAIN}),
    KIND("Static", put_root, get_plain, .layout = {PLAIN}, .is_static = true),
    KIND("PastTheHeader", put_tagged, get_tagged, .layout = {ARRAY_OF(uint64_t, TENURE_TAGGED)}, .options.tagged_offset = 8),
    KIND("BoxedPastTheHeader", put_tagged, get_tagged, .layout = {ARRAY_OF(uint64_t, TENURE_TAGGED)},
         .options = {.tags = &nan_boxes, .tagged_offset = 8}),
    KIND("Unions", put_union, get_union, .layout = {.size = 8 + WIDTH * sizeof(Value), .unions = fixed_values, .union_count = WIDTH}),
    KIND("TagsOf1", put_union, get_union, .layout = {VALUES(1)}),
    KIND("TagsOf2", put_union, get_union, .layout = {VALUES(2)}),
    KIND("TagsOf4", put_union, get_union, .layout = {VALUES(4)}),
    KIND("TagsOf8", put_union, get_union, .layout = {VALUES(8)}),
    KIND("ScannedInPauses", put_union, get_union,
         .layout = {.size = 8 + WIDTH * sizeof(Value), .scan = scan_values, .flags = TENURE_SCAN_IN_PAUSES}),
    KIND("Owner", put_owned, get_owned, .layout = {OWNER(scan_one_by_one)}),
    KIND("OwnerOfElements", put_owned, get_owned, .layout = {OWNER(scan_as_elements)}),
    KIND("ImmovableOwner", put_owned, get_owned, .layout = {OWNER(scan_one_by_one), .flags = TENURE_IMMOVABLE}),
    KIND("OwnerOfItself", put_in_itself, get_union,
         .layout = {.size = sizeof(OwnerOfItself), .scan_owned = scan_values, .owner_offset = offsetof(OwnerOfItself, owner)}),
    KIND("CopiedWide", put_by_copies, get_plain, .layout = {ARRAY_OF(void *, TENURE_WIDE)}),
    KIND("CopiedNarrow", put_by_copies, get_narrow, .layout = {ARRAY_OF(tenure_narrow, TENURE_NARROW)}),
    KIND("CopiedTagged", put_by_copies, get_word, .layout = {ARRAY_OF(uint64_t, TENURE_TAGGED)}),
    KIND("CopiedElements", put_by_copies, get_union, .layout = {VALUES(1)}),
};

static void put(tenure_mutator *m, size_t place, Cell *value) {
    kind->put(m, containers->at[place / WIDTH], place % WIDTH, value);
    model[place] = value ? value->value : 0;
}

static Cell *get(tenure_mutator *m, size_t place) { return kind->get(m, containers->at[place / WIDTH], place % WIDTH); }

/* A new container takes the cells of the old one, if there is one. */
static void renew(tenure_mutator *m, size_t index) {
    void *fresh = type->element_size ? array(m, type, WIDTH) : fixed(m, type), *old = containers->at[index];
    for (size_t i = 0; i < WIDTH; i++) kind->put(m, fresh, i, old ? kind->get(m, old, i) : NULL);
    set(m, &containers, index, fresh);
    birthplaces[index] = ~(uintptr_t)fresh;
}

static void compare_and_shuffle(tenure_mutator *m) {
    for (size_t i = 0; i < instances; i++) {
        void *container = containers->at[i];
        CHECK(tenure_type_of(container) == type && tenure_type_data(type) == kind);
        if (kind->layout.alignment == 16) CHECK((uintptr_t)container % 16 == 0);
        moves += birthplaces[i] != ~(uintptr_t)container;
        for (size_t place = i * WIDTH; place < (i + 1) * WIDTH; place++) {
            Cell *value = get(m, place);
            CHECK(value ? tenure_type_of(value) == cell_type && value->value == model[place] : !model[place]);
        }
    }
    /* The swaps come first, with no safepoint, so that they hide cells from a marking that has only begun. */
    for (size_t i = 0; i < instances / 4; i++) {
        size_t a = below(instances * WIDTH), b = below(instances * WIDTH);
        Cell *from_a = get(m, a);
        put(m, a, get(m, b));
        put(m, b, from_a);
    }
    for (size_t i = 0; i < instances / 4; i++) {
        put(m, below(instances * WIDTH), below(4) ? cell(m, ++last_value) : NULL);
        if (i % 2 && !kind->is_static) renew(m, below(instances));
    }
}

static void exercise(void) {
    tenure_mutator *m = open_heap(kind->options);
    tenure_layout layout = kind->layout;
    layout.name = kind->name;
    layout.data = (void *)kind;
    type = define(layout);
    if (layout.scan_owned == scan_as_elements) values_type = define((tenure_layout){.name = "Values", VALUES(1)});
    tag_size = layout.element_unions ? layout.element_unions->tag_size : 1;
    tenure_init_static(&nil, cell_type);
    moves = 0;

    containers = array(m, table_type, instances);
    tenure_frame frame;
    tenure_push(m, &frame, &containers, TENURE_WIDE, 1);
    Plain *statics = calloc(instances, sizeof(Plain));
    CHECK(statics);
    for (size_t i = 0; i < instances && kind->is_static; i++) {
        tenure_init_static(&statics[i], type);
        set(m, &containers, i, &statics[i]);
        birthplaces[i] = ~(uintptr_t)&statics[i];
    }
    if (kind->is_static) OK(tenure_set_root_callback(m, report_statics, statics));
    for (size_t i = 0; i < instances; i++) {
        if (!kind->is_static) renew(m, i);
        for (size_t j = 0; j < WIDTH; j++) put(m, i * WIDTH + j, j % 2 ? cell(m, ++last_value) : NULL);
    }

    through_every_pause(m, compare_and_shuffle);
    CHECK(kind->is_static || layout.flags & TENURE_IMMOVABLE ? moves == 0 : moves > instances / 2);
    OK(tenure_collect(m));
    CHECK(buffers == (layout.destroy ? instances : 0));
    close_heap(m);
    CHECK(buffers == 0);
    free(statics);
}

/* Many times the heap's size, in objects that cannot move and of which a few stay. */
static void immovable_objects_give_their_room_back(void) {
    tenure_mutator *m = open_heap((tenure_options){0});
    type = define((tenure_layout){.name = "Bytes", .shape = TENURE_ARRAY, .size = 16, .element_size = 1, .flags = TENURE_IMMOVABLE});
    containers = array(m, table_type, 64);
    tenure_frame frame;
    tenure_push(m, &frame, &containers, TENURE_WIDE, 1);
    for (size_t left = 3 * statistics().max_heap, length; left > (length = 1 + below(8000)); left -= length) {
        tenure_array *bytes = array(m, type, length);
        CHECK(bytes->length == length && !((char *)(bytes + 1))[length - 1]);
        memset(bytes + 1, 0xff, length);
        if (below(50) == 0) set(m, &containers, below(64), bytes);
    }
    close_heap(m);
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    CHECK((model = calloc(instances * WIDTH, sizeof *model)) && (birthplaces = calloc(instances, sizeof *birthplaces)));
    for (kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        fprintf(stderr, "%s\n", kind->name);
        exercise();
    }
    if (!is_checking) immovable_objects_give_their_room_back();
    puts("passed");
}
