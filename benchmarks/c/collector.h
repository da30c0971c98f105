/* The few operations that the workloads need of a collector. There are three builds of each workload:
 *
 *   by default    Tenure with precise roots. It allocates without collecting, between explicit polls.
 *   -DUNROOTED    Tenure with conservative roots. Frames and polls compile to nothing, and any allocation may collect.
 *   -DUSE_BOEHM   The same unrooted program on Boehm's collector.
 *
 * Each is used as its own documentation advises for speed. Tenure gets narrow slots, or with -DWIDE_SLOTS plain pointers.
 * Boehm needs no header or barrier, does not scan objects without slots, and runs without interior pointers and with
 * its marker threads and huge pages. */

#ifndef COLLECTOR_H
#define COLLECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))

_Noreturn static inline void fail(const char *message) {
    fprintf(stderr, "error: %s\n", message);
    exit(1);
}

#ifndef USE_BOEHM

#include <tenure.h>

typedef tenure_mutator Mutator;
typedef tenure_array Array;
typedef const tenure_type *Type;
#define HEADER tenure_header header;

#ifdef WIDE_SLOTS
typedef void *Slot;
#define SLOT_KIND TENURE_WIDE
INLINE Slot to_slot(UNUSED Mutator *m, void *object) { return object; }
INLINE void *get(UNUSED Mutator *m, Slot slot) { return slot; }
INLINE void set(Mutator *m, Slot *slot, void *object) { tenure_store(m, slot, object); }
#else
typedef tenure_narrow Slot;
#define SLOT_KIND TENURE_NARROW
INLINE Slot to_slot(Mutator *m, void *object) { return tenure_compress(m, object); }
INLINE void *get(Mutator *m, Slot slot) { return tenure_expand(m, slot); }
INLINE void set(Mutator *m, Slot *slot, void *object) { tenure_store_narrow(m, slot, object); }
#endif

#ifdef UNROOTED
enum { IS_UNROOTED = 1 };
#else
enum { IS_UNROOTED = 0 };
#endif

static tenure_heap *heap;

INLINE void *or_fail(void *result) {
    if (!result) fail(tenure_error_message());
    return result;
}

/* There is room for one more flag. */
static inline Mutator *start_collector(const char **flags, size_t count) {
    if (IS_UNROOTED) flags[count++] = "-XX:+UseConservativeRoots";
    heap = or_fail(tenure_heap_new(&(tenure_options){.flags = flags, .flag_count = count}));
    return or_fail(tenure_attach(heap));
}

/* A type with `count` consecutive slots, up to four, from the offset `first`. */
static inline Type define_type(const char *name, size_t size, size_t first, size_t count) {
    tenure_slot slots[4];
    for (size_t i = 0; i < count; i++) slots[i] = (tenure_slot){first + i * sizeof(Slot), SLOT_KIND};
    tenure_layout layout = {.name = name, .size = size, .slots = slots, .slot_count = count};
    return or_fail((void *)tenure_type_new(heap, &layout));
}

static inline Type define_array(const char *name, size_t element_size, bool has_slots) {
    tenure_layout layout = {.name = name, .shape = TENURE_ARRAY, .size = sizeof(Array), .element_size = element_size,
                            .element_slots = &(tenure_slot){0, SLOT_KIND}, .element_slot_count = has_slots};
    return or_fail((void *)tenure_type_new(heap, &layout));
}

/* The workloads allocate less than TENURE_CREDIT between polls with these two. */
INLINE void *allocate(Mutator *m, Type type, size_t size) {
    return or_fail(IS_UNROOTED ? tenure_alloc(m, type, size) : tenure_try_alloc(m, type, size));
}

INLINE void *allocate_array(Mutator *m, Type type, size_t length) {
    return or_fail(IS_UNROOTED ? tenure_alloc_array(m, type, length) : tenure_try_alloc_array(m, type, length));
}

/* May collect in every build. */
INLINE void *allocate_large(Mutator *m, Type type, size_t length) { return or_fail(tenure_alloc_array(m, type, length)); }

INLINE void collect(Mutator *m) {
    if (tenure_collect(m) != TENURE_OK) fail(tenure_error_message());
}

#else

#define GC_THREADS
#include <gc.h>
#include <gc/gc_mark.h>
#include <sys/mman.h>

typedef void Mutator;
typedef void *Slot;
typedef struct Array {
    size_t length;
} Array;
typedef struct Type {
    size_t element_size;
    bool has_slots;
} Type;
#define HEADER

/* It understands only -XmsNm and -XmxNm. */
static inline Mutator *start_collector(const char **flags, size_t count) {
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
#ifdef MADV_HUGEPAGE
    /* Tenure asks for huge pages by itself. The range has holes, for which this reports an error and goes on. */
    uintptr_t least = (uintptr_t)GC_least_plausible_heap_addr & ~(uintptr_t)0xffff;
    madvise((void *)least, (uintptr_t)GC_greatest_plausible_heap_addr - least, MADV_HUGEPAGE);
#endif
    return NULL;
}

INLINE Type define_type(UNUSED const char *name, UNUSED size_t size, UNUSED size_t first, size_t count) {
    return (Type){0, count > 0};
}

INLINE Type define_array(UNUSED const char *name, size_t element_size, bool has_slots) {
    return (Type){element_size, has_slots};
}

/* The compiler drops the zeroing of whatever the caller overwrites, as it does for Tenure. */
INLINE void *allocate(UNUSED Mutator *m, Type type, size_t size) {
    void *object = type.has_slots ? GC_MALLOC(size) : GC_MALLOC_ATOMIC(size);
    if (!object) fail("out of memory");
    return type.has_slots ? object : memset(object, 0, size);
}

INLINE void *allocate_array(Mutator *m, Type type, size_t length) {
    Array *array = allocate(m, type, sizeof(Array) + length * type.element_size);
    array->length = length;
    return array;
}

INLINE void *allocate_large(Mutator *m, Type type, size_t length) { return allocate_array(m, type, length); }
INLINE void collect(UNUSED Mutator *m) { GC_gcollect(); }
INLINE Slot to_slot(UNUSED Mutator *m, void *object) { return object; }
INLINE void *get(UNUSED Mutator *m, Slot slot) { return slot; }
INLINE void set(UNUSED Mutator *m, Slot *slot, void *object) { *slot = object; }

#endif

#if defined(UNROOTED) || defined(USE_BOEHM)

typedef char Frame;
INLINE void safepoint(UNUSED Mutator *m) {}
INLINE void push(UNUSED Mutator *m, UNUSED Frame *frame, UNUSED void *roots, UNUSED uint32_t n) {}
INLINE void pop(UNUSED Mutator *m, UNUSED Frame *frame) {}

#else

typedef tenure_frame Frame;

INLINE void safepoint(Mutator *m) {
    if (tenure_safepoint(m) != TENURE_OK) fail(tenure_error_message());
}

INLINE void push(Mutator *m, Frame *frame, void *roots, uint32_t n) { tenure_push(m, frame, roots, TENURE_WIDE, n); }
INLINE void pop(Mutator *m, Frame *frame) { tenure_pop(m, frame); }

#endif

/* Reads a slot that is known not to be null. */
INLINE void *follow(Mutator *m, Slot slot) {
    if (!slot) __builtin_unreachable();
    return get(m, slot);
}

#endif
