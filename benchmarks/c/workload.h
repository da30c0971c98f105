/* What the workloads share: their arithmetic, arrays, binary trees, and a main function that measures as `tenure bench`
 * does. Usage: PROGRAM [--scale K] [FLAGS]. It prints one line of JSON. */

#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "collector.h"

typedef struct Run {
    double scale;
    uint64_t random, checksum;
} Run;

/* SplitMix64's output function. */
INLINE uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

INLINE uint64_t next_random(Run *run) { return mix(run->random += 0x9e3779b97f4a7c15); }
INLINE uint64_t random_below(Run *run, uint64_t bound) { return (next_random(run) >> 32) * bound >> 32; }
INLINE uint64_t combine(uint64_t digest, uint64_t value) { return digest * 0x100000001b3 + value; }
INLINE void fold(Run *run, uint64_t value) { run->checksum = combine(run->checksum, value); }
INLINE size_t scaled(const Run *run, long count) { return (size_t)lround(fmax(1, count * run->scale)); }
INLINE int scaled_depth(const Run *run, int depth) { return (int)fmax(4, depth + round(log2(run->scale))); }

typedef struct Bytes {
    Array array;
    uint8_t at[];
} Bytes;

typedef struct Words {
    Array array;
    uint64_t at[];
} Words;

typedef struct Slots {
    Array array;
    Slot at[];
} Slots;

static Type bytes_type, words_type, slots_type;

/* Bytes that are cheap to write and to check: only three are not zero. */
INLINE Bytes *stamped(Mutator *m, size_t length, uint64_t stamp) {
    Bytes *bytes = allocate_array(m, bytes_type, length);
    bytes->at[0] = (uint8_t)stamp;
    bytes->at[length / 2] = (uint8_t)(stamp >> 8);
    bytes->at[length - 1] = (uint8_t)(stamp >> 16);
    return bytes;
}

INLINE uint64_t digest_bytes(const Bytes *bytes) {
    uint64_t length = bytes->array.length, zero = bytes->at[1], last = bytes->at[length - 1], middle = bytes->at[length / 2];
    return length << 32 | zero << 24 | last << 16 | middle << 8 | bytes->at[0];
}

typedef struct Tree {
    HEADER
    Slot left, right;
    uint64_t item;
} Tree;

/* An object with one slot. */
typedef struct Holder {
    HEADER
    Slot held;
} Holder;

static Type tree_type, holder_type;

INLINE Tree *new_tree(Mutator *m, Tree *left, Tree *right, uint64_t item) {
    Tree *tree = allocate(m, tree_type, sizeof(Tree));
    tree->left = to_slot(m, left);
    tree->right = to_slot(m, right);
    tree->item = item;
    return tree;
}

__attribute__((returns_nonnull)) static Tree *build_branch(Mutator *m, int depth, uint64_t item);

/* Builds a tree without a poll, children before their parent. Leaves, which are half of all nodes, cost no call. */
INLINE Tree *build_small(Mutator *m, int depth, uint64_t item) {
    return depth == 0 ? new_tree(m, NULL, NULL, item) : build_branch(m, depth, item);
}

static Tree *build_branch(Mutator *m, int depth, uint64_t item) {
    Tree *left = build_small(m, depth - 1, 2 * item);
    Tree *right = build_small(m, depth - 1, 2 * item + 1);
    return new_tree(m, left, right, item);
}

/* The deepest tree that is built between two polls: 1023 nodes of up to 32 bytes. */
enum { SMALL_DEPTH = 9 };

UNUSED static Tree *build(Mutator *m, int depth, uint64_t item) {
    if (depth <= SMALL_DEPTH) {
        safepoint(m);
        return build_small(m, depth, item);
    }
    Tree *children[2] = {NULL, NULL};
    Frame frame;
    push(m, &frame, children, 2);
    children[0] = build(m, depth - 1, 2 * item);
    children[1] = build(m, depth - 1, 2 * item + 1);
    safepoint(m);
    pop(m, &frame);
    return new_tree(m, children[0], children[1], item);
}

static uint64_t digest_branch(Mutator *m, const Tree *tree);

INLINE uint64_t digest(Mutator *m, const Tree *tree) { return tree->left ? digest_branch(m, tree) : tree->item; }

static uint64_t digest_branch(Mutator *m, const Tree *tree) {
    uint64_t left = digest(m, follow(m, tree->left));
    return tree->item + 3 * left + 5 * digest(m, follow(m, tree->right));
}

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* A warm-up run of a tenth of the size, a full collection, then the timed run. */
static inline int measure(const char *name, void (*workload)(Mutator *, Run *), int argc, const char *argv[]) {
    double scale = 1;
    size_t flag_count = 0;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--scale") != 0) {
            argv[flag_count++] = argv[i];
            continue;
        }
        char *end = "";
        scale = ++i < argc ? strtod(argv[i], &end) : 0;
        if (*end || !(scale > 0 && scale <= 1e6)) fail("--scale needs a number above 0, up to 1e6");
    }
    Mutator *m = start_collector(argv, flag_count);
    tree_type = define_type("Tree", sizeof(Tree), offsetof(Tree, left), 2);
    holder_type = define_type("Holder", sizeof(Holder), offsetof(Holder, held), 1);
    bytes_type = define_array("Bytes", 1, false);
    words_type = define_array("Words", sizeof(uint64_t), false);
    slots_type = define_array("Slots", sizeof(Slot), true);

    workload(m, &(Run){.scale = scale / 10, .random = 42});
    collect(m);
    Run run = {.scale = scale, .random = 42};
    double start = now();
    workload(m, &run);
    printf("{\"workload\":\"%s\",\"scale\":%g,\"checksum\":\"%016" PRIx64 "\",\"seconds\":%.4f}\n", name, scale,
           mix(run.checksum), now() - start);
    return 0;
}

#endif
