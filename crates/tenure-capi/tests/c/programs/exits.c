/* Threads end in every way that C allows, and none of them holds up a collection or leaves it a dead stack to read. */

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

static tenure_mutator *main_mutator, *handed_over;
static pthread_key_t key;
static int last_round;
static _Thread_local int rounds;

static void report(tenure_scanner *scanner, void *slot) { tenure_visit(scanner, slot, TENURE_WIDE, 1); }

/* Runs a thread on a stack that is then overwritten, and checks that the heap still collects. */
static void *run(void *(*work)(void *)) {
    static _Alignas(16384) char stack[1 << 20];
    pthread_attr_t attributes;
    pthread_t thread;
    void *result;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstack(&attributes, stack, sizeof stack));
    OK(tenure_park(main_mutator));
    CHECK(!pthread_create(&thread, &attributes, work, NULL) && !pthread_join(thread, &result));
    memset(stack, 0x58, sizeof stack);
    OK(tenure_unpark(main_mutator));

    tenure_statistics before, after;
    OK(tenure_heap_statistics(heap, &before));
    OK(tenure_collect(main_mutator));
    OK(tenure_heap_statistics(heap, &after));
    CHECK(after.full.count == before.full.count + 1);
    return result;
}

static void exit_with_roots_on_the_stack(bool parks) {
    tenure_mutator *m = handed_over = tenure_attach(heap);
    Cell *framed = cell(m, 1), *reported = cell(m, 2);
    tenure_frame frame;
    tenure_push(m, &frame, &framed, TENURE_WIDE, 1);
    OK(tenure_set_root_callback(m, report, &reported));
    if (parks) OK(tenure_park(m));
    pthread_exit(NULL);
}

static void *exit_active(void *unused) { return exit_with_roots_on_the_stack(false), unused; }
static void *exit_parked(void *unused) { return exit_with_roots_on_the_stack(true), unused; }

static Cell *global, *reported_global;

static void *hand_over_lasting_roots(void *unused) {
    static tenure_frame frame;
    tenure_mutator *m = handed_over = tenure_attach(heap);
    tenure_push(m, &frame, &global, TENURE_WIDE, 1);
    OK(tenure_set_root_callback(m, report, &reported_global));
    global = cell(m, 3), reported_global = cell(m, 4);
    OK(tenure_park(m));
    return unused;
}

static void detach_handed_over(void) {
    OK(tenure_park(main_mutator));
    OK(tenure_unpark(handed_over));
    OK(tenure_detach(handed_over));
    OK(tenure_unpark(main_mutator));
}

static void use_in_a_late_round(void *m) {
    if (++rounds < last_round && !pthread_setspecific(key, m)) return;
    OK(tenure_park(m));
    CHECK(tenure_collect(m) == TENURE_WRONG_THREAD && strstr(tenure_error_message(), "tenure_unpark"));
    OK(tenure_unpark(m));
    cell(m, 5);
    OK(tenure_collect(m));
    OK(tenure_detach(m));
}

static void attach_and_stay(void *unused) { (void)unused, cell(tenure_attach(heap), 6); }
static void *set_key_to_a_mutator(void *unused) { return pthread_setspecific(key, tenure_attach(heap)), unused; }
static void *set_key_only(void *unused) { return pthread_setspecific(key, &key), unused; }

static atomic_bool has_collected;

/* The collection writes the log, and a write is a cancellation point. */
static void *collect_while_cancelled(void *unused) {
    tenure_mutator *m = tenure_attach(heap);
    pthread_cancel(pthread_self());
    has_collected = tenure_collect(m) == TENURE_OK;
    pthread_testcancel();
    return unused;
}

int main(int argc, const char *argv[]) {
    main_mutator = start(argc, argv, NULL);
    run(exit_active);
    run(exit_parked);
    detach_handed_over();
    run(hand_over_lasting_roots);
    for (int i = 0; i < 100000; i++) cell(main_mutator, 0);
    CHECK(global->value == 3 && reported_global->value == 4);
    detach_handed_over();

    CHECK(!pthread_key_create(&key, use_in_a_late_round));
    for (last_round = 1; last_round <= 4; last_round++) run(set_key_to_a_mutator);
    CHECK(!pthread_key_create(&key, attach_and_stay));
    run(set_key_only);
    CHECK(run(collect_while_cancelled) == PTHREAD_CANCELED && has_collected);
    return finish(main_mutator);
}
