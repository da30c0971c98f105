/* For the released header, whose structs are shorter. Each ends where memory does, so the library cannot read on. */

#define _DEFAULT_SOURCE

#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

_Static_assert(sizeof(tenure_options) == 32 && sizeof(tenure_layout) == 80, "this is not the released header");

static void *at_the_edge(const void *contents, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    CHECK(pages != MAP_FAILED && !mprotect(pages + page, page, PROT_NONE));
    return memcpy(pages + page - size, contents, size);
}

int main(int argc, const char *argv[]) {
    /* Code of that time left the padding after the last member as it found it. */
    tenure_options options;
    memset(&options, 0xff, sizeof options);
    options.flags = argv + 1;
    options.flag_count = argc - 1;
    options.tags = NULL;
    options.env_flags = false;
    CHECK(heap = tenure_heap_new(at_the_edge(&options, sizeof options)));
    tenure_slot next = {offsetof(Cell, next), TENURE_WIDE};
    tenure_layout layout = {.name = "Cell", .size = sizeof(Cell), .slots = at_the_edge(&next, sizeof next), .slot_count = 1};
    CHECK(cell_type = tenure_type_new(heap, at_the_edge(&layout, sizeof layout)));
    tenure_mutator *m = tenure_attach(heap);

    Cell *old = cell(m, 0);
    tenure_frame frame;
    tenure_push(m, &frame, &old, TENURE_WIDE, 1);
    OK(tenure_collect(m));
    for (uint64_t i = 1; i <= 500000; i++) {
        Cell *link = cell(m, i);
        link->next = old->next;
        if (i % 1000 == 0) tenure_store(m, &old->next, link);
    }
    uint64_t expected = 500000;
    for (Cell *link = old->next; link; link = link->next, expected -= 1000) CHECK(link->value == expected);

    tenure_statistics *statistics = at_the_edge(&(tenure_statistics){0}, sizeof *statistics);
    OK(tenure_heap_statistics(heap, statistics));
    CHECK(expected == 0 && statistics->young.count > 0 && tenure_get_contract()->version == TENURE_CONTRACT_VERSION);
    return finish(m);
}
