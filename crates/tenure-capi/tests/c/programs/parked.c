/* The frames of parked mutators: shared ones are scanned in every pause, and owned ones only while they matter. */

#include "system.h"

#include "check.h"

enum { TASKS = 1000 };

typedef struct Task {
    tenure_mutator *m;
    tenure_frame frame;
    Cell *root;
} Task;

static void park_with_a_frame(Task *task, uint64_t value, bool owns) {
    CHECK(task->m = tenure_attach(heap));
    if (owns) OK(tenure_own_frames(task->m));
    task->root = cell(task->m, value);
    tenure_push(task->m, &task->frame, &task->root, TENURE_WIDE, 1);
    OK(tenure_park(task->m));
}

static void churn(tenure_mutator *m) {
    for (int pause = 0; pause < 4; pause++) {
        for (int i = 0; i < 10000; i++) cell(m, 0);
        OK(tenure_collect_young(m));
    }
}

int main(int argc, const char *argv[]) {
    tenure_mutator *m = start(argc, argv, NULL);
    Task shared, *tasks = map_pages(TASKS * sizeof(Task));
    OK(tenure_park(m));
    park_with_a_frame(&shared, 0, false);
    for (int i = 0; i < TASKS; i++) park_with_a_frame(&tasks[i], i, true);
    OK(tenure_unpark(m));
    churn(m);

    /* A pause that so much as looked at an owned frame would now fault. */
    CHECK(allow_access(tasks, TASKS * sizeof(Task), false));
    shared.root = cell(m, 42);
    churn(m);
    CHECK(shared.root->value == 42);
    CHECK(allow_access(tasks, TASKS * sizeof(Task), true));

    OK(tenure_collect(m));
    churn(m);
    for (int i = 0; i < TASKS; i++) CHECK(tasks[i].root->value == (uint64_t)i);
    return finish(m);
}
