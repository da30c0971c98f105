/* A sliding window of messages in one large array, each read and overwritten in turn. The oldest object always dies
 * first, the opposite of what a generational collector expects. */

#define _DEFAULT_SOURCE
#include "workload.h"

enum { WINDOW = 200000, MESSAGE_BYTES = 1024, BATCHES = 10000, MESSAGES_PER_BATCH = 400 };

static void ring(Mutator *m, Run *run) {
    size_t length = scaled(run, WINDOW), oldest = 0;
    Slots *window = allocate_large(m, slots_type, length);
    Frame frame;
    push(m, &frame, &window, 1);

    for (size_t slot = 0; slot < length; slot++) {
        safepoint(m);
        set(m, &window->at[slot], stamped(m, MESSAGE_BYTES, next_random(run)));
    }
    for (size_t messages = scaled(run, BATCHES) * MESSAGES_PER_BATCH; messages > 0; messages--) {
        safepoint(m);
        fold(run, digest_bytes(follow(m, window->at[oldest])));
        set(m, &window->at[oldest], stamped(m, MESSAGE_BYTES, next_random(run)));
        oldest = oldest + 1 == length ? 0 : oldest + 1;
    }
    for (size_t slot = 0; slot < length; slot++) fold(run, digest_bytes(follow(m, window->at[slot])));
    pop(m, &frame);
}

int main(int argc, const char *argv[]) { return measure("ring", ring, argc, argv); }
