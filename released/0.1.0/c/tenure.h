/* Tenure: a precise, moving, generational garbage collector. For C11 and C++17, with GCC or Clang, on 64-bit machines.
 *
 * An object is a struct that starts with a tenure_header, and a reference is a pointer to that struct.
 *
 * 1. Objects move in the calls marked MAY COLLECT, and in no others. Across one, a reference must be in a frame, in a
 *    handle, in a slot that a root callback reports, or in an object that one of those reaches.
 * 2. Write the slots of objects with tenure_store and its siblings. Only the first store to a slot of a new object may
 *    be a plain one, before the next call that may collect and before the object is shared. Roots need no barrier.
 * 3. An active thread holds up every collection until its next call that may collect. Wait only between tenure_park
 *    and tenure_unpark.
 *
 * A call that fails returns a status other than TENURE_OK, or NULL, and tenure_error_message says why. The exported
 * functions refuse null pointers, except that freeing NULL does nothing and a handle may hold it. The inline ones check
 * only with assert.
 *
 * A function whose name ends in _sized is also told the size of its struct, so that the struct can grow. A later library
 * accepts the sizes of earlier headers.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef TENURE_H
#define TENURE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENURE_INLINE static inline __attribute__((always_inline))
#define TENURE_COLD __attribute__((cold))
#define TENURE_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum {
    /* Changes whenever code that was compiled for the last version would be wrong. */
    TENURE_CONTRACT_VERSION = 1,
    /* The bytes that tenure_try_alloc cannot fail to find after a successful tenure_safepoint. */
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

/* All zeroes give the defaults. */
typedef struct tenure_options {
    const char *const *flags; /* Such as "-Xmx512m" and "-XX:+UseParallelGC". The last word on a setting wins. */
    size_t flag_count;
    const tenure_tags *tags; /* With NULL, a tagged word is a reference if its three low bits are clear. */
    bool env_flags;          /* Whether the flags in TENURE_OPTIONS come before those. */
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
} tenure_statistics;

tenure_status tenure_heap_statistics_sized(const tenure_heap *heap, tenure_statistics *statistics, size_t size);

/* Any thread may ask at any time. */
TENURE_INLINE tenure_status tenure_heap_statistics(const tenure_heap *heap, tenure_statistics *statistics) {
    return tenure_heap_statistics_sized(heap, statistics, sizeof *statistics);
}

/* ---- Types ---- */

/* How a slot spells its reference. In every kind, zero is null. */
typedef uint32_t tenure_slot_kind;
enum {
    TENURE_WIDE = 0,   /* A pointer. */
    TENURE_NARROW = 1, /* A tenure_narrow, which reaches a heap of up to 32 GiB. */
    TENURE_TAGGED = 2  /* A uint64_t in the heap's tenure_tags. */
};
typedef uint32_t tenure_narrow;

/* The first member of an object, which only the library writes. */
typedef struct tenure_header {
    uint64_t bits;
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
    TENURE_SOFT = 3  /* The key is cleared when the heap would otherwise run out of memory. */
};

typedef struct tenure_slot {
    size_t offset;
    tenure_slot_kind kind;
} tenure_slot;

typedef struct tenure_scanner tenure_scanner;

/* Reports an object's slots with tenure_visit. It runs on any thread, on several at once, beside the mutators, and on
 * dead objects. So it follows no reference, calls nothing else here, and decides by words that are no slots and that
 * change only when a plain store may. */
typedef void (*tenure_scan_function)(void *object, tenure_scanner *scanner, void *data);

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
    void *scan_data;
} tenure_layout;

/* The start of a type; only the library makes one. */
typedef struct tenure_type {
    size_t size, element_size;
} tenure_type;

const tenure_type *tenure_type_new_sized(const tenure_heap *heap, const tenure_layout *layout, size_t size);

/* Copies the layout. The type is for this heap's objects only, and lives as long as they do. */
TENURE_INLINE const tenure_type *tenure_type_new(const tenure_heap *heap, const tenure_layout *layout) {
    return tenure_type_new_sized(heap, layout, sizeof *layout);
}

/* Reports `count` consecutive slots, from a callback. The collector may rewrite them at any time until its pause ends,
 * so report the slots themselves, never copies. An object's scan reports only slots inside it, and each once. A root
 * callback reports only slots outside the heap, which frames and other callbacks may name too.
 *
 * It may run scan callbacks, the caller among them, before it returns. So hold no lock or scratch space of theirs. */
tenure_status tenure_visit(tenure_scanner *scanner, void *slots, tenure_slot_kind kind, size_t count);

TENURE_INLINE const tenure_type *tenure_type_of(const void *object) {
    uint64_t bits = __atomic_load_n(&((const tenure_header *)object)->bits, __ATOMIC_RELAXED);
    return (const tenure_type *)(uintptr_t)(bits & TENURE_TYPE_MASK);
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
    uint8_t *top, *limit;
} tenure_mutator;

/* Makes this thread active in the heap. A thread has at most one active mutator. */
tenure_mutator *tenure_attach(const tenure_heap *heap);
/* Frees an active mutator, and forgets its frames and its root callback. */
tenure_status tenure_detach(tenure_mutator *m);

/* MAY COLLECT. Between these two the thread holds up no collection, and must touch no root and no unpinned object. Its
 * frames and root callback still count. Another thread may be the one that unparks it. */
tenure_status tenure_park(tenure_mutator *m);
tenure_status tenure_unpark(tenure_mutator *m);

/* MAY COLLECT. A safepoint after which tenure_try_alloc finds `bytes`, up to the next call that may collect. */
tenure_status tenure_reserve(tenure_mutator *m, size_t bytes);
/* MAY COLLECT, and does, unless another thread does not stop within -XX:SafepointTimeoutDelay, which is logged. */
tenure_status tenure_collect(tenure_mutator *m);
tenure_status tenure_collect_young(tenure_mutator *m);

TENURE_COLD tenure_status tenure_safepoint_slow(tenure_mutator *m);

TENURE_INLINE bool tenure_safepoint_due(const tenure_mutator *m) {
    return TENURE_UNLIKELY(__atomic_load_n(&m->poll, __ATOMIC_RELAXED));
}

/* MAY COLLECT. Call it in every long loop that does not call tenure_alloc. */
TENURE_INLINE tenure_status tenure_safepoint(tenure_mutator *m) {
    return tenure_safepoint_due(m) ? tenure_safepoint_slow(m) : (tenure_status)TENURE_OK;
}

/* ---- Allocation ---- */

/* Uninitialised memory, so the first store to each slot must be a plain one. The first MAY COLLECT. */
TENURE_COLD void *tenure_alloc_slow(tenure_mutator *m, size_t size);
TENURE_COLD void *tenure_try_alloc_slow(tenure_mutator *m, size_t size);

/* The zeroing follows both paths, and goes word by word, so that the compiler can drop what the caller overwrites. */
TENURE_INLINE void *tenure_alloc_(tenure_mutator *m, const tenure_type *type, size_t size, bool may_collect) {
    uint8_t *object = m->top;
    if (TENURE_UNLIKELY(size > PTRDIFF_MAX || (uintptr_t)object + size > (uintptr_t)m->limit)) {
        object = (uint8_t *)(may_collect ? tenure_alloc_slow(m, size) : tenure_try_alloc_slow(m, size));
        if (!object || size > PTRDIFF_MAX) return NULL;
    } else {
        if (!object) __builtin_unreachable();
        m->top = object + size;
    }
    typedef uint64_t __attribute__((may_alias)) word;
    word *words = (word *)(void *)object;
    words[0] = (uintptr_t)type;
    if (__builtin_constant_p(size) && size <= 128) {
        __builtin_prefetch((const void *)((uintptr_t)object + 2048));
#pragma GCC unroll 16
        for (size_t i = 1; i < size / sizeof(word); i++) words[i] = 0;
    } else {
        memset(words + 1, 0, size - sizeof(word));
    }
    return object;
}

TENURE_INLINE void *tenure_alloc_array_(tenure_mutator *m, const tenure_type *type, size_t length, bool may_collect) {
    assert(type->element_size != 0);
    size_t size = length >> 40 ? SIZE_MAX : (type->size + length * type->element_size + 7) & ~(size_t)7;
    tenure_array *array = (tenure_array *)tenure_alloc_(m, type, size, may_collect);
    if (array) array->length = length;
    return array;
}

/* MAY COLLECT. A zeroed object, or NULL if memory is out. `size` is type->size; pass sizeof, so that it is a constant. */
TENURE_INLINE void *tenure_alloc(tenure_mutator *m, const tenure_type *type, size_t size) {
    assert(size == type->size && type->element_size == 0);
    return tenure_alloc_(m, type, size, true);
}

/* MAY COLLECT. A zeroed array, or NULL if memory is out. */
TENURE_INLINE void *tenure_alloc_array(tenure_mutator *m, const tenure_type *type, size_t length) {
    return tenure_alloc_array_(m, type, length, true);
}

/* These two never collect, so references may stay in plain variables. They cannot fail within TENURE_CREDIT bytes of a
 * safepoint, nor within a reservation. */
TENURE_INLINE void *tenure_try_alloc(tenure_mutator *m, const tenure_type *type, size_t size) {
    assert(size == type->size && type->element_size == 0);
    return tenure_alloc_(m, type, size, false);
}

TENURE_INLINE void *tenure_try_alloc_array(tenure_mutator *m, const tenure_type *type, size_t length) {
    return tenure_alloc_array_(m, type, length, false);
}

/* ---- Slots ---- */

/* The barriers' slow paths. Like the inline functions, they trust that the mutator is active. */
TENURE_COLD tenure_status tenure_log_overwritten(tenure_mutator *m, void *slot, tenure_slot_kind kind);
TENURE_COLD tenure_status tenure_log_card(tenure_mutator *m, void *slot);

/* The barriers, for a write of your own such as a compare-and-swap. `value` is the object that the slot refers to now,
 * or NULL. No call that may collect comes between the two. */
TENURE_INLINE void tenure_before_store(tenure_mutator *m, void *slot, tenure_slot_kind kind) {
    if (TENURE_UNLIKELY(m->is_marking)) tenure_log_overwritten(m, slot, kind);
}

TENURE_INLINE void tenure_after_store(tenure_mutator *m, void *slot, const void *value) {
    if (!value || (uintptr_t)slot - m->heap_start >= m->heap_size) return;
    const uint8_t *card = (const uint8_t *)(m->cards + ((uintptr_t)slot >> TENURE_CARD_SHIFT));
    if (__atomic_load_n(card, __ATOMIC_RELAXED) != TENURE_CLEAN_CARD) return;
    const uint8_t *label = (const uint8_t *)(m->labels + ((uintptr_t)value >> m->label_shift));
    if (TENURE_UNLIKELY(__atomic_load_n(label, __ATOMIC_RELAXED) != TENURE_OLD_LABEL)) tenure_log_card(m, slot);
}

TENURE_INLINE tenure_narrow tenure_compress(const tenure_mutator *m, const void *object) {
    assert(m->allows_narrow);
    return object ? (tenure_narrow)(((uintptr_t)object - (uintptr_t)m->narrow_base) >> TENURE_NARROW_SHIFT) : 0;
}

TENURE_INLINE void *tenure_expand(const tenure_mutator *m, tenure_narrow narrow) {
    if (!narrow) return NULL;
    uint8_t *object = m->narrow_base + ((size_t)narrow << TENURE_NARROW_SHIFT);
    if (!object) __builtin_unreachable();
    return object;
}

/* The object that a tagged word refers to; NULL for an immediate. */
TENURE_INLINE void *tenure_reference_in(const tenure_mutator *m, uint64_t word) {
    uint64_t tag = word & m->tags.tag_mask;
    return tag >= m->tags.first_tag && tag <= m->tags.last_tag ? (void *)(uintptr_t)(word & m->tags.address_mask) : NULL;
}

/* A wide slot is a pointer to any type. */
typedef void *__attribute__((may_alias)) tenure_wide;

/* Stores release and loads acquire, so whoever reads a reference sees its object's contents. A plain read will do for a
 * slot that no other thread writes. */
TENURE_INLINE void tenure_store(tenure_mutator *m, void *slot, void *value) {
    tenure_before_store(m, slot, TENURE_WIDE);
    __atomic_store_n((tenure_wide *)slot, value, __ATOMIC_RELEASE);
    tenure_after_store(m, slot, value);
}

TENURE_INLINE void tenure_store_narrow(tenure_mutator *m, tenure_narrow *slot, void *value) {
    tenure_before_store(m, slot, TENURE_NARROW);
    __atomic_store_n(slot, tenure_compress(m, value), __ATOMIC_RELEASE);
    tenure_after_store(m, slot, value);
}

TENURE_INLINE void tenure_store_tagged(tenure_mutator *m, uint64_t *slot, uint64_t word) {
    tenure_before_store(m, slot, TENURE_TAGGED);
    __atomic_store_n(slot, word, __ATOMIC_RELEASE);
    tenure_after_store(m, slot, tenure_reference_in(m, word));
}

TENURE_INLINE void *tenure_load(const void *slot) {
    return __atomic_load_n((const tenure_wide *)slot, __ATOMIC_ACQUIRE);
}

TENURE_INLINE void *tenure_load_narrow(const tenure_mutator *m, const tenure_narrow *slot) {
    return tenure_expand(m, __atomic_load_n(slot, __ATOMIC_ACQUIRE));
}

TENURE_INLINE uint64_t tenure_load_tagged(const uint64_t *slot) {
    return __atomic_load_n(slot, __ATOMIC_ACQUIRE);
}

/* NULL once the key has been cleared. */
TENURE_INLINE void *tenure_weak_key(tenure_mutator *m, tenure_weak *weak) {
    tenure_before_store(m, &weak->key, TENURE_WIDE);
    return weak->key;
}

/* ---- Roots ---- */

/* Roots `count` consecutive slots, such as a local variable or array, until the frame or an older one is popped. They
 * are initialised, and outside the heap. After a longjmp, pop the oldest frame that it skipped by restoring m->frames to
 * what it was at the setjmp. */
TENURE_INLINE void tenure_push(tenure_mutator *m, tenure_frame *frame, void *slots, tenure_slot_kind kind, uint32_t count) {
    assert(kind <= TENURE_TAGGED);
    frame->previous = m->frames;
    frame->slots = slots;
    frame->count = count;
    frame->kind = kind;
    m->frames = frame;
}

TENURE_INLINE void tenure_pop(tenure_mutator *m, const tenure_frame *frame) {
    m->frames = frame->previous;
}

/* Reports a thread's roots with tenure_visit. It runs while every mutator is stopped, on any thread, beside other root
 * callbacks, and perhaps several times in a pause. It reports the same slots each time, follows no reference, and calls
 * nothing else here. */
typedef void (*tenure_root_function)(tenure_scanner *scanner, void *data);

/* Replaces the mutator's root callback; NULL removes it. */
tenure_status tenure_set_root_callback(tenure_mutator *m, tenure_root_function report, void *data);

/* One reference or tagged word, kept for as long as you like. Any mutator of its heap may use it, and any thread free it.
 * Setting it must not race with any other use. */
typedef struct tenure_handle tenure_handle;

tenure_handle *tenure_handle_new(tenure_mutator *m, void *object);
void *tenure_handle_get(tenure_mutator *m, const tenure_handle *handle);
tenure_status tenure_handle_set(tenure_mutator *m, tenure_handle *handle, void *object);
uint64_t tenure_handle_get_tagged(tenure_mutator *m, const tenure_handle *handle);
tenure_status tenure_handle_set_tagged(tenure_mutator *m, tenure_handle *handle, uint64_t word);
void tenure_handle_free(tenure_handle *handle);

/* ---- Objects ---- */

/* A well-mixed hash that stays the same however often the object moves; 0 on failure. */
uint64_t tenure_identity_hash(tenure_mutator *m, void *object);

/* Keeps an object without slots alive and in place, until it is unpinned as many times. Any thread may unpin. */
tenure_status tenure_pin(tenure_mutator *m, void *object);
tenure_status tenure_unpin(const tenure_heap *heap, void *object);

/* A queue that hands back registered objects, whole, once they are unreachable. Freeing it cancels the registrations. */
typedef struct tenure_finalizers tenure_finalizers;

tenure_finalizers *tenure_finalizers_new(tenure_mutator *m);
tenure_status tenure_finalizers_register(tenure_mutator *m, const tenure_finalizers *queue, void *object);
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
