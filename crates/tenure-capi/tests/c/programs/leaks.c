/* For LeakSanitizer: an allocation that only a live object points to is no leak. */

#include <sanitizer/lsan_interface.h>

#include "check.h"

static void scrub_stack(void) {
    volatile char stack[1 << 16];
    for (size_t i = 0; i < sizeof stack; i++) stack[i] = 0;
}

int main(int argc, const char *argv[]) {
    tenure_mutator *m = start(argc, argv, NULL);
    Cell *owners[100];
    CHECK(tenure_reserve(m, sizeof owners * 3) == TENURE_OK);
    for (int i = 0; i < 100; i++) {
        owners[i] = tenure_try_alloc(m, cell_type, sizeof(Cell));
        owners[i]->value = (uintptr_t)malloc(100);
    }
    scrub_stack();
    CHECK(!__lsan_do_recoverable_leak_check());
    for (int i = 0; i < 100; i++) free((void *)(uintptr_t)owners[i]->value);
    return finish(m);
}
