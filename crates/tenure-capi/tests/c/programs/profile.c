/* A leak is found by its stack and by its path. */

#include "system.h"

#include "check.h"

static size_t samples;
static char path[200];

static void describe(tenure_mutator *m, tenure_stack *stack, void *data) {
    CHECK(data == &samples && tenure_stack_push(stack, "cons", NULL, 0));
    for (uint32_t line = 1; tenure_stack_push(stack, m->user_data, "leak.lua", line);) CHECK(line++ < 1000);
    samples++;
}

static void add_step(const char *holder, const char *slot, const char *type, void *data) {
    char *text = data;
    sprintf(text + strlen(text), "%s.%s=%s ", holder, slot, type);
}

static bool has_text(const char *name, const char *text) {
    static char bytes[1 << 16];
    FILE *file = fopen(name, "rb");
    size_t length = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    for (size_t at = 0; at + strlen(text) <= length; at++)
        if (!memcmp(bytes + at, text, strlen(text))) return true;
    return false;
}

int main(int argc, const char *argv[]) {
    CHECK(heap = tenure_heap_new(&(tenure_options){.flags = argv + 1, .flag_count = argc - 1, .stack_callback = describe,
                                                   .stack_data = &samples}));
    tenure_slot next = {offsetof(Cell, next), TENURE_WIDE};
    const char *names[] = {"successor"};
    cell_type = define((tenure_layout){.name = "Cell", .size = sizeof(Cell), .slots = &next, .slot_count = 1, .slot_names = names});
    tenure_mutator *m = tenure_attach(heap);
    CHECK(m);
    m->user_data = "remember";

    /* 24 MB at one sample in 16 KiB: about 1465, with a deviation of 38. */
    for (int i = 0; i < 1000000; i++) cell(m, 0);
    CHECK(samples > 1200 && samples < 1750);

    tenure_handle *list = tenure_handle_new(m, cell(m, 1));
    OK(tenure_handle_set_name(m, list, "history"));
    Cell *second = cell(m, 2);
    second->next = tenure_handle_get(m, list);
    OK(tenure_handle_set(m, list, second));
    OK(tenure_path_to(m, second->next, add_step, path));
    CHECK(!strcmp(path, "history.=Cell Cell.successor=Cell "));
    REFUSES_NULL(tenure_path_to(m, NULL, add_step, path));

    char directory[] = SCRATCH "tenure-profile-XXXXXX";
    CHECK(make_directory(directory));
    REFUSED(tenure_write_profile(m, directory), TENURE_SYSTEM_ERROR, directory);
    sprintf(path, "%s/file", directory);
    OK(tenure_dump_heap(m, path));
    CHECK(has_text(path, "successor") && has_text(path, "history"));
    OK(tenure_write_profile(m, path));
    CHECK(has_text(path, "remember") && has_text(path, "leak.lua") && has_text(path, "Cell"));
    CHECK(!unlink(path) && !rmdir(directory));
    tenure_handle_free(list);
    return finish(m);
}
