/* Tenure: a precise, moving, generational garbage collector. For C11 and C++17, with GCC, Clang or MSVC.
 *
 * An object is a struct that starts with a tenure_header, and a reference is a pointer to that struct.
 *
 * 1. Objects move in the calls marked MAY COLLECT, and in no others. Across one, a reference must be in a frame, in a
 *    handle, in a slot that a root callback reports, or in an object that one of those reaches. With the flag
 *    -XX:+UseConservativeRoots, any local variable will do too, if it is a pointer or a tagged word.
 * 2. Write the slots of objects with tenure_store and its siblings. Only the first store to a slot of a new object may
 *    be a plain one, before the next call that may collect and before the object is shared. Roots need no barrier.
 * 3. An active thread holds up every collection until its next call that may collect. Wait only between tenure_park
 *    and tenure_unpark.
 *
 * Under -XX:+CheckRootsAndBarriers, a program that breaks rule 1 or 2 ends at once, with a message.
 *
 * A call that fails returns a status other than TENURE_OK, or NULL, and tenure_error_message says why. The exported
 * functions refuse null pointers, except that freeing NULL does nothing and a handle may hold it. The inline ones
 * trust their pointers, and check the rest whatever NDEBUG says. No call changes errno, or is a cancellation point.
 *
 * A function whose name ends in _sized is also told the size of its struct, so that the struct can grow. A later library
 * accepts the sizes of earlier headers. A name that ends in _ is the header's own, and no part of the API.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef TENURE_H
#define TENURE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(_MSC_VER) && !defined(__clang__)
#define TENURE_MSVC_
#include <intrin.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef TENURE_MSVC_
#define TENURE_INLINE static inline __attribute__((always_inline))
#define TENURE_COLD __attribute__((cold))
#define TENURE_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define TENURE_NORETURN_ __attribute__((noreturn))
#define TENURE_MAY_ALIAS_ __attribute__((may_alias))
#define TENURE_UNROLL_ _Pragma("GCC unroll 16")
#define TENURE_IS_CONSTANT_(value) __builtin_constant_p(value)
#define TENURE_UNREACHABLE_() __builtin_unreachable()
#define TENURE_PREFETCH_(address) __builtin_prefetch((const void *)(address))
/* After the first, the compiler cannot work the pointer out again. The second completes the stores through it. */
#define TENURE_OBSCURE_(type, pointer) __asm__ volatile("" : "+r"(pointer))
#define TENURE_ESCAPE_(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
/* Atomic accesses, which are RELAXED, ACQUIRE or RELEASE. */
#define TENURE_LOAD_(type, place, order) __atomic_load_n(place, __ATOMIC_##order)
#define TENURE_STORE_(place, value, order) __atomic_store_n(place, value, __ATOMIC_##order)
#else
#define TENURE_INLINE static __forceinline
#define TENURE_COLD
#define TENURE_UNLIKELY(condition) (!!(condition))
#define TENURE_NORETURN_ __declspec(noreturn)
#define TENURE_MAY_ALIAS_ /* Every type may. */
#define TENURE_UNROLL_
#define TENURE_IS_CONSTANT_(value) false
#define TENURE_UNREACHABLE_() __assume(0)
#if defined(_M_ARM64) || defined(_M_ARM64EC)
#define TENURE_PREFETCH_(address) __prefetch((const void *)(address))
#define TENURE_FENCE_() __dmb(0xb) /* ISH */
#else
#define TENURE_PREFETCH_(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define TENURE_FENCE_() _ReadWriteBarrier() /* The processor keeps the order by itself. */
#endif
#define TENURE_OBSCURE_(type, pointer) do { type volatile copy = (pointer); (pointer) = copy; } while (0)
#define TENURE_ESCAPE_(pointer) _ReadWriteBarrier()
#define TENURE_LOAD_(type, place, order) ((type)tenure_load_bits_(place, sizeof *(place), TENURE_##order##_))
#define TENURE_STORE_(place, value, order) tenure_store_bits_(place, sizeof *(place), (uint64_t)(value), TENURE_##order##_)

enum { TENURE_RELAXED_, TENURE_ACQUIRE_, TENURE_RELEASE_ };

/* These hold whatever /volatile says. */
TENURE_INLINE uint64_t tenure_load_bits_(const void *place, size_t size, int order) {
    uint64_t bits;
    if (size == 1) bits = (uint8_t)__iso_volatile_load8((const volatile char *)place);
    else if (size == 4) bits = (uint32_t)__iso_volatile_load32((const volatile int *)place);
    else bits = (uint64_t)__iso_volatile_load64((const volatile long long *)place);
    if (order != TENURE_RELAXED_) TENURE_FENCE_();
    return bits;
}

TENURE_INLINE void tenure_store_bits_(void *place, size_t size, uint64_t bits, int order) {
    if (order != TENURE_RELAXED_) TENURE_FENCE_();
    if (size == 1) __iso_volatile_store8((volatile char *)place, (char)bits);
    else if (size == 4) __iso_volatile_store32((volatile int *)place, (int)bits);
    else __iso_volatile_store64((volatile long long *)place, (long long)bits);
}
#endif

enum {
    /* Changes whenever code that was compiled for the last version would be wrong. */
    TENURE_CONTRACT_VERSION = 1,
    /* The bytes that tenure_try_alloc cannot fail to find after a successful tenure_safepoint; and, unless live objects
     * fill the heap, after tenure_attach, tenure_unpark and the collections. */
    TENURE_CREDIT = 32768,
    TENURE_CARD_SHIFT = 8,
    TENURE_CLEAN_CARD = 0,
    TENURE_OLD_LABEL = 0,
    TENURE_NARROW_SHIFT = 3
};
#define TENURE_TYPE_MASK UINT64_C(0xfffffffffff8)

/* ---- Errors ---- */

typedef uint32_t tenure_status;
enum {
    TENURE_OK = 0,
    TENURE_NULL_POINTER = 1,
    TENURE_BAD_OPTION = 2,
    TENURE_BAD_LAYOUT = 3,
    TENURE_BAD_ARGUMENT = 4,
    TENURE_OUT_OF_MEMORY = 5, /* The heap stays usable. */
    TENURE_WRONG_THREAD = 6,  /* The mutator is not active on this thread, or another one is. */
    TENURE_WRONG_VERSION = 7, /* The header and the library do not match. */
    TENURE_SYSTEM_ERROR = 8,
    TENURE_PANIC = 9 /* A check inside the library failed: a handle of another heap, for instance. */
};

/* This thread's last failure. As with errno, success leaves it alone. The text lasts until the next one. */
tenure_status tenure_error_code(void);
const char *tenure_error_message(void);
void tenure_error_clear(void);

/* ---- Heaps ---- */

typedef struct tenure_heap tenure_heap;

/* The runtime's own encoding of values. A word is a reference if word & tag_mask is from first_tag to last_tag and its
 * address, word & address_mask, is not zero. Moving an object keeps the word's other bits. */
typedef struct tenure_tags {
    uint64_t tag_mask, first_tag, last_tag, address_mask;
} tenure_tags;

typedef uint32_t tenure_event_kind;
enum {
    TENURE_PAUSE_STARTED = 0,
    TENURE_PAUSE_ENDED = 1, /* Weak slots have been cleared, and the mutators are about to resume. */
    TENURE_CYCLE_STARTED = 2,
    TENURE_CYCLE_ENDED = 3,
    TENURE_CYCLE_ABORTED = 4,
    TENURE_SAFEPOINT_TIMED_OUT = 5,
    TENURE_HEAP_DUMPED = 6,
    TENURE_HEAP_DUMP_FAILED = 7
};

typedef uint32_t tenure_pause_kind;
enum {
    TENURE_NO_PAUSE = 0,
    TENURE_YOUNG_PAUSE = 1,
    TENURE_CONCURRENT_START_PAUSE = 2,
    TENURE_MIXED_PAUSE = 3,
    TENURE_REMARK_PAUSE = 4,
    TENURE_CLEANUP_PAUSE = 5,
    TENURE_FULL_PAUSE = 6
};

/* Why a pause runs. */
typedef uint32_t tenure_cause;
enum {
    TENURE_NO_CAUSE = 0,
    TENURE_CAUSE_ALLOCATION = 1,         /* Eden was full, or an allocation did not fit. */
    TENURE_CAUSE_LARGE_ALLOCATION = 2,   /* Large objects filled the old generation. */
    TENURE_CAUSE_DIRTY_CARDS = 3,        /* So many cards were dirty that a later pause would have been long. */
    TENURE_CAUSE_EXTERNAL_MEMORY = 4,    /* Memory owned outside the heap grew. */
    TENURE_CAUSE_REQUESTED = 5,          /* The program asked for it. */
    TENURE_CAUSE_EVACUATION_FAILURE = 6, /* The young pause before it ran out of room for the survivors. */
    TENURE_CAUSE_LAST_RESORT = 7,        /* The last attempt before running out of memory; it clears soft references. */
    TENURE_CAUSE_MARKING = 8,            /* Concurrent marking reached a step that needs a pause. */
    TENURE_CAUSE_STRESS = 9,             /* The heap is set to collect at every safepoint. */
    TENURE_CAUSE_INSPECTION = 10,        /* A heap dump or a histogram wants live objects only. */
    TENURE_CAUSE_IDLE = 11               /* The heap is giving memory back, or using idle time. */
};

/* Members that do not apply are zero. A later library may add kinds, causes, and members at the end. */
typedef struct tenure_event {
    uint32_t size; /* Of the library's struct, which tells which later members it has. */
    tenure_event_kind kind;
    tenure_pause_kind pause;
    tenure_cause cause;
    uint64_t id;    /* The number that the events of one collection share. */
    uint64_t nanos; /* How long the pause, the cycle or the wait took. */
    size_t used_before, used_after, capacity, promoted;
    const char *detail; /* The threads that did not stop, a dump's path, or its error; otherwise empty. Never NULL. */
    uint64_t time_to_safepoint_nanos; /* How long the threads took to stop, before the pause that has ended. */
    const char *last_to_stop; /* The slowest of them: its name from pthread_setname_np, and its id. Never NULL. */
} tenure_event;

/* Runs on the collecting thread, usually while every mutator is stopped. It must not wait for one, nor use its own. */
typedef void (*tenure_listener_function)(const tenure_event *event, void *data);

struct tenure_mutator;
typedef struct tenure_stack tenure_stack;

/* Under -XX:+ProfileAllocations, says where the program is, with tenure_stack_push. It runs inside about one allocation in
 * 256 KiB, on that thread, after any collection and before the object exists. It may read objects and the mutator's
 * user_data, and calls nothing else here. */
typedef void (*tenure_stack_function)(struct tenure_mutator *m, tenure_stack *stack, void *data);

/* Adds a frame, from the innermost outwards, and says whether more are wanted. It copies the texts. Give the runtime's own
 * functions NULL for a file, and reports put their allocation down to the caller. */
bool tenure_stack_push(tenure_stack *stack, const char *function, const char *file, uint32_t line);

/* All zeroes give the defaults. */
typedef struct tenure_options {
    const char *const *flags; /* Such as "-Xmx512m" and "-XX:+UseParallelGC". The last word on a setting wins. */
    size_t flag_count;
    const tenure_tags *tags; /* With NULL, a tagged word is a reference if its three low bits are clear. */
    bool env_flags;          /* Whether the flags in TENURE_OPTIONS come before those. */
    /* How far into its object a tagged reference points: a multiple of 8 that is less than the object's size. With 8 and
     * no tags, a tagged slot is a plain pointer to what follows the header, such as a C++ object with a vtable. */
    size_t tagged_offset;
    tenure_listener_function listener;
    void *listener_data;
    tenure_stack_function stack_callback;
    void *stack_data;
} tenure_options;

tenure_heap *tenure_heap_new_sized(const tenure_options *options, size_t size, uint32_t contract_version);

TENURE_INLINE tenure_heap *tenure_heap_new(const tenure_options *options) {
    return tenure_heap_new_sized(options, sizeof *options, TENURE_CONTRACT_VERSION);
}

/* The objects and types go once every mutator has detached too. */
void tenure_heap_free(tenure_heap *heap);

typedef struct tenure_pauses {
    uint64_t count, total_nanos, longest_nanos;
} tenure_pauses;

/* Sizes are in bytes, and totals count from the heap's creation. */
typedef struct tenure_statistics {
    size_t used, capacity, max_heap, external;
    uint64_t allocated, promoted, marking_cycles;
    tenure_pauses young, mixed, full, marking;
    tenure_pauses waits;     /* For threads to stop. They are no part of the pauses. */
    char slowest_thread[64]; /* The one that the longest wait was for, or an empty string. */
} tenure_statistics;

tenure_status tenure_heap_statistics_sized(const tenure_heap *heap, tenure_statistics *statistics, size_t size);

/* Any thread may ask at any time. */
TENURE_INLINE tenure_status tenure_heap_statistics(const tenure_heap *heap, tenure_statistics *statistics) {
    return tenure_heap_statistics_sized(heap, statistics, sizeof *statistics);
}

/* ---- Types ---- */

/* How a slot spells its reference. In every kind, zero is null. A wide or tagged slot may also point outside the heap,
 * at a static object for instance, and is then left alone. */
typedef uint32_t tenure_slot_kind;
enum {
    TENURE_WIDE = 0,   /* A pointer. */
    TENURE_NARROW = 1, /* A tenure_narrow, which reaches a heap of up to 32 GiB. */
    TENURE_TAGGED = 2, /* A uint64_t in the heap's tenure_tags. On 32-bit x86, declare it alignas(8). */
    /* Added to a kind in a layout or a visit, for a slot that keeps nothing alive. When its object dies its address
     * becomes zero, and any tag stays. Write it as any other slot, and call tenure_before_weak_load before each read.
     * Another thread may clear it at any time, so read it with tenure_load or its kin. */
    TENURE_WEAKLY = 256
};
typedef uint32_t tenure_narrow;

/* The first member of an object, which only the library writes. */
typedef struct tenure_header {
#ifdef __i386__
    uint64_t bits __attribute__((aligned(8))); /* So that what follows a length or a key is at offset 16. */
#else
    uint64_t bits;
#endif
} tenure_header;

/* The first member of an array. */
typedef struct tenure_array {
    tenure_header header;
    size_t length;
} tenure_array;

/* The first member of a weak or soft object. Set the key once, by a plain store to the new object; read it with
 * tenure_weak_key. Slots after it make an ephemeron: they count only while the key lives, and are stale after. */
typedef struct tenure_weak {
    tenure_header header;
    void *key;
} tenure_weak;

typedef uint32_t tenure_shape;
enum {
    TENURE_FIXED = 0,
    TENURE_ARRAY = 1,
    TENURE_WEAK = 2, /* The key is cleared when nothing else keeps its object alive. */
    TENURE_SOFT = 3, /* The key is cleared when the heap would otherwise run out of memory. */
    /* An array whose elements have one weak slot, the key. An element's other slots count only while its key lives, and
     * are cleared with it. That may happen at any time, so read them with tenure_load or its kin. Before writing them,
     * read or write the element's key, with its barrier, unless the key that it has at present is otherwise held. */
    TENURE_WEAK_TABLE = 4
};

typedef struct tenure_slot {
    size_t offset;
    tenure_slot_kind kind;
} tenure_slot;

/* A slot that shares its place with other data, and counts only if tag & tag_mask is from first_tag to last_tag. The tag
 * is an unsigned integer of 1, 2, 4 or 8 bytes. To write the pair, call tenure_before_store if the old tag is that of a
 * reference, and tenure_after_store if the new one is. */
typedef struct tenure_union {
    size_t offset;
    tenure_slot_kind kind;
    size_t tag_offset, tag_size;
    uint64_t tag_mask, first_tag, last_tag;
} tenure_union;

/* A member of an object that keeps references in memory of its own; see scan_owned. Only the library writes it. */
typedef struct tenure_owner {
    uint8_t is_clean_, hidden_[7];
} tenure_owner;

typedef uint32_t tenure_type_flag;
enum {
    TENURE_IMMOVABLE = 1, /* Its objects stay where they are born, and die as any other. */
    /* Its scan callback runs only while every mutator is stopped, and so may decide by words that change. A slot that it
     * stops or starts reporting needs the barrier before or after a store. A heap with such a type, with unions or with
     * owned memory does all its marking inside pauses, as with -XX:ConcGCThreads=0. */
    TENURE_SCAN_IN_PAUSES = 2
};

typedef struct tenure_scanner tenure_scanner;

/* Reports an object's slots with tenure_visit. It runs on any thread, on several at once, beside the mutators, and on
 * dead objects. So it follows no reference, calls nothing else here, and decides by words that are no slots and that
 * change only when a plain store may. */
typedef void (*tenure_scan_function)(void *object, tenure_scanner *scanner, void *data);

/* Frees what a dead object owns. It runs once, on a mutator's thread after the pause, or when the heap goes. The object's
 * header and references are stale, and unless it is immovable it may be a copy. It uses no mutator. */
typedef void (*tenure_destroy_function)(void *object, void *data);

/* Sizes and offsets are those of sizeof and offsetof. Zero the members that do not apply. */
typedef struct tenure_layout {
    const char *name;
    tenure_shape shape;
    size_t size; /* Up to 1 GiB. For an array, the offset of the first element. */
    const tenure_slot *slots;
    size_t slot_count;
    size_t element_size;              /* Up to 1 MiB. */
    const tenure_slot *element_slots; /* In the first 256 bytes of an element. */
    size_t element_slot_count;
    tenure_scan_function scan; /* For slots that are not listed. An array that has one is always scanned whole. */
    void *scan_data;           /* For both callbacks that scan. */
    void *data;                /* For tenure_type_data, and for the destructor. */
    tenure_destroy_function destroy;
    const tenure_union *unions, *element_unions;
    size_t union_count, element_union_count;
    /* Reports the slots in memory that the object owns, such as a buffer from malloc, all of them each time. It runs
     * while no mutator changes them, and follows no reference. The object has a tenure_owner at owner_offset. The memory
     * may also be a part of the object that has no listed slot. */
    tenure_scan_function scan_owned;
    size_t owner_offset;
    tenure_type_flag flags;
    size_t alignment;              /* Its objects start at multiples of this: 8 or 16, and 0 means 8. */
    const char *const *slot_names; /* NULL, or one for each of `slots`, for paths and heap dumps. */
} tenure_layout;

/* The start of a type; only the library makes one. */
typedef struct tenure_type {
    size_t size, element_size;
    uint8_t hidden[38];
    bool needs_call; /* Whether it takes tenure_alloc_object: it has a destructor, is immovable or is aligned to 16. */
    void *data;
    size_t inline_size; /* The size again, or 0 for an array and for a type that needs a call. */
} tenure_type;

const tenure_type *tenure_type_new_sized(const tenure_heap *heap, const tenure_layout *layout, size_t size);

/* Copies the layout. The type is for this heap's objects only, and lives as long as they do. */
TENURE_INLINE const tenure_type *tenure_type_new(const tenure_heap *heap, const tenure_layout *layout) {
    return tenure_type_new_sized(heap, layout, sizeof *layout);
}

/* Reports `count` consecutive slots, from a callback. The collector may rewrite them at any time until its pause ends,
 * so report the slots themselves, never copies. An object's scans report only its own slots, and each once. A root
 * callback reports only slots outside the heap, which frames and other callbacks may name too.
 *
 * It may run scan callbacks, the caller among them, before it returns. So hold no lock or scratch space of theirs. */
tenure_status tenure_visit(tenure_scanner *scanner, void *slots, tenure_slot_kind kind, size_t count);

/* As tenure_visit, for `count` values that are laid out as the elements of an array type, other than a weak table. */
tenure_status tenure_visit_elements(tenure_scanner *scanner, void *first, const tenure_type *type, size_t count);

/* From a root callback, reports the slots of a static object by its type. A weak object's key and a weak table's
 * entries count as strong. */
tenure_status tenure_visit_static(tenure_scanner *scanner, void *object);

/* From a root callback, reports memory in which any word may be a reference: a fibre's stack, or static data. Whatever
 * those point into stays alive and in place. From any other callback, or without -XX:+UseConservativeRoots, the process
 * aborts. */
tenure_status tenure_visit_ambiguous(tenure_scanner *scanner, const void *start, size_t bytes);

TENURE_INLINE const tenure_type *tenure_type_of(const void *object) {
    uint64_t bits = TENURE_LOAD_(uint64_t, &((const tenure_header *)object)->bits, RELAXED);
    return (const tenure_type *)(uintptr_t)(bits & TENURE_TYPE_MASK);
}

TENURE_INLINE void *tenure_type_data(const tenure_type *type) {
    return type->data;
}

/* Gives a type to an object outside the heap. It never moves or dies, and its own slots are roots or refer to no heap. */
TENURE_INLINE void tenure_init_static(void *object, const tenure_type *type) {
    ((tenure_header *)object)->bits = (uintptr_t)type;
}

/* ---- Threads ---- */

/* A frame of the shadow stack; see tenure_push. */
typedef struct tenure_frame {
    struct tenure_frame *previous;
    void *slots;
    uint32_t count;
    tenure_slot_kind kind;
} tenure_frame;

/* One thread's access to a heap. user_data is yours; the rest is for the inline functions and for generated code. */
typedef struct tenure_mutator {
    void *binding;
    void *user_data;
    tenure_frame *frames;
    tenure_tags tags;
    uint8_t *narrow_base;
    size_t heap_start, heap_size, cards, labels, label_shift;
    uint8_t is_marking, allows_narrow, unused[6];
    uint32_t poll;
#if UINTPTR_MAX == UINT32_MAX && !defined(__i386__)
    uint32_t padding;
#endif
    uint8_t *top, *limit;
} tenure_mutator;

/* Makes this thread active in the heap. A thread has at most one active mutator. */
tenure_mutator *tenure_attach(const tenure_heap *heap);
/* Frees an active mutator, and forgets its frames and its root callback. A thread that exits does so by itself, after the
 * destructors of its pthread keys. */
tenure_status tenure_detach(tenure_mutator *m);

/* MAY COLLECT. Between these two the thread holds up no collection, and must touch no root and no unpinned object. Its
 * frames and root callback still count, and so does what conservative roots find as it parks. Another thread may be the
 * one that unparks it. */
tenure_status tenure_park(tenure_mutator *m);
tenure_status tenure_unpark(tenure_mutator *m);

/* MAY COLLECT. Runs `work` parked. With conservative roots, tenure_park reads the whole stack, and this leaves that to a
 * pause, if one comes. `work` must return, and cancellation waits for that. */
typedef void (*tenure_work_function)(void *data);
tenure_status tenure_while_parked(tenure_mutator *m, tenure_work_function work, void *data);

/* Tells conservative roots of a stack that the mutator runs on and that is not its thread's own, such as a fibre's. Only
 * the running stack is read: report the others, and their saved registers, with tenure_visit_ambiguous. */
tenure_status tenure_set_native_stack(tenure_mutator *m, const void *start, size_t bytes);

/* MAY COLLECT. A safepoint after which tenure_try_alloc finds `bytes`, up to the next call that may collect. */
tenure_status tenure_reserve(tenure_mutator *m, size_t bytes);
/* MAY COLLECT, and does, unless another thread does not stop within -XX:SafepointTimeoutDelay, which is logged. */
tenure_status tenure_collect(tenure_mutator *m);
tenure_status tenure_collect_young(tenure_mutator *m);
/* MAY COLLECT. Offers time that the program has no use for, to run a young pause that is near and to give memory back.
 * It returns by about the end of the time, and at once if there is nothing to do. `wants_more`, which may be NULL, is
 * told whether more time would be used. After an offer of a second or more, all that is free has gone back. */
tenure_status tenure_collect_idle(tenure_mutator *m, uint64_t nanos, bool *wants_more);

TENURE_COLD tenure_status tenure_safepoint_slow(tenure_mutator *m);

TENURE_INLINE bool tenure_safepoint_due(const tenure_mutator *m) {
    return TENURE_UNLIKELY(TENURE_LOAD_(uint32_t, &m->poll, RELAXED));
}

/* MAY COLLECT. Call it in every long loop that does not call tenure_alloc. */
TENURE_INLINE tenure_status tenure_safepoint(tenure_mutator *m) {
    return tenure_safepoint_due(m) ? tenure_safepoint_slow(m) : (tenure_status)TENURE_OK;
}

/* ---- Allocation ---- */

/* Uninitialised memory, so the first store to each slot must be a plain one. The first MAY COLLECT. */
TENURE_COLD void *tenure_alloc_slow(tenure_mutator *m, size_t size);
TENURE_COLD void *tenure_try_alloc_slow(tenure_mutator *m, size_t size);

/* A zeroed object of any type, or NULL. Only an array uses the length. The first MAY COLLECT. The inline functions call
 * them where they must. */
void *tenure_alloc_object(tenure_mutator *m, const tenure_type *type, size_t length);
void *tenure_try_alloc_object(tenure_mutator *m, const tenure_type *type, size_t length);

/* For the inline functions, on arguments that would corrupt the heap. Those that cannot fail call the second. */
TENURE_COLD void tenure_refuse_alloc_(const tenure_type *type, size_t size, bool is_array);
TENURE_COLD TENURE_NORETURN_ void tenure_abort_(const char *reason);

/* The zeroing follows both paths, and goes word by word, so that the compiler can drop what the caller overwrites. */
TENURE_INLINE void *tenure_alloc_(tenure_mutator *m, const tenure_type *type, size_t size, bool may_collect) {
    enum { TENURE_SHORT_ = 80 };
    uint8_t *object = m->top;
    bool is_short = !TENURE_IS_CONSTANT_(size) && size <= TENURE_SHORT_ &&
                    (uintptr_t)object + TENURE_SHORT_ <= (uintptr_t)m->limit;
    /* With 32 bits, the sum could wrap. */
    bool is_beyond = sizeof size < 8 ? size > (uintptr_t)m->limit - (uintptr_t)object
                                     : (uintptr_t)object + size > (uintptr_t)m->limit;
    if (!is_short && TENURE_UNLIKELY(size > PTRDIFF_MAX || is_beyond)) {
        object = (uint8_t *)(may_collect ? tenure_alloc_slow(m, size) : tenure_try_alloc_slow(m, size));
        if (!object || size > PTRDIFF_MAX) return NULL;
    } else {
        if (!object) TENURE_UNREACHABLE_();
        m->top = object + size;
    }
    typedef uint64_t TENURE_MAY_ALIAS_ word;
    word *words = (word *)(void *)object;
    words[0] = (uintptr_t)type;
    if (TENURE_IS_CONSTANT_(size) && size <= 128) {
        TENURE_PREFETCH_((uintptr_t)object + 2048);
        TENURE_UNROLL_
        for (size_t i = 1; i < size / sizeof(word); i++) words[i] = 0;
    } else if (is_short) {
        /* Zeroing some of the buffer beyond the object costs less than a call. */
        TENURE_PREFETCH_((uintptr_t)object + 2048);
        TENURE_UNROLL_
        for (size_t i = 1; i < TENURE_SHORT_ / sizeof(word); i++) words[i] = 0;
    } else {
        memset(words + 1, 0, size - sizeof(word));
    }
    return object;
}

TENURE_INLINE void *tenure_alloc_by_call_(tenure_mutator *m, const tenure_type *type, size_t length, bool may_collect) {
    return may_collect ? tenure_alloc_object(m, type, length) : tenure_try_alloc_object(m, type, length);
}

TENURE_INLINE void *tenure_alloc_fixed_(tenure_mutator *m, const tenure_type *type, size_t size, bool may_collect) {
    size_t rounded = (size + 7) & ~(size_t)7;
    if (TENURE_UNLIKELY(!type || !rounded || type->inline_size != rounded)) {
        if (type && type->size == rounded && !type->element_size) return tenure_alloc_by_call_(m, type, 0, may_collect);
        tenure_refuse_alloc_(type, size, false);
        return NULL;
    }
    return tenure_alloc_(m, type, rounded, may_collect);
}

TENURE_INLINE void *tenure_alloc_array_(tenure_mutator *m, const tenure_type *type, size_t length, bool may_collect) {
    if (TENURE_UNLIKELY(!type || !type->element_size)) {
        tenure_refuse_alloc_(type, 0, true);
        return NULL;
    }
    if (TENURE_UNLIKELY(type->needs_call)) return tenure_alloc_by_call_(m, type, length, may_collect);
    uint64_t bytes = (type->size + (uint64_t)length * type->element_size + 7) & ~(uint64_t)7;
    size_t size = (sizeof length < 8 ? bytes >> 31 : (uint64_t)length >> 40) ? SIZE_MAX : (size_t)bytes;
    tenure_array *array = (tenure_array *)tenure_alloc_(m, type, size, may_collect);
    if (array) array->length = length;
    return array;
}

/* MAY COLLECT. A zeroed object, or NULL if memory is out. `size` is the layout's; pass sizeof, so that it is a constant.
 * It is rounded up to a multiple of 8, and one that is not then type->size is refused. */
TENURE_INLINE void *tenure_alloc(tenure_mutator *m, const tenure_type *type, size_t size) {
    return tenure_alloc_fixed_(m, type, size, true);
}

/* MAY COLLECT. A zeroed array, or NULL if memory is out. */
TENURE_INLINE void *tenure_alloc_array(tenure_mutator *m, const tenure_type *type, size_t length) {
    return tenure_alloc_array_(m, type, length, true);
}

/* These two never collect, so references may stay in plain variables. They cannot fail within TENURE_CREDIT bytes of a
 * safepoint, nor within a reservation. */
TENURE_INLINE void *tenure_try_alloc(tenure_mutator *m, const tenure_type *type, size_t size) {
    return tenure_alloc_fixed_(m, type, size, false);
}

TENURE_INLINE void *tenure_try_alloc_array(tenure_mutator *m, const tenure_type *type, size_t length) {
    return tenure_alloc_array_(m, type, length, false);
}

/* ---- Slots ---- */

/* The barriers' slow paths. Like the inline functions, they trust that the mutator is active. */
TENURE_COLD tenure_status tenure_log_overwritten(tenure_mutator *m, void *slot, tenure_slot_kind kind);
TENURE_COLD tenure_status tenure_log_card(tenure_mutator *m, void *slot);
TENURE_COLD tenure_status tenure_log_owned(tenure_mutator *m, void *object);

TENURE_INLINE bool tenure_is_in_heap(const tenure_mutator *m, const void *address) {
    return (uintptr_t)address - m->heap_start < m->heap_size;
}

/* The address in a tagged word, which is tagged_offset bytes into its object; NULL for an immediate. */
TENURE_INLINE void *tenure_reference_in(const tenure_mutator *m, uint64_t word) {
    uint64_t tag = word & m->tags.tag_mask;
    return tag >= m->tags.first_tag && tag <= m->tags.last_tag ? (void *)(uintptr_t)(word & m->tags.address_mask) : NULL;
}

TENURE_INLINE bool tenure_is_clean_(const tenure_mutator *m, const void *slot) {
    const uint8_t *card = (const uint8_t *)(m->cards + ((uintptr_t)slot >> TENURE_CARD_SHIFT));
    return tenure_is_in_heap(m, slot) && TENURE_LOAD_(uint8_t, card, RELAXED) == TENURE_CLEAN_CARD;
}

/* The barriers, for a write of your own such as a compare-and-swap. `value` is the object that the slot refers to now,
 * or NULL. No call that may collect comes between the two. */
TENURE_INLINE void tenure_before_store(tenure_mutator *m, void *slot, tenure_slot_kind kind) {
    if (!TENURE_UNLIKELY(m->is_marking)) return;
    /* A loop over numbers may reach no safepoint, and so run for long while marking waits for its last pause. */
    if (kind == TENURE_TAGGED && !tenure_reference_in(m, TENURE_LOAD_(uint64_t, (uint64_t *)slot, ACQUIRE))) return;
    tenure_log_overwritten(m, slot, kind);
}

TENURE_INLINE void tenure_after_store(tenure_mutator *m, void *slot, const void *value) {
    if (!value || !tenure_is_clean_(m, slot) || !tenure_is_in_heap(m, value)) return;
    const uint8_t *label = (const uint8_t *)(m->labels + ((uintptr_t)value >> m->label_shift));
    if (TENURE_UNLIKELY(TENURE_LOAD_(uint8_t, label, RELAXED) != TENURE_OLD_LABEL)) tenure_log_card(m, slot);
}

/* Comes before each read of a weak slot, and of a value in a weak table whose key is not otherwise held. */
TENURE_INLINE void tenure_before_weak_load(tenure_mutator *m, void *slot, tenure_slot_kind kind) {
    tenure_before_store(m, slot, kind);
}

/* Comes before any change to the references in the memory that an object owns, and allows plain stores there until the
 * next call that may collect. The next pause scans all of that memory, so keep a large table in an array instead. */
TENURE_INLINE void tenure_write_owned(tenure_mutator *m, void *object, tenure_owner *owner) {
    if (TENURE_UNLIKELY(m->is_marking)) tenure_log_owned(m, object);
    TENURE_STORE_(&owner->is_clean_, 0, RELAXED);
    if (TENURE_UNLIKELY(tenure_is_clean_(m, owner))) tenure_log_card(m, owner);
}

/* As memmove, with the barriers, for `count` slots of one kind, or elements of an array type. Neither collects. For weak
 * slots, add TENURE_WEAKLY to the kind. Owned memory still needs tenure_write_owned. */
tenure_status tenure_copy(tenure_mutator *m, void *to, const void *from, tenure_slot_kind kind, size_t count);
tenure_status tenure_copy_elements(tenure_mutator *m, void *to, const void *from, const tenure_type *type, size_t count);

TENURE_INLINE tenure_narrow tenure_compress(const tenure_mutator *m, const void *object) {
    if (!object) return 0;
    if (TENURE_UNLIKELY(!m->allows_narrow)) tenure_abort_("a narrow reference cannot reach a heap of over 32 GiB");
    return (tenure_narrow)(((uintptr_t)object - (uintptr_t)m->narrow_base) >> TENURE_NARROW_SHIFT);
}

TENURE_INLINE void *tenure_expand(const tenure_mutator *m, tenure_narrow narrow) {
    if (!narrow) return NULL;
    uint8_t *object = m->narrow_base + ((size_t)narrow << TENURE_NARROW_SHIFT);
    if (!object) TENURE_UNREACHABLE_();
    /* Conservative roots do not know the narrow form, so the compiler must not keep that in place of the result. */
    TENURE_OBSCURE_(uint8_t *, object);
    return object;
}

/* A wide slot is a pointer to any type. */
typedef void *TENURE_MAY_ALIAS_ tenure_wide;

/* Stores release and loads acquire, so whoever reads a reference sees its object's contents. A plain read will do for a
 * slot that no other thread writes. */
TENURE_INLINE void tenure_store(tenure_mutator *m, void *slot, void *value) {
    tenure_before_store(m, slot, TENURE_WIDE);
    TENURE_STORE_((tenure_wide *)slot, value, RELEASE);
    tenure_after_store(m, slot, value);
}

TENURE_INLINE void tenure_store_narrow(tenure_mutator *m, tenure_narrow *slot, void *value) {
    tenure_before_store(m, slot, TENURE_NARROW);
    TENURE_STORE_(slot, tenure_compress(m, value), RELEASE);
    tenure_after_store(m, slot, value);
}

TENURE_INLINE void tenure_store_tagged(tenure_mutator *m, uint64_t *slot, uint64_t word) {
    tenure_before_store(m, slot, TENURE_TAGGED);
    TENURE_STORE_(slot, word, RELEASE);
    tenure_after_store(m, slot, tenure_reference_in(m, word));
}

TENURE_INLINE void *tenure_load(const void *slot) {
    return TENURE_LOAD_(void *, (const tenure_wide *)slot, ACQUIRE);
}

TENURE_INLINE void *tenure_load_narrow(const tenure_mutator *m, const tenure_narrow *slot) {
    return tenure_expand(m, TENURE_LOAD_(tenure_narrow, slot, ACQUIRE));
}

TENURE_INLINE uint64_t tenure_load_tagged(const uint64_t *slot) {
    return TENURE_LOAD_(uint64_t, slot, ACQUIRE);
}

/* NULL once the key has been cleared. */
TENURE_INLINE void *tenure_weak_key(tenure_mutator *m, tenure_weak *weak) {
    tenure_before_weak_load(m, &weak->key, TENURE_WIDE);
    return TENURE_LOAD_(void *, &weak->key, RELAXED);
}

/* ---- Roots ---- */

/* Roots `count` consecutive slots, such as a local variable or array, until the frame or an older one is popped. They
 * are initialised, and outside the heap. After a longjmp, pop the oldest frame that it skipped by restoring m->frames to
 * what it was at the setjmp. */
TENURE_INLINE void tenure_push(tenure_mutator *m, tenure_frame *frame, void *slots, tenure_slot_kind kind, uint32_t count) {
    if (TENURE_UNLIKELY(kind > TENURE_TAGGED)) tenure_abort_("tenure_push was given something that is no kind of slot");
    frame->previous = m->frames;
    frame->slots = slots;
    frame->count = count;
    frame->kind = kind;
    m->frames = frame;
}

TENURE_INLINE void tenure_pop(tenure_mutator *m, const tenure_frame *frame) {
    m->frames = frame->previous;
}

/* Promises that the slots of this mutator's frames are used only while it is active, until it detaches. Young pauses
 * then pass over them while it stays parked, once their objects are old. */
tenure_status tenure_own_frames(tenure_mutator *m);

/* Reports a thread's roots with tenure_visit. It runs while every mutator is stopped, on any thread, beside other root
 * callbacks, and perhaps several times in a pause. It reports the same slots each time, and calls nothing else here. It
 * follows no reference, but may read the plain data of an object that it has just kept with tenure_visit_ambiguous. */
typedef void (*tenure_root_function)(tenure_scanner *scanner, void *data);

/* Replaces the mutator's root callback; NULL removes it. */
tenure_status tenure_set_root_callback(tenure_mutator *m, tenure_root_function report, void *data);

/* A root callback that belongs to no mutator, for globals. Free it on a thread that is active in the heap, or after
 * the heap has gone; otherwise it may be called until a later safepoint. */
typedef struct tenure_roots tenure_roots;

tenure_roots *tenure_roots_new(tenure_mutator *m, tenure_root_function report, void *data);
void tenure_roots_free(tenure_roots *roots);

/* One reference or tagged word, kept for as long as you like. Any mutator of its heap may use it, and any thread free it.
 * Setting it must not race with any other use. */
typedef struct tenure_handle tenure_handle;

tenure_handle *tenure_handle_new(tenure_mutator *m, void *object);
void *tenure_handle_get(tenure_mutator *m, const tenure_handle *handle);
tenure_status tenure_handle_set(tenure_mutator *m, tenure_handle *handle, void *object);
uint64_t tenure_handle_get_tagged(tenure_mutator *m, const tenure_handle *handle);
tenure_status tenure_handle_set_tagged(tenure_mutator *m, tenure_handle *handle, uint64_t word);
void tenure_handle_free(tenure_handle *handle);

/* Name a root, for paths and heap dumps. The heap keeps a copy of each different name until it goes. */
tenure_status tenure_handle_set_name(tenure_mutator *m, tenure_handle *handle, const char *name);
tenure_status tenure_roots_set_name(tenure_mutator *m, tenure_roots *roots, const char *name);

/* ---- Objects ---- */

/* A well-mixed hash that stays the same however often the object moves; 0 on failure. */
uint64_t tenure_identity_hash(tenure_mutator *m, void *object);

/* Keeps any object alive and in place, until it is unpinned as many times. Any thread may unpin. What the object refers
 * to still moves, so only an active thread may touch its slots, or whatever its scan callback reads. */
tenure_status tenure_pin(tenure_mutator *m, void *object);
tenure_status tenure_unpin(const tenure_heap *heap, void *object);

/* A queue that hands back registered objects, whole, once they are unreachable. Freeing it cancels the registrations. */
typedef struct tenure_finalizers tenure_finalizers;

tenure_finalizers *tenure_finalizers_new(tenure_mutator *m);
tenure_status tenure_finalizers_register(tenure_mutator *m, const tenure_finalizers *queue, void *object);
/* Undoes the object's registrations with this queue, if it has any that have not yet queued it. */
tenure_status tenure_finalizers_cancel(tenure_mutator *m, const tenure_finalizers *queue, void *object);
/* MAY COLLECT. Queues every registered object now, reachable or not: for a runtime that is closing. Weak
 * references to them may be left as they are. */
tenure_status tenure_finalizers_queue_all(tenure_mutator *m, const tenure_finalizers *queue);
/* NULL if none is waiting. */
void *tenure_finalizers_pop(tenure_mutator *m, const tenure_finalizers *queue);
void tenure_finalizers_free(tenure_finalizers *queue);

/* A token for bytes that an object owns outside the heap. They count toward the heap's limit, and bring collections on.
 * One thread at a time may use it. */
typedef struct tenure_external tenure_external;

/* These two never collect. If memory is out, collect, free the tokens of finalized objects, and try again. */
tenure_external *tenure_external_new(tenure_mutator *m, size_t bytes);
tenure_status tenure_external_resize(tenure_mutator *m, tenure_external *token, size_t bytes);
void tenure_external_free(tenure_external *token);

/* ---- Inspection ---- */

/* Each of these MAY COLLECT, and first collects the whole heap. If another thread does not stop in time, it fails with
 * TENURE_SYSTEM_ERROR. */

/* Calls `visit` on each live object, while every mutator is stopped. It may read any object, and uses no mutator. */
typedef void (*tenure_walk_function)(void *object, size_t bytes, void *data);
tenure_status tenure_walk(tenure_mutator *m, tenure_walk_function visit, void *data);

/* Calls `row` for each type that has live objects, those with the most bytes first. It uses no mutator. */
typedef void (*tenure_histogram_function)(const char *name, size_t instances, size_t bytes, void *data);
tenure_status tenure_histogram(tenure_mutator *m, tenure_histogram_function row, void *data);

/* Says why an object is alive. Calls `step` for each reference on a shortest path to it, with the root or the type that
 * holds the reference, the slot, and the type that it leads to; or never, if no root leads there. It uses no mutator. */
typedef void (*tenure_path_function)(const char *holder, const char *slot, const char *type, void *data);
tenure_status tenure_path_to(tenure_mutator *m, void *object, tenure_path_function step, void *data);

/* Writes what has been allocated, and what of that is alive, for `tenure report` and `go tool pprof`. It replaces the file.
 * Without -XX:+ProfileAllocations it fails with TENURE_BAD_OPTION. */
tenure_status tenure_write_profile(tenure_mutator *m, const char *path);

/* Writes the live objects to a new file in HPROF, which VisualVM opens. No partial file is left. */
tenure_status tenure_dump_heap(tenure_mutator *m, const char *path);

/* ---- Generated code ---- */

/* The offsets, most of them into a tenure_mutator, and the constants by which a JIT does what the inline functions do. */
typedef struct tenure_contract {
    uint32_t version, size;
    uint32_t top_offset, limit_offset, poll_offset, is_marking_offset, frames_offset, user_data_offset;
    uint32_t narrow_base_offset, heap_start_offset, heap_size_offset, cards_offset, labels_offset, label_shift_offset;
    uint32_t card_shift, clean_card, old_label, narrow_shift, object_alignment, length_offset;
    uint64_t type_mask;
} tenure_contract;

/* The library's contract. Check its version before you read the rest. Its size tells which later members it has. */
const tenure_contract *tenure_get_contract(void);

#ifdef __cplusplus
}
#endif

#endif
