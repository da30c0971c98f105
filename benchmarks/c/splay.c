/* A splay tree of constant size whose nodes carry small payload trees. Each operation inserts a random key and removes
 * its predecessor. */

#define _DEFAULT_SOURCE
#include "workload.h"

enum {
    NODES = 135000,
    PAYLOAD_DEPTH = 4,
    BATCHES = 28000,
    OPERATIONS_PER_BATCH = 16 /* An operation allocates about 1 KiB, so a batch needs no poll inside it. */
};

typedef struct Node {
    HEADER
    uint64_t key;
    Slot payload, left, right;
} Node;

static Type node_type;

INLINE Node *new_node(Mutator *m, uint64_t key) {
    Tree *payload = build_small(m, PAYLOAD_DEPTH, key);
    Node *node = allocate(m, node_type, sizeof(Node));
    node->key = key;
    node->payload = to_slot(m, payload);
    return node;
}

INLINE Node *rotate_right(Mutator *m, Node *node, Node *left) {
    set(m, &node->left, get(m, left->right));
    set(m, &left->right, node);
    return left;
}

INLINE Node *rotate_left(Mutator *m, Node *node, Node *right) {
    set(m, &node->right, get(m, right->left));
    set(m, &right->left, node);
    return right;
}

/* Top-down splay. Returns the new top: the node with the key, or a neighbour of it. */
__attribute__((nonnull(2), returns_nonnull)) static Node *splay(Mutator *m, Node *top, uint64_t key) {
    Node *lesser = NULL, *lesser_max = NULL, *greater = NULL, *greater_min = NULL;
    while (key != top->key) {
        Node *next;
        if (key < top->key) {
            if (!(next = get(m, top->left))) break;
            if (key < next->key) {
                top = rotate_right(m, top, next);
                if (!(next = get(m, top->left))) break;
            }
            if (greater) set(m, &greater_min->left, top);
            else greater = top;
            greater_min = top;
        } else {
            if (!(next = get(m, top->right))) break;
            if (key > next->key) {
                top = rotate_left(m, top, next);
                if (!(next = get(m, top->right))) break;
            }
            if (lesser) set(m, &lesser_max->right, top);
            else lesser = top;
            lesser_max = top;
        }
        top = next;
    }
    if (lesser) {
        set(m, &lesser_max->right, get(m, top->left));
        set(m, &top->left, lesser);
    }
    if (greater) {
        set(m, &greater_min->left, get(m, top->right));
        set(m, &top->right, greater);
    }
    return top;
}

INLINE uint64_t random_key(Run *run) { return next_random(run) >> 1; }

/* Leaves the new node at the top. */
static void insert_random_key(Mutator *m, Run *run, Holder *tree) {
    uint64_t key;
    Node *top;
    do {
        key = random_key(run);
        top = splay(m, follow(m, tree->held), key);
        set(m, &tree->held, top);
    } while (top->key == key);
    Node *node = new_node(m, key);
    if (key < top->key) {
        set(m, &node->left, get(m, top->left));
        set(m, &node->right, top);
        set(m, &top->left, NULL);
    } else {
        set(m, &node->right, get(m, top->right));
        set(m, &node->left, top);
        set(m, &top->right, NULL);
    }
    set(m, &tree->held, node);
}

/* Removes the top itself if it holds the least key. */
static Node *remove_predecessor_of_top(Mutator *m, Holder *tree) {
    Node *top = follow(m, tree->held), *left = get(m, top->left);
    if (!left) {
        set(m, &tree->held, get(m, top->right));
        return top;
    }
    Node *removed = splay(m, left, top->key);
    set(m, &top->left, get(m, removed->left));
    return removed;
}

static void read_node(Mutator *m, Run *run, const Node *node) {
    fold(run, node->key);
    fold(run, digest(m, follow(m, node->payload)));
}

static void splay_workload(Mutator *m, Run *run) {
    node_type = define_type("Node", sizeof(Node), offsetof(Node, payload), 3);
    safepoint(m);
    Holder *tree = allocate(m, holder_type, sizeof(Holder));
    Frame frame;
    push(m, &frame, &tree, 1);

    set(m, &tree->held, new_node(m, random_key(run)));
    for (size_t nodes = scaled(run, NODES); nodes > 1; nodes--) {
        safepoint(m);
        insert_random_key(m, run, tree);
    }
    for (size_t batches = scaled(run, BATCHES); batches > 0; batches--) {
        safepoint(m);
        for (int i = 0; i < OPERATIONS_PER_BATCH; i++) {
            insert_random_key(m, run, tree);
            read_node(m, run, remove_predecessor_of_top(m, tree));
        }
    }
    /* Reads and removes every node in key order, without recursion. */
    for (Node *top; (top = get(m, tree->held)); safepoint(m)) {
        Node *left = get(m, top->left);
        if (!left) read_node(m, run, top);
        set(m, &tree->held, left ? rotate_right(m, top, left) : get(m, top->right));
    }
    pop(m, &frame);
}

int main(int argc, const char *argv[]) { return measure("splay", splay_workload, argc, argv); }
