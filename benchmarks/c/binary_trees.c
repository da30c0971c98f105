/* A stretch tree, then a long-lived tree beside many short-lived ones of growing depth. */

#define _DEFAULT_SOURCE
#include "workload.h"

enum { MIN_DEPTH = 4, MAX_DEPTH = 20 };

/* The holder keeps each short-lived tree while it is read, so that even its top node escapes. */
static void build_and_drop(Mutator *m, Run *run, Holder *const *holder, int depth) {
    Tree *tree = build(m, depth, next_random(run));
    set(m, &(*holder)->held, tree);
    fold(run, digest(m, tree));
    set(m, &(*holder)->held, NULL);
}

static void binary_trees(Mutator *m, Run *run) {
    int max_depth = scaled_depth(run, MAX_DEPTH);
    safepoint(m);
    struct {
        Holder *holder;
        Tree *long_lived;
    } roots = {allocate(m, holder_type, sizeof(Holder)), NULL};
    Frame frame;
    push(m, &frame, &roots, 2);

    build_and_drop(m, run, &roots.holder, max_depth + 1);
    roots.long_lived = build(m, max_depth, next_random(run));
    for (int depth = MIN_DEPTH; depth <= max_depth; depth += 2) {
        for (uint64_t trees = UINT64_C(1) << (max_depth - depth + MIN_DEPTH); trees > 0; trees--) {
            build_and_drop(m, run, &roots.holder, depth);
        }
    }
    fold(run, digest(m, roots.long_lived));
    pop(m, &frame);
}

int main(int argc, const char *argv[]) { return measure("binary-trees", binary_trees, argc, argv); }
