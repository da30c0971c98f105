/* How threads and the process end on Windows, and its fibres. It needs conservative roots. */

#include "system.h"

#include "watch.h"

static tenure_mutator *main_mutator, *handed_over;

/* Runs a thread to its end, and checks that the heap still collects. */
static void run(LPTHREAD_START_ROUTINE work) {
    OK(tenure_park(main_mutator));
    HANDLE thread = CreateThread(NULL, 0, work, NULL, 0, NULL);
    CHECK(thread && WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0 && CloseHandle(thread));
    OK(tenure_unpark(main_mutator));
    uint64_t before = statistics().full.count;
    OK(tenure_collect(main_mutator));
    CHECK(statistics().full.count > before);
}

static void report(tenure_scanner *scanner, void *slot) { tenure_visit(scanner, slot, TENURE_WIDE, 1); }

/* The system frees the stack, so a pause that read these roots would fault. */
static _Noreturn void exit_with_roots_on_the_stack(bool parks) {
    tenure_mutator *m = handed_over = tenure_attach(heap);
    Cell *framed = cell(m, 1), *reported = cell(m, 2);
    tenure_frame frame;
    tenure_push(m, &frame, &framed, TENURE_WIDE, 1);
    OK(tenure_set_root_callback(m, report, &reported));
    if (parks) OK(tenure_park(m));
    ExitThread(0);
}

static DWORD WINAPI exit_active(void *unused) { (void)unused, exit_with_roots_on_the_stack(false); }
static DWORD WINAPI exit_parked(void *unused) { (void)unused, exit_with_roots_on_the_stack(true); }

static bool has_detached;

static void WINAPI use_and_detach(void *m) {
    cell(m, 5);
    OK(tenure_collect(m));
    has_detached = tenure_detach(m) == TENURE_OK;
}

static DWORD WINAPI leave_it_to_a_callback(void *unused) {
    CHECK(FlsSetValue(FlsAlloc(use_and_detach), tenure_attach(heap)));
    return (DWORD)(uintptr_t)unused;
}

static void threads_end_in_every_way(void) {
    run(exit_active);
    run(exit_parked);
    OK(tenure_park(main_mutator));
    OK(tenure_unpark(handed_over));
    OK(tenure_detach(handed_over));
    OK(tenure_unpark(main_mutator));
    run(leave_it_to_a_callback);
    CHECK(has_detached);
}

static void calls_keep_the_last_error(tenure_mutator *m) {
    SetLastError(4242);
    CHECK(tenure_dump_heap(m, "missing/heap.hprof") == TENURE_SYSTEM_ERROR && GetLastError() == 4242);
    CHECK(tenure_collect(m) == TENURE_OK && GetLastError() == 4242);
}

static void declare_stack(tenure_mutator *m) {
    ULONG_PTR start, end;
    GetCurrentThreadStackLimits(&start, &end);
    OK(tenure_set_native_stack(m, (void *)start, end - start));
}

static void WINAPI on_a_fibre(void *caller) {
    declare_stack(main_mutator);
    Hidden hidden = hide(main_mutator, 0, 0);
    volatile uintptr_t local = reveal(hidden);
    shake(main_mutator);
    CHECK(has_stayed(0, hidden) && local);
    SwitchToFiber(caller);
}

static void a_fibres_stack_is_a_root(tenure_mutator *m) {
    void *fibre = CreateFiber(1 << 20, on_a_fibre, ConvertThreadToFiber(NULL));
    CHECK(fibre && !watched[0]);
    SwitchToFiber(fibre);
    declare_stack(m);
    CHECK(watched[0]);
    DeleteFiber(fibre);
}

static HANDLE is_in_pause;

static void stay_in_the_pause(tenure_scanner *scanner, void *unused) {
    (void)scanner, (void)unused;
    SetEvent(is_in_pause);
    Sleep(INFINITE);
}

static DWORD WINAPI collect_for_ever(void *unused) {
    tenure_mutator *m = tenure_attach(heap);
    OK(tenure_set_root_callback(m, stay_in_the_pause, unused));
    return tenure_collect(m);
}

/* Clearing up after this thread would wait for a pause whose thread the system has killed. */
static _Noreturn void exit_during_a_pause(tenure_mutator *m) {
    Cell *framed = cell(m, 6);
    tenure_frame frame;
    tenure_push(m, &frame, &framed, TENURE_WIDE, 1);
    OK(tenure_park(m));
    CHECK((is_in_pause = CreateEventW(NULL, FALSE, FALSE, NULL)) && CreateThread(NULL, 0, collect_for_ever, NULL, 0, NULL));
    WaitForSingleObject(is_in_pause, INFINITE);
    puts("passed");
    exit(0);
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    tenure_mutator *m = main_mutator = open_watched((tenure_options){0});
    threads_end_in_every_way();
    calls_keep_the_last_error(m);
    a_fibres_stack_is_a_root(m);
    exit_during_a_pause(m);
}
