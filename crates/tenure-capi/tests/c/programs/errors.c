#define _POSIX_C_SOURCE 200809L
#define NDEBUG

#ifdef _WIN32
#include <process.h>
#define setenv(name, value, overwrites) _putenv_s(name, value)
#else
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "check.h"

static tenure_heap *with_flag(const char *flag) {
    return tenure_heap_new(&(tenure_options){.flags = &flag, .flag_count = 1});
}

static size_t limit_of(tenure_options options) {
    tenure_heap *made = tenure_heap_new(&options);
    tenure_statistics statistics;
    OK(tenure_heap_statistics(made, &statistics));
    tenure_heap_free(made);
    return statistics.max_heap;
}

static void options(void) {
    REFUSES_NULL(!tenure_heap_new(NULL));
    REFUSES_NULL(!tenure_heap_new(&(tenure_options){.flag_count = 1}));
    REFUSES_NULL(!with_flag(NULL));
    REFUSED(!with_flag("-XX:+AlwaysPretouch"), TENURE_BAD_OPTION, "-XX:+AlwaysPreTouch");
    REFUSED(!with_flag("-Xmx\xff"), TENURE_BAD_OPTION, "UTF-8");
    REFUSED(!tenure_heap_new(&(tenure_options){.tags = &(tenure_tags){7, 0, 0, 0xff0}}), TENURE_BAD_LAYOUT, "mask");

    CHECK(setenv("TENURE_OPTIONS", "-Xmx4m", 1) == 0);
    const char *larger = "-Xmx6m";
    CHECK(limit_of((tenure_options){.env_flags = true}) == 4 << 20);
    CHECK(limit_of((tenure_options){.flags = &larger, .flag_count = 1, .env_flags = true}) == 6 << 20);
}

static void other_headers(void) {
    tenure_options options = {0};
    REFUSED(!tenure_heap_new_sized(&options, sizeof options, 0), TENURE_WRONG_VERSION, "rebuild");
    REFUSED(!tenure_heap_new_sized(&options, 8, TENURE_CONTRACT_VERSION), TENURE_WRONG_VERSION, "tenure_options");
    REFUSED(!tenure_type_new_sized(heap, &(tenure_layout){0}, 8), TENURE_WRONG_VERSION, "tenure_layout");
    REFUSED(tenure_heap_statistics_sized(heap, &(tenure_statistics){0}, 8), TENURE_WRONG_VERSION, "tenure_statistics");
    CHECK(tenure_get_contract()->size == sizeof(tenure_contract));
    CHECK(tenure_get_contract()->top_offset == offsetof(tenure_mutator, top));
}

static void layouts(void) {
    REFUSES_NULL(!tenure_type_new(heap, NULL));
    REFUSES_NULL(!tenure_type_new(NULL, &(tenure_layout){.name = "T", .size = 8}));
    REFUSES_NULL(!tenure_type_new(heap, &(tenure_layout){.size = 8}));
    REFUSES_NULL(!tenure_type_new(heap, &(tenure_layout){.name = "T", .size = 16, .slot_count = 1}));
    BAD_LAYOUT("size is 4", .size = 4);
    BAD_LAYOUT("shape", .size = 8, .shape = 9);
    BAD_LAYOUT("no TENURE_ARRAY", .size = 16, .element_size = 8);
    BAD_LAYOUT("no kind", .size = 16, .slots = &(tenure_slot){8, 9}, .slot_count = 1);
    BAD_LAYOUT("aligned", .size = 24, .slots = &(tenure_slot){10, TENURE_WIDE}, .slot_count = 1);
}

static void null_pointers(tenure_mutator *m) {
    REFUSES_NULL(!tenure_attach(NULL));
    REFUSES_NULL(tenure_detach(NULL) && tenure_unpark(NULL) && tenure_park(NULL) && tenure_collect(NULL));
    REFUSES_NULL(!tenure_alloc_slow(NULL, 8) && tenure_log_card(m, NULL) && tenure_visit(NULL, NULL, TENURE_WIDE, 0));
    REFUSES_NULL(tenure_heap_statistics(heap, NULL) && tenure_pin(m, NULL) && !tenure_identity_hash(m, NULL));
    REFUSES_NULL(!tenure_handle_get(m, NULL) && !tenure_finalizers_pop(m, NULL) && tenure_external_resize(m, NULL, 1));
    tenure_error_clear();
    tenure_handle_free(NULL), tenure_finalizers_free(NULL), tenure_external_free(NULL), tenure_heap_free(NULL);
    OK(tenure_error_code());
}

static void misuse(tenure_mutator *m) {
    REFUSED(!tenure_alloc_slow(m, 12), TENURE_BAD_ARGUMENT, "multiple of 8");
    REFUSED(tenure_unpin(heap, cell(m, 0)), TENURE_BAD_ARGUMENT, "not pinned");
    REFUSED(!tenure_attach(heap), TENURE_WRONG_THREAD, "tenure_park");
    REFUSED(tenure_unpark(m), TENURE_WRONG_THREAD, "active already");

    tenure_handle *handle = tenure_handle_new(m, NULL);
    OK(tenure_park(m));
    REFUSED(tenure_collect(m), TENURE_WRONG_THREAD, "tenure_unpark");
    tenure_heap *other_heap = with_flag("-Xmx8m");
    tenure_mutator *other = tenure_attach(other_heap);
    REFUSED(tenure_unpark(m), TENURE_WRONG_THREAD, "tenure_park");
    REFUSED(tenure_handle_set(other, handle, NULL), TENURE_PANIC, "another heap");
    tenure_heap_free(other_heap);
    OK(tenure_detach(other));
    OK(tenure_unpark(m));
    tenure_handle_free(handle);
}

static void sizes(tenure_mutator *m) {
    for (size_t size = 8; size <= 40; size++) {
        const tenure_type *odd = define((tenure_layout){.name = "Odd", .size = size});
        uintptr_t first = (uintptr_t)tenure_alloc(m, odd, size), second = (uintptr_t)tenure_try_alloc(m, odd, size);
        CHECK(first && second && first % 8 == 0 && second % 8 == 0);
    }
    const tenure_type *array = define((tenure_layout){.name = "A", .shape = TENURE_ARRAY, .size = 16, .element_size = 1});
    const size_t wrong[] = {0, 8, sizeof(Cell) + 1, SIZE_MAX};
    for (int i = 0; i < 4; i++) REFUSED(!tenure_alloc(m, cell_type, wrong[i]), TENURE_BAD_ARGUMENT, "has 24 bytes");
    REFUSED(!tenure_try_alloc(m, array, 16), TENURE_BAD_ARGUMENT, "tenure_alloc_array");
    REFUSED(!tenure_alloc_array(m, cell_type, 1), TENURE_BAD_ARGUMENT, "no array");
    REFUSES_NULL(!tenure_alloc(m, NULL, 8) && !tenure_try_alloc_array(m, NULL, 1));
    OK(tenure_collect(m));
}

static void push_no_kind(tenure_mutator *m) { tenure_push(m, &(tenure_frame){0}, NULL, 3, 0); }

static void compress_too_far(tenure_mutator *m) {
    OK(tenure_park(m));
    CHECK(m = tenure_attach(with_flag("-Xmx33g")));
    tenure_compress(m, m);
}

#ifdef _WIN32
/* The program starts again, and its environment says at which call of this to go wrong. */
static void aborts(void (*misuse)(tenure_mutator *), tenure_mutator *m) {
    static char setting[] = "MISUSE=0";
    const char *chosen = getenv("MISUSE"), *arguments[] = {"errors", __argv[1], "-Xmx8m", NULL};
    setting[7]++;
    if (chosen && *chosen == setting[7]) misuse(m), _Exit(0);
    if (chosen) return;
    const unsigned fail_fast = 0xc0000409;
    CHECK(!_putenv(setting) && (unsigned)_spawnv(_P_WAIT, _pgmptr, arguments) == fail_fast && !_putenv("MISUSE="));
}
#else
static void aborts(void (*misuse)(tenure_mutator *), tenure_mutator *m) {
    int status;
    if (fork() == 0) setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), misuse(m), _exit(0);
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
#endif

static void out_of_memory(tenure_mutator *m) {
    const tenure_type *bytes = define((tenure_layout){.name = "Bytes", .shape = TENURE_ARRAY, .size = 16, .element_size = 1});
    REFUSED(!tenure_alloc_array(m, bytes, SIZE_MAX - 3), TENURE_OUT_OF_MEMORY, "-Xmx");
    REFUSED(!tenure_external_new(m, 1 << 30), TENURE_OUT_OF_MEMORY, "-Xmx");

    Cell *list = NULL;
    tenure_frame frame;
    tenure_push(m, &frame, &list, TENURE_WIDE, 1);
    for (Cell *next; (next = tenure_alloc(m, cell_type, sizeof(Cell))); list = next) next->next = list;
    CHECK(tenure_error_code() == TENURE_OUT_OF_MEMORY && strstr(tenure_error_message(), "after a full collection"));
    tenure_pop(m, &frame);
    CHECK(tenure_alloc_array(m, bytes, 3 << 20));
}

int main(int argc, const char *argv[]) {
    options();
    tenure_mutator *m = start(argc, argv, NULL);
    other_headers();
    layouts();
    null_pointers(m);
    misuse(m);
    sizes(m);
    aborts(push_no_kind, m);
    /* With 32 bits, a narrow slot reaches every address. */
    if (sizeof(void *) == 8) aborts(compress_too_far, m);
    out_of_memory(m);
    return finish(m);
}
