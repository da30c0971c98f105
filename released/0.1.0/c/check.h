/* What the test programs share. Each takes the heap's flags as its arguments, and prints "passed". */

#include <stdio.h>
#include <stdlib.h>
#include <tenure.h>

#define CHECK(claim) ((claim) ? (void)0 : fail(__FILE__, __LINE__, #claim))
#define OK(call) CHECK((call) == TENURE_OK)

_Noreturn static inline void fail(const char *file, int line, const char *claim) {
    fprintf(stderr, "%s:%d: %s is false (last error: %s)\n", file, line, claim, tenure_error_message());
    exit(1);
}

typedef struct Cell {
    tenure_header header;
    uint64_t value;
    struct Cell *next;
} Cell;

static tenure_heap *heap;
static const tenure_type *cell_type;

static inline const tenure_type *define(tenure_layout layout) {
    const tenure_type *type = tenure_type_new(heap, &layout);
    CHECK(type);
    return type;
}

static inline tenure_mutator *start(int argc, const char *argv[], const tenure_tags *tags) {
    CHECK(heap = tenure_heap_new(&(tenure_options){.flags = argv + 1, .flag_count = argc - 1, .tags = tags}));
    tenure_slot next = {offsetof(Cell, next), TENURE_WIDE};
    cell_type = define((tenure_layout){.name = "Cell", .size = sizeof(Cell), .slots = &next, .slot_count = 1});
    tenure_mutator *m = tenure_attach(heap);
    CHECK(m);
    return m;
}

static inline Cell *cell(tenure_mutator *m, uint64_t value) {
    Cell *cell = tenure_alloc(m, cell_type, sizeof(Cell));
    CHECK(cell && !cell->next);
    cell->value = value;
    return cell;
}

static inline int finish(tenure_mutator *m) {
    OK(tenure_detach(m));
    tenure_heap_free(heap);
    puts("passed");
    return 0;
}
