#include <stdio.h>
#include <stdlib.h>
#include <tenure.h>

typedef struct Node {
    tenure_header header;
    long value;
    struct Node *next;
} Node;

static void *check(void *result) {
    if (result) return result;
    fprintf(stderr, "%s\n", tenure_error_message());
    exit(1);
}

int main(int argc, const char *argv[]) {
    tenure_heap *heap = check(tenure_heap_new(&(tenure_options){.flags = argv + 1, .flag_count = argc - 1}));
    tenure_slot slots[] = {{offsetof(Node, next), TENURE_WIDE}};
    tenure_layout layout = {.name = "Node", .size = sizeof(Node), .slots = slots, .slot_count = 1};
    const tenure_type *node_type = check((void *)tenure_type_new(heap, &layout));
    tenure_mutator *m = check(tenure_attach(heap));

    Node *list = NULL;
    tenure_frame frame;
    tenure_push(m, &frame, &list, TENURE_WIDE, 1); /* Collections now keep `list` up to date. */
    for (long i = 1; i <= 1000000; i++) {
        Node *node = check(tenure_alloc(m, node_type, sizeof(Node))); /* Objects may move here. */
        node->value = i;
        node->next = list; /* A new object needs no barrier, */
        if (i % 1000 == 0) list = node;
    }
    tenure_store(m, &list->next, list->next->next); /* and any other does. */

    long sum = 0;
    for (Node *node = list; node; node = node->next) sum += node->value;
    printf("%ld\n", sum);

    tenure_pop(m, &frame);
    tenure_detach(m);
    tenure_heap_free(heap);
}
