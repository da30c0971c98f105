/* Loads the library named by the last argument, and unloads it while its threads run and a thread that used it lives. */

#define _GNU_SOURCE

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <tenure.h>
#include <unistd.h>

static void *library;

#define CALL(name, ...) (*(__typeof__(name) **)&(void *){dlsym(library, #name)})(__VA_ARGS__)

static void *use_and_unload(void *flags) {
    enum { ARRAYS = 10000 };
    static void *arrays[ARRAYS];
    static tenure_frame frame;
    tenure_options options = {.flags = flags, .flag_count = 3};
    tenure_layout layout = {.name = "Bytes", .shape = TENURE_ARRAY, .size = 16, .element_size = 1};
    tenure_heap *heap = CALL(tenure_heap_new_sized, &options, sizeof options, TENURE_CONTRACT_VERSION);
    const tenure_type *type = CALL(tenure_type_new_sized, heap, &layout, sizeof layout);
    tenure_mutator *m = CALL(tenure_attach, heap);
    frame = (tenure_frame){NULL, arrays, ARRAYS, TENURE_WIDE};
    m->frames = &frame;
    for (int i = 0; i < ARRAYS; i++) {
        tenure_array *array = arrays[i] = CALL(tenure_alloc_slow, m, 1024);
        *array = (tenure_array){{(uintptr_t)type}, 1008};
    }
    CALL(tenure_collect, m);
    dlclose(library);
    return NULL;
}

static bool forks(void) {
    int status;
    if (fork() == 0) _exit(0);
    return wait(&status) > 0 && status == 0;
}

int main(int argc, char *argv[]) {
    pthread_t thread;
    /* Before its first heap it really goes, and must take its fork handlers with it. */
    if (!(library = dlopen(argv[argc - 1], RTLD_NOW)) || dlclose(library) || !forks()) return 1;
    library = dlopen(argv[argc - 1], RTLD_NOW);
    if (pthread_create(&thread, NULL, use_and_unload, argv + 1) || pthread_join(thread, NULL)) return 2;
    if (!forks()) return 3;
    if (!dlopen(argv[argc - 1], RTLD_NOW | RTLD_NOLOAD)) return 4; /* Its idle workers are still in its code. */
    return puts("passed") < 0;
}
