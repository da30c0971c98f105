/* A stretch tree, then a long-lived tree and a large array of words beside short-lived trees, which are built top-down
 * and bottom-up and read along one path. */

#define _DEFAULT_SOURCE
#include "workload.h"

enum { MIN_DEPTH = 4, MAX_DEPTH = 20, ARRAY_LENGTH = 8000000 };

INLINE void add_children(Mutator *m, Tree *tree) {
    set(m, &tree->left, new_tree(m, NULL, NULL, 2 * tree->item));
    set(m, &tree->right, new_tree(m, NULL, NULL, 2 * tree->item + 1));
}

static void populate_small(Mutator *m, Tree *tree, int depth) {
    add_children(m, tree);
    if (depth == 1) return;
    populate_small(m, follow(m, tree->left), depth - 1);
    populate_small(m, follow(m, tree->right), depth - 1);
}

static Tree *populate(Mutator *m, Tree *tree, int depth) {
    Frame frame;
    push(m, &frame, &tree, 1);
    safepoint(m);
    if (depth <= SMALL_DEPTH) {
        populate_small(m, tree, depth);
    } else {
        add_children(m, tree);
        populate(m, follow(m, tree->left), depth - 1);
        populate(m, follow(m, tree->right), depth - 1);
    }
    pop(m, &frame);
    return tree;
}

static Tree *top_down(Mutator *m, int depth, uint64_t item) {
    safepoint(m);
    return populate(m, new_tree(m, NULL, NULL, item), depth);
}

/* The holder keeps the tree while it is read, so that even its top node escapes. */
static void read_and_drop(Mutator *m, Run *run, Holder *const *holder, Tree *tree) {
    set(m, &(*holder)->held, tree);
    for (uint64_t path = next_random(run); tree; path >>= 1) {
        fold(run, tree->item);
        tree = get(m, path & 1 ? tree->right : tree->left);
    }
    set(m, &(*holder)->held, NULL);
}

INLINE uint64_t node_count(int depth) { return (UINT64_C(2) << depth) - 1; }

static void gcbench(Mutator *m, Run *run) {
    int max_depth = scaled_depth(run, MAX_DEPTH), stretch_depth = max_depth + 2;
    safepoint(m);
    struct {
        Holder *holder;
        Tree *long_lived;
        Words *words;
    } roots = {allocate(m, holder_type, sizeof(Holder)), NULL, NULL};
    Frame frame;
    push(m, &frame, &roots, 3);

    read_and_drop(m, run, &roots.holder, build(m, stretch_depth, next_random(run)));
    roots.long_lived = top_down(m, max_depth, next_random(run));
    size_t length = scaled(run, ARRAY_LENGTH);
    roots.words = allocate_large(m, words_type, length);
    for (size_t i = 0; i < length / 2; i++) roots.words->at[i] = next_random(run);

    for (int depth = MIN_DEPTH; depth <= max_depth; depth += 2) {
        uint64_t trees = 2 * node_count(stretch_depth) / node_count(depth);
        for (uint64_t i = 0; i < trees; i++) read_and_drop(m, run, &roots.holder, top_down(m, depth, next_random(run)));
        for (uint64_t i = 0; i < trees; i++) read_and_drop(m, run, &roots.holder, build(m, depth, next_random(run)));
    }
    fold(run, digest(m, roots.long_lived));
    for (size_t i = 0; i < length; i++) fold(run, roots.words->at[i]);
    pop(m, &frame);
}

int main(int argc, const char *argv[]) { return measure("gcbench", gcbench, argc, argv); }
