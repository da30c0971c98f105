/* Conservative roots under AddressSanitizer, which moves variables whose address is taken to frames off the stack. */

#include <pthread.h>
#include <sanitizer/asan_interface.h>

#include "watch.h"

const char *__asan_default_options(void) { return "detect_stack_use_after_return=1"; }

static void *collect(void *data) {
    tenure_mutator *m = tenure_attach(heap);
    CHECK(m);
    shake(m);
    OK(tenure_detach(m));
    return data;
}

static void collect_on_another_thread(void *data) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, collect, data) && !pthread_join(thread, NULL));
}

static void while_parked(tenure_mutator *m) { OK(tenure_while_parked(m, collect_on_another_thread, NULL)); }

static void between_park_and_unpark(tenure_mutator *m) {
    OK(tenure_park(m));
    collect_on_another_thread(NULL);
    OK(tenure_unpark(m));
}

static NOINLINE void plant(uintptr_t *word, Hidden hidden) { *word = reveal(hidden); }

static NOINLINE bool is_kept_in_a_fake_frame(tenure_mutator *m, Step pause, bool is_planted) {
    uintptr_t words[20] = {0};
    CHECK(__asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(), words, NULL, NULL));
    Hidden hidden = hide(m, 0, 0);
    if (is_planted) plant(&words[19], hidden);
    wipe_stack();
    pause(m);
    plant(&words[19], ~(Hidden)0);
    return has_stayed(0, hidden);
}

static void *on_this_thread(void *data) {
    tenure_mutator *m = tenure_attach(heap);
    CHECK(m);
    const Step pauses[] = {shake, while_parked, between_park_and_unpark};
    for (size_t i = 0; i < COUNT(pauses); i++) CHECK(is_kept_in_a_fake_frame(m, pauses[i], true));
    CHECK(!is_kept_in_a_fake_frame(m, shake, false));
    OK(tenure_detach(m));
    return data;
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    OK(tenure_detach(open_watched((tenure_options){0})));
    on_this_thread(NULL);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, on_this_thread, NULL) && !pthread_join(thread, NULL));
    close_watched(tenure_attach(heap));
    puts("passed");
}
