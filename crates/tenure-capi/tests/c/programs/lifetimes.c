/* Destructors, and finalizers that are cancelled or all queued. */

#include <pthread.h>

#include "pauses.h"

/* It is laid out as an array, so that a type of either shape can describe it. */
typedef struct Resource {
    tenure_array array;
    size_t id;
    uintptr_t birthplace;
} Resource;

typedef enum State { UNUSED, HELD, DROPPED, DESTROYED } State;

static const tenure_type *type;
static tenure_layout layout;
static Table *held;
static uint8_t *states;
static size_t made, destroyed, capacity;
static pthread_t main_thread;

static void destroy(void *object, void *data) {
    const Resource *resource = object;
    CHECK(data == &states && pthread_equal(pthread_self(), main_thread));
    CHECK(resource->id < made && states[resource->id] == DROPPED);
    if (layout.flags & TENURE_IMMOVABLE) CHECK(resource->birthplace == (uintptr_t)object);
    if (layout.alignment == 16) CHECK((uintptr_t)object % 16 == 0);
    if (layout.element_size) CHECK(resource->array.length && ((const char *)(resource + 1))[resource->array.length - 1] == 'z');
    states[resource->id] = DESTROYED;
    destroyed++;
}

static void drop(tenure_mutator *m, size_t i) {
    if (held->at[i]) states[((Resource *)held->at[i])->id] = DROPPED;
    set(m, &held, i, NULL);
}

enum { LARGE = 70000 }; /* Too large for the young generation. */

static void replace_with_length(tenure_mutator *m, size_t i, size_t length) {
    drop(m, i);
    Resource *resource = layout.element_size ? array(m, type, length) : fixed(m, type);
    if (layout.element_size) ((char *)(resource + 1))[length - 1] = 'z';
    if (made == capacity) CHECK(states = realloc(states, capacity = 2 * capacity + 1));
    states[resource->id = made++] = HELD;
    resource->birthplace = (uintptr_t)resource;
    set(m, &held, i, resource);
}

static void replace(tenure_mutator *m, size_t i) { replace_with_length(m, i, made % 200 || made > 10000 ? 1 + made % 50 : LARGE); }

static void replace_some(tenure_mutator *m) {
    for (size_t n = 0; n < instances / 4; n++) replace(m, below(instances));
}

static void idle(tenure_mutator *m) { (void)m; }

static tenure_mutator *open_with_resources(tenure_shape shape, tenure_type_flag type_flags, size_t alignment, tenure_frame *frame) {
    tenure_mutator *m = open_heap((tenure_options){0});
    layout = (tenure_layout){.name = "Resource", .shape = shape, .size = sizeof(Resource), .element_size = shape == TENURE_ARRAY,
                             .data = &states, .destroy = destroy, .flags = type_flags, .alignment = alignment};
    type = define(layout);
    made = destroyed = 0;
    held = array(m, table_type, instances);
    tenure_push(m, frame, &held, TENURE_WIDE, 1);
    for (size_t i = 0; i < instances; i++) replace(m, i);
    return m;
}

static void each_object_is_destroyed_once(tenure_shape shape, tenure_type_flag type_flags, size_t alignment) {
    tenure_frame frame;
    tenure_mutator *m = open_with_resources(shape, type_flags, alignment, &frame);
    through_every_pause(m, replace_some);
    OK(tenure_collect(m));
    CHECK(destroyed == made - instances);

    /* Old objects need no full collection where there are marking cycles. */
    for (size_t i = 0; i < instances / 2; i++) drop(m, i);
    if (is_g1) through_partial_pauses(m, idle);
    else OK(tenure_collect(m));
    CHECK(destroyed == made - instances + instances / 2);

    /* The rest go with the heap, reachable or not. */
    replace(m, 0);
    for (size_t i = 0; i < made; i++) states[i] = states[i] == HELD ? DROPPED : states[i];
    close_heap(m);
    CHECK(destroyed == made);
}

static Table *weakly_held;
static size_t logged;

/* Marking has not reached what is held weakly, so the barrier logs it. The young pause that follows finds it dead. */
static void lose_a_large_one_while_marking(tenure_mutator *m) {
    if (!weakly_held->at[0]) {
        replace_with_length(m, 0, LARGE);
        set(m, &weakly_held, 0, held->at[0]);
        drop(m, 0);
    } else if (m->is_marking) {
        size_t before = destroyed;
        set(m, &weakly_held, 0, NULL);
        OK(tenure_collect_young(m));
        logged += destroyed - before;
    }
}

static void marking_passes_over_a_large_array_that_is_destroyed_in_place(void) {
    tenure_frame frame, second;
    tenure_mutator *m = open_with_resources(TENURE_ARRAY, TENURE_IMMOVABLE, 0, &frame);
    weakly_held = array(m, define_array("Weaks", sizeof(void *), TENURE_WIDE | TENURE_WEAKLY), 1);
    tenure_push(m, &second, &weakly_held, TENURE_WIDE, 1);
    through_every_pause(m, lose_a_large_one_while_marking);
    CHECK(logged || !is_g1 || is_checking);
    for (size_t i = 0; i < instances; i++) drop(m, i);
    close_heap(m);
    CHECK(destroyed == made);
}

static void a_young_pause_destroys_what_dies_young(void) {
    tenure_frame frame;
    tenure_mutator *m = open_with_resources(TENURE_FIXED, 0, 0, &frame);
    shake(m);
    for (size_t i = 0; i < instances; i++) drop(m, i);
    OK(tenure_collect(m));
    for (int i = 0; i < 10; i++) replace(m, 0);
    drop(m, 0);
    OK(tenure_collect_young(m));
    CHECK(destroyed == made);
    close_heap(m);
}

/* Pops every waiting object, each of which must be whole, come once and have an id that leaves `remainder` by 4. */
static size_t pop_all(tenure_mutator *m, tenure_finalizers *queue, size_t remainder) {
    bool *seen = calloc(made, sizeof *seen);
    size_t count = 0;
    for (Resource *resource; (resource = tenure_finalizers_pop(m, queue)); count++) {
        CHECK(tenure_type_of(resource) == type && resource->id % 4 == remainder);
        CHECK(states[resource->id] != DESTROYED && !seen[resource->id]);
        seen[resource->id] = true;
    }
    free(seen);
    return count;
}

/* By their ids modulo 4, objects die registered, die cancelled, live registered and live cancelled. */
static void finalizers_are_cancelled_and_all_queued(bool cancels_when_old) {
    tenure_frame frame;
    tenure_mutator *m = open_with_resources(TENURE_FIXED, 0, 0, &frame);
    tenure_finalizers *queue = tenure_finalizers_new(m), *other = tenure_finalizers_new(m);
    for (size_t i = 0; i < instances; i++) {
        OK(tenure_finalizers_register(m, queue, held->at[i]));
        if (i % 4 == 1) OK(tenure_finalizers_register(m, queue, held->at[i]));
        if (i % 4 == 3) OK(tenure_finalizers_register(m, other, held->at[i]));
    }
    if (cancels_when_old) through_every_pause(m, idle);
    for (size_t i = 1; i < instances; i += 2) OK(tenure_finalizers_cancel(m, queue, held->at[i]));
    OK(tenure_finalizers_cancel(m, queue, held->at[1]));
    OK(tenure_finalizers_cancel(m, other, held->at[0]));
    for (size_t i = 0; i < instances; i++) {
        if (i % 4 < 2) drop(m, i);
    }
    through_every_pause(m, idle);
    CHECK(destroyed == (instances + 2) / 4);
    CHECK(pop_all(m, queue, 0) == (instances + 3) / 4);

    OK(tenure_finalizers_queue_all(m, queue));
    CHECK(!tenure_finalizers_pop(m, other));
    OK(tenure_finalizers_cancel(m, queue, held->at[2]));
    shake(m);
    CHECK(pop_all(m, queue, 2) == (instances + 1) / 4);
    OK(tenure_finalizers_queue_all(m, other));
    CHECK(pop_all(m, other, 3) == instances / 4);

    /* Queueing them used the registrations up. */
    for (size_t i = 0; i < instances; i++) drop(m, i);
    shake(m);
    OK(tenure_finalizers_queue_all(m, queue));
    CHECK(destroyed == made && !tenure_finalizers_pop(m, queue) && !tenure_finalizers_pop(m, other));
    tenure_finalizers_free(queue);
    tenure_finalizers_free(other);
    close_heap(m);
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    main_thread = pthread_self();
    for (tenure_shape shape = TENURE_FIXED; shape <= TENURE_ARRAY; shape++) {
        each_object_is_destroyed_once(shape, 0, 0);
        each_object_is_destroyed_once(shape, TENURE_IMMOVABLE, 0);
        each_object_is_destroyed_once(shape, 0, 16);
    }
    marking_passes_over_a_large_array_that_is_destroyed_in_place();
    a_young_pause_destroys_what_dies_young();
    finalizers_are_cancelled_and_all_queued(false);
    finalizers_are_cancelled_and_all_queued(true);
    puts("passed");
}
