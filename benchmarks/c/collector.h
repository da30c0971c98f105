/* The few operations that the workloads need of a collector: Tenure's, or with -DUSE_BOEHM, Boehm's.
 *
 * Each is used as its own documentation advises for speed. Tenure gets narrow slots, and allocates without collecting
 * between explicit polls. Boehm needs no header, barrier, root or poll, and runs without interior pointers and with
 * its marker threads. */

#ifndef COLLECTOR_H
#define COLLECTOR_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

_Noreturn static inline void fail(const char *message) {
    fprintf(stderr, "error: %s\n", message);
    exit(1);
}

#ifndef USE_BOEHM

#include <tenure.h>

typedef tenure_mutator Mutator;
typedef tenure_narrow Slot;
typedef tenure_frame Frame;
typedef const tenure_type *Type;
#define HEADER tenure_header header;

static tenure_heap *heap;

static inline Mutator *start_collector(const char *const *flags, size_t count) {
    heap = tenure_heap_new(&(tenure_options){.flags = flags, .flag_count = count});
    Mutator *m = heap ? tenure_attach(heap) : NULL;
    if (!m) fail(tenure_error_message());
    return m;
}

/* A type with `count` consecutive slots, up to three, from the offset `first`. */
static inline Type define_type(const char *name, size_t size, size_t first, size_t count) {
    tenure_slot slots[3];
    for (size_t i = 0; i < count; i++) slots[i] = (tenure_slot){first + i * sizeof(Slot), TENURE_NARROW};
    Type type = tenure_type_new(heap, &(tenure_layout){.name = name, .size = size, .slots = slots, .slot_count = count});
    if (!type) fail(tenure_error_message());
    return type;
}

/* The workloads allocate less than TENURE_CREDIT between polls, so this cannot fail. */
INLINE void *allocate(Mutator *m, Type type, size_t size) {
    void *object = tenure_try_alloc(m, type, size);
    if (!object) fail(tenure_error_message());
    return object;
}

INLINE void safepoint(Mutator *m) {
    if (tenure_safepoint(m) != TENURE_OK) fail(tenure_error_message());
}

INLINE void collect(Mutator *m) { tenure_collect(m); }
INLINE Slot to_slot(Mutator *m, void *object) { return tenure_compress(m, object); }
INLINE void *get(Mutator *m, Slot slot) { return tenure_expand(m, slot); }
INLINE void set(Mutator *m, Slot *slot, void *object) { tenure_store_narrow(m, slot, object); }
INLINE void push(Mutator *m, Frame *frame, void *roots, uint32_t n) { tenure_push(m, frame, roots, TENURE_WIDE, n); }
INLINE void pop(Mutator *m, Frame *frame) { tenure_pop(m, frame); }

#else

#define GC_THREADS
#include <gc.h>

typedef void Mutator;
typedef void *Slot;
typedef char Frame;
typedef int Type;
#define HEADER

/* It understands only -XmsNm and -XmxNm. */
static inline Mutator *start_collector(const char *const *flags, size_t count) {
    GC_set_all_interior_pointers(0);
    GC_INIT();
    GC_start_mark_threads();
    size_t initial = 0;
    for (size_t i = 0; i < count; i++) {
        size_t mib;
        char which, unit, extra;
        if (sscanf(flags[i], "-Xm%c%zu%c%c", &which, &mib, &unit, &extra) != 3 || unit != 'm' || !strchr("sx", which))
            fail("with Boehm's collector the only flags are -XmsNm and -XmxNm");
        if (which == 'x') GC_set_max_heap_size(mib << 20);
        else initial = mib << 20;
    }
    if (initial > GC_get_heap_size() && !GC_expand_hp(initial - GC_get_heap_size())) fail("the heap cannot grow to -Xms");
    return NULL;
}

#define UNUSED __attribute__((unused))

INLINE void *allocate(UNUSED Mutator *m, UNUSED Type type, size_t size) {
    void *object = GC_MALLOC(size);
    if (!object) fail("out of memory");
    return object;
}

INLINE Type define_type(UNUSED const char *name, UNUSED size_t size, UNUSED size_t first, UNUSED size_t n) { return 0; }
INLINE void safepoint(UNUSED Mutator *m) {}
INLINE void collect(UNUSED Mutator *m) { GC_gcollect(); }
INLINE Slot to_slot(UNUSED Mutator *m, void *object) { return object; }
INLINE void *get(UNUSED Mutator *m, Slot slot) { return slot; }
INLINE void set(UNUSED Mutator *m, Slot *slot, void *object) { *slot = object; }
INLINE void push(UNUSED Mutator *m, UNUSED Frame *frame, UNUSED void *roots, UNUSED uint32_t n) {}
INLINE void pop(UNUSED Mutator *m, UNUSED Frame *frame) {}

#endif

/* Reads a slot that is known not to be null. */
INLINE void *follow(Mutator *m, Slot slot) {
    if (!slot) __builtin_unreachable();
    return get(m, slot);
}

#endif
