/* Runs the C samples of the page on porting, which the test gathers in SAMPLES. Its flags come from TENURE_OPTIONS. */

#include SAMPLES

int main(void) {
    static Machine machine;
    start();
    define_lists();
    tenure_set_root_callback(m, report_machine, &machine);
    all_nodes = check(tenure_alloc(m, node_type, sizeof(Node)));
    machine.stack[0] = (Value){.as.object = check(tenure_alloc(m, list_type, sizeof(List))), .tag = OBJECT};
    machine.depth = 1;
    for (long key = 1; key <= 100; key++) {
        insert_after(all_nodes, key);
        machine.interned[key] = all_nodes->next;
        append(machine.stack[0].as.object, (Value){.as.object = all_nodes->next, .tag = OBJECT});
        append(machine.stack[0].as.object, (Value){.as.number = 0.1, .tag = NUMBER});
        if (key % 10 == 0) tenure_collect_young(m);
    }
    tenure_mutator *first = m;
    switch_to(NULL);
    m = check(tenure_attach(check(tenure_heap_new(&(tenure_options){.env_flags = true}))));
    tenure_collect(m);
    switch_to(first);
    bool is_right = next_character() == EOF && tenure_collect(m) == TENURE_OK;
    List *list = machine.stack[0].as.object;
    long key = 100;
    for (Node *node = all_nodes->next; node; node = node->next, key--) {
        is_right &= node->key == key && list->items[2 * key - 2].as.object == node && machine.interned[key] == node;
    }
    puts(is_right && key == 0 ? "passed" : "failed");
}
