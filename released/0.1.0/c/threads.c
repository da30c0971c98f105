/* Threads swap chains of cells through the slots of one shared table, while each keeps a list of its own. */

#include <pthread.h>

#include "check.h"

enum { THREADS = 4, SLOTS = 2000, ROUNDS = 100000 };

typedef struct Table {
    tenure_array array;
    tenure_narrow slots[];
} Table;

static tenure_handle *shared;

static void *work(void *argument) {
    uint64_t state = (uintptr_t)argument, kept = 0;
    tenure_mutator *m = tenure_attach(heap);
    CHECK(m);
    struct {
        Table *table;
        Cell *own, *tail;
    } roots = {tenure_handle_get(m, shared), NULL, NULL};
    tenure_frame frame;
    tenure_push(m, &frame, &roots, TENURE_WIDE, 3);

    for (int round = 0; round < ROUNDS; round++) {
        state = state * 6364136223846793005 + 1;
        roots.tail = cell(m, ~state);
        Cell *head = cell(m, state);
        head->next = roots.tail;
        tenure_narrow *from = &roots.table->slots[(state >> 20) % SLOTS], *to = &roots.table->slots[(state >> 40) % SLOTS];
        Cell *moved = tenure_load_narrow(m, from);
        CHECK(!moved || moved->value == ~((Cell *)tenure_load(&moved->next))->value);
        tenure_store_narrow(m, from, head);
        tenure_store_narrow(m, to, moved);
        if (round % 1000 == 0) {
            Cell *own = cell(m, kept++);
            own->next = roots.own;
            roots.own = own;
            OK(tenure_park(m));
            OK(tenure_unpark(m));
        }
    }
    for (Cell *own = roots.own; own; own = own->next) CHECK(own->value == --kept);
    CHECK(kept == 0);
    OK(tenure_detach(m));
    return NULL;
}

int main(int argc, const char *argv[]) {
    tenure_mutator *m = start(argc, argv, NULL);
    const tenure_type *table = define((tenure_layout){.name = "Table", .shape = TENURE_ARRAY, .size = sizeof(Table),
        .element_size = sizeof(tenure_narrow), .element_slots = &(tenure_slot){0, TENURE_NARROW}, .element_slot_count = 1});
    shared = tenure_handle_new(m, tenure_alloc_array(m, table, SLOTS));
    Cell *waiting = cell(m, 42);
    tenure_frame frame;
    tenure_push(m, &frame, &waiting, TENURE_WIDE, 1);

    OK(tenure_park(m));
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
    OK(tenure_unpark(m));

    tenure_statistics statistics;
    OK(tenure_heap_statistics(heap, &statistics));
    CHECK(waiting->value == 42 && statistics.young.count > 0 && statistics.promoted > 0);
    tenure_pop(m, &frame);
    tenure_handle_free(shared);
    return finish(m);
}
