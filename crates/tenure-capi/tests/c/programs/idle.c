/* A long list dies, and slices of idle time are all that the heap gets to find that out. */

#include "check.h"

static size_t used(void) {
    tenure_statistics statistics;
    OK(tenure_heap_statistics(heap, &statistics));
    return statistics.used;
}

int main(int argc, const char *argv[]) {
    tenure_mutator *m = start(argc, argv, NULL);
    Cell *list = NULL;
    tenure_frame frame;
    tenure_push(m, &frame, &list, TENURE_WIDE, 1);
    for (uint64_t value = 0; value < 500000; value++) {
        Cell *head = cell(m, value);
        head->next = list;
        list = head;
    }
    tenure_store(m, &list->next, NULL);
    CHECK(used() > 10 << 20);

    bool wants_more = true;
    for (int slices = 0; wants_more; slices++) {
        CHECK(slices < 1000);
        OK(tenure_collect_idle(m, 200000000, &wants_more));
    }
    CHECK(used() < 1 << 20 && list->value == 499999);
    OK(tenure_collect_idle(m, UINT64_MAX, NULL));
    CHECK(tenure_collect_idle(NULL, 0, &wants_more) == TENURE_NULL_POINTER);
    tenure_pop(m, &frame);
    return finish(m);
}
