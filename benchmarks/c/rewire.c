/* A large old graph whose edges are pointed elsewhere at random. A few edits replace a node instead, and a short-lived
 * journal of the edits keeps young collections coming. */

#define _DEFAULT_SOURCE
#include "workload.h"

enum { NODES = 5600000, BATCHES = 20000, EDITS_PER_BATCH = 256, EDITS_PER_REPLACEMENT = 32, EDGES = 4, NOTE_BYTES = 128 };

typedef struct Node {
    HEADER
    uint64_t value;
    Slot edges[EDGES];
} Node;

/* An edit made some reference lead to `after` instead of `before`. */
typedef struct Edit {
    HEADER
    Slot previous, before, after, note;
} Edit;

static Type node_type, edit_type;

INLINE Node *new_node(Mutator *m, Run *run) {
    Node *node = allocate(m, node_type, sizeof(Node));
    node->value = next_random(run);
    return node;
}

INLINE Node *random_node(Mutator *m, Run *run, const Slots *nodes) {
    return follow(m, nodes->at[random_below(run, nodes->array.length)]);
}

INLINE uint64_t value_of(Mutator *m, Slot slot) { return ((const Node *)follow(m, slot))->value; }

INLINE Node *swap_edge(Mutator *m, Node *node, int edge, Node *target) {
    Node *old = get(m, node->edges[edge]);
    set(m, &node->edges[edge], target);
    return old;
}

INLINE Edit *record(Mutator *m, Run *run, Edit *journal, Node *before, Node *after) {
    Bytes *note = stamped(m, NOTE_BYTES, next_random(run));
    Edit *edit = allocate(m, edit_type, sizeof(Edit));
    edit->previous = to_slot(m, journal);
    edit->before = to_slot(m, before);
    edit->after = to_slot(m, after);
    edit->note = to_slot(m, note);
    return edit;
}

INLINE Edit *repoint(Mutator *m, Run *run, const Slots *nodes, Edit *journal, int edge) {
    Node *source = random_node(m, run, nodes), *target = random_node(m, run, nodes);
    return record(m, run, journal, swap_edge(m, source, edge, target), target);
}

/* The new node takes over the old one's place in the table, and its edges. */
static Edit *replace_node(Mutator *m, Run *run, Slots *nodes, Edit *journal) {
    size_t index = random_below(run, nodes->array.length);
    Node *retired = follow(m, nodes->at[index]), *fresh = new_node(m, run);
    for (int edge = 0; edge < EDGES; edge++) swap_edge(m, fresh, edge, swap_edge(m, retired, edge, NULL));
    set(m, &nodes->at[index], fresh);
    return record(m, run, journal, retired, fresh);
}

static void rewire(Mutator *m, Run *run) {
    node_type = define_type("Node", sizeof(Node), offsetof(Node, edges), EDGES);
    edit_type = define_type("Edit", sizeof(Edit), offsetof(Edit, previous), 4);
    size_t length = scaled(run, NODES);
    struct {
        Slots *nodes;
        Edit *journal;
    } roots = {allocate_large(m, slots_type, length), NULL};
    Frame frame;
    push(m, &frame, &roots, 2);

    for (size_t i = 0; i < length; i++) {
        safepoint(m);
        set(m, &roots.nodes->at[i], new_node(m, run));
    }
    for (size_t i = 0; i < length; i++) {
        safepoint(m);
        Node *node = follow(m, roots.nodes->at[i]);
        for (int edge = 0; edge < EDGES; edge++) set(m, &node->edges[edge], random_node(m, run, roots.nodes));
    }
    for (size_t batches = scaled(run, BATCHES); batches > 0; batches--) {
        for (int i = 0; i < EDITS_PER_BATCH; i++) {
            if (i % EDITS_PER_REPLACEMENT == 0) {
                safepoint(m);
                roots.journal = replace_node(m, run, roots.nodes, roots.journal);
            } else {
                roots.journal = repoint(m, run, roots.nodes, roots.journal, i % EDGES);
            }
        }
        for (const Edit *edit; (edit = roots.journal); roots.journal = get(m, edit->previous)) {
            fold(run, value_of(m, edit->before) - value_of(m, edit->after) + digest_bytes(follow(m, edit->note)));
        }
    }
    for (size_t i = 0; i < length; i++) {
        const Node *node = follow(m, roots.nodes->at[i]);
        uint64_t sum = node->value;
        for (int edge = 0; edge < EDGES; edge++) sum += (3 + 2 * edge) * value_of(m, node->edges[edge]);
        fold(run, sum);
    }
    pop(m, &frame);
}

int main(int argc, const char *argv[]) { return measure("rewire", rewire, argc, argv); }
