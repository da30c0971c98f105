/* Conservative roots on other stacks: those of threads that run, poll or are parked, of fibres, and of a forked child. */

#define _XOPEN_SOURCE 700

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "watch.h"

static atomic_int waiting;
static atomic_bool is_over;

static void wait_for_the_end(void *data) {
    (void)data;
    waiting++;
    while (!is_over) sched_yield();
}

static void poll_to_the_end(tenure_mutator *m) {
    for (waiting++; !is_over; sched_yield()) OK(tenure_safepoint(m));
}

/* The calls after tenure_park overwrite the frames and the registers that it saw. */
static void park_to_the_end(tenure_mutator *m) {
    OK(tenure_park(m));
    wipe_stack();
    wait_for_the_end(NULL);
    OK(tenure_unpark(m));
}

static void work_to_the_end(tenure_mutator *m) { OK(tenure_while_parked(m, wait_for_the_end, NULL)); }

static void allocate_to_the_end(tenure_mutator *m) {
    for (waiting++; !is_over; sched_yield()) {
        Cell *list = NULL;
        for (uint64_t i = 0; i < 10; i++) {
            Cell *link = cell(m, i);
            link->next = list;
            list = link;
        }
        for (uint64_t i = 10; i--; list = list->next) CHECK(list->value == i);
    }
}

static const Step ways[] = {poll_to_the_end, park_to_the_end, work_to_the_end, allocate_to_the_end};
enum { THREADS = COUNT(ways) };
static Hidden places[WATCHES];

/* One object is in a register, and the other in a frame by a pointer to its middle. */
static void *hold_two(void *data) {
    size_t way = (size_t)data, first = 2 * way, second = first + 1;
    tenure_mutator *m = tenure_attach(heap);
    CHECK(m);
    volatile uintptr_t in_frame = reveal((places[first] = hide(m, first, 10)) - 40);
    uintptr_t in_register = reveal(places[second] = hide(m, second, 0));
    __asm__ volatile("" : "+r"(in_register));
    ways[way](m);
    __asm__ volatile("" : "+r"(in_register));
    CHECK(in_frame && has_stayed(first, places[first]) && has_stayed(second, places[second]));
    OK(tenure_detach(m));
    return NULL;
}

/* This thread must not be the one that keeps them. */
static void all_have_stayed(tenure_mutator *m) {
    (void)m;
    for (size_t i = 0; i < 2 * THREADS; i++) CHECK(has_stayed(i, places[i]));
    wipe_stack();
}

static void join_all(void *threads) {
    for (size_t i = 0; i < THREADS; i++) CHECK(!pthread_join(((pthread_t *)threads)[i], NULL));
}

static NOINLINE void a_forked_child_keeps_its_locals(tenure_mutator *m) {
    Cell *local = cell(m, 5);
    pid_t child = fork();
    CHECK(child >= 0);
    tenure_store(m, &local->next, cell(m, 6));
    shake(m);
    CHECK(local->value == 5 && local->next->value == 6);
    if (!child) _exit(0);
    int status;
    OK(tenure_park(m));
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    OK(tenure_unpark(m));
}

static void other_threads_keep_their_locals(tenure_mutator *m) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        CHECK(!pthread_create(&threads[i], NULL, hold_two, (void *)i));
        for (; waiting <= (int)i; sched_yield()) OK(tenure_safepoint(m));
    }
    through_every_pause(m, all_have_stayed);
    a_forked_child_keeps_its_locals(m);
    all_have_stayed(m);
    is_over = true;
    OK(tenure_while_parked(m, join_all, threads));

    /* Their stacks have gone with them. */
    wipe_stack();
    OK(tenure_collect(m));
    for (size_t i = 0; i < 2 * THREADS; i++) CHECK(!watched[i]);
}

enum { FIBRES = 3, STACK_BYTES = 512 << 10 };

/* On the thread's own stack, or on the fibre's that `stack` points to, which it can declare only once it has attached. */
static void collect_as_another(void *stack) {
    tenure_mutator *m = tenure_attach(heap);
    CHECK(m);
    if (stack) OK(tenure_set_native_stack(m, stack, STACK_BYTES));
    shake(m);
    OK(tenure_detach(m));
}

static void a_parked_mutator_keeps_its_locals_while_its_thread_runs_another(tenure_mutator *m) {
    Hidden hidden = hide(m, 0, 0);
    volatile uintptr_t word = reveal(hidden);
    uint64_t pauses = statistics().young.count;
    OK(tenure_while_parked(m, collect_as_another, NULL));
    CHECK(statistics().young.count > pauses && word && has_stayed(0, hidden));
}

/* The last is the thread's own, whose stack is known only as far as the tests use it. */
static struct Fibre {
    ucontext_t context;
    char *stack;
    size_t bytes;
} fibres[FIBRES + 1];
static size_t running = FIBRES, turns;
static tenure_mutator *shared;

static void report_resting_fibres(tenure_scanner *scanner, void *data) {
    (void)data;
    for (size_t i = 0; i <= FIBRES; i++) {
        if (i == running) continue;
        OK(tenure_visit_ambiguous(scanner, &fibres[i].context, sizeof fibres[i].context));
        OK(tenure_visit_ambiguous(scanner, fibres[i].stack, fibres[i].bytes));
    }
}

static NOINLINE void switch_to(size_t next) {
    size_t last = running;
    if (last == FIBRES) {
        char *base = fibres[last].stack + fibres[last].bytes;
        fibres[last].stack = __builtin_frame_address(0);
        fibres[last].bytes = (size_t)(base - fibres[last].stack);
    }
    running = next;
    if (next < FIBRES) OK(tenure_set_native_stack(shared, fibres[next].stack, fibres[next].bytes));
    CHECK(!swapcontext(&fibres[last].context, &fibres[next].context));
}

static void run_fibre(void) {
    size_t self = running;
    Hidden hidden = hide(shared, self, 0);
    for (Cell *volatile local = (Cell *)reveal(hidden);; turns++) {
        if (turns % 4 == 0) OK(tenure_collect_young(shared));
        if (turns == 5) OK(tenure_while_parked(shared, collect_as_another, fibres[self].stack));
        CHECK(has_stayed(self, hidden) && local->next->value == 77);
        switch_to(self + 1);
    }
}

static void run_each_fibre(tenure_mutator *m) {
    Hidden hidden = hide(m, FIBRES, 0);
    volatile uintptr_t word = reveal(hidden);
    switch_to(0);
    CHECK(word && has_stayed(FIBRES, hidden));
}

static NOINLINE void fibres_keep_their_locals(tenure_mutator *m) {
    shared = m;
    for (struct Fibre *volatile fibre = fibres; fibre < fibres + FIBRES; fibre++) {
        CHECK((fibre->stack = calloc(1, fibre->bytes = STACK_BYTES)) && !getcontext(&fibre->context));
        fibre->context.uc_stack = (stack_t){.ss_sp = fibre->stack, .ss_size = fibre->bytes};
        makecontext(&fibre->context, run_fibre, 0);
    }
    fibres[FIBRES].stack = __builtin_frame_address(0);
    OK(tenure_set_root_callback(m, report_resting_fibres, NULL));
    through_every_pause(m, run_each_fibre);
    CHECK(turns > 5);
    OK(tenure_set_root_callback(m, NULL, NULL));
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    tenure_mutator *m = open_watched((tenure_options){0});
    other_threads_keep_their_locals(m);
    a_parked_mutator_keeps_its_locals_while_its_thread_runs_another(m);
    fibres_keep_their_locals(m);
    close_watched(m);
    puts("passed");
}
