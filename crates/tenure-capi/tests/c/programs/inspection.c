/* Listeners, global roots, the walk, the histogram and the dump. */

#include "system.h"

#include "pauses.h"

static struct {
    uint64_t kinds[8], pauses[7], open_id, pause_nanos, promoted;
    tenure_pause_kind open_pause;
    tenure_event last_pause;
    Cell *weak;
    bool was_cleared;
    char detail[256];
} heard;

static void listen_to(const tenure_event *event, void *data) {
    CHECK(data == &heard && event->detail && event->kind < COUNT(heard.kinds) && event->pause < COUNT(heard.pauses));
    bool is_pause = event->pause != TENURE_NO_PAUSE;
    CHECK(event->size == sizeof *event && is_pause == (event->cause != TENURE_NO_CAUSE) && !(is_pause && *event->detail));
    __atomic_fetch_add(&heard.kinds[event->kind], 1, __ATOMIC_RELAXED);
    if (event->kind == TENURE_PAUSE_STARTED) {
        CHECK(heard.open_pause == TENURE_NO_PAUSE && event->pause != TENURE_NO_PAUSE && !event->nanos);
        heard.open_pause = event->pause;
        heard.open_id = event->id;
    } else if (event->kind == TENURE_PAUSE_ENDED) {
        CHECK(event->pause == heard.open_pause && event->id == heard.open_id && event->used_after <= event->capacity);
        heard.open_pause = TENURE_NO_PAUSE;
        if (event->pause == TENURE_REMARK_PAUSE) CHECK(event->cause == TENURE_CAUSE_MARKING);
        heard.pauses[event->pause]++;
        heard.pause_nanos += event->nanos;
        heard.promoted += event->promoted;
        heard.last_pause = *event;
        heard.was_cleared = !heard.weak;
    } else {
        CHECK(event->pause == TENURE_NO_PAUSE);
    }
    if (event->kind == TENURE_HEAP_DUMPED) snprintf(heard.detail, sizeof heard.detail, "%s", event->detail);
}

static Cell **globals;
static size_t reports;

static void report_globals(tenure_scanner *scanner, void *data) {
    __atomic_fetch_add(&reports, 1, __ATOMIC_RELAXED);
    OK(tenure_visit(scanner, data, TENURE_WIDE, instances));
    OK(tenure_visit(scanner, &heard.weak, TENURE_WIDE | TENURE_WEAKLY, 1));
}

static void replace_some_globals(tenure_mutator *m) {
    for (size_t i = 0; i < instances; i++) {
        CHECK(globals[i]->value == i);
        if (below(4) == 0) globals[i] = cell(m, i);
    }
}

static void the_listener_agrees_with_the_statistics(tenure_mutator *m) {
    heard.weak = cell(m, 0);
    OK(tenure_collect(m));
    CHECK(heard.was_cleared && heard.last_pause.pause == TENURE_FULL_PAUSE && heard.last_pause.cause == TENURE_CAUSE_REQUESTED);
    CHECK(heard.last_pause.used_after >= instances * sizeof(Cell) && heard.last_pause.used_before > heard.last_pause.used_after);
    tenure_statistics now = statistics();
    const uint64_t *pauses = heard.pauses, *kinds = heard.kinds;
    CHECK(pauses[TENURE_YOUNG_PAUSE] + pauses[TENURE_CONCURRENT_START_PAUSE] == now.young.count);
    CHECK(pauses[TENURE_MIXED_PAUSE] == now.mixed.count && pauses[TENURE_FULL_PAUSE] == now.full.count);
    CHECK(pauses[TENURE_REMARK_PAUSE] + pauses[TENURE_CLEANUP_PAUSE] == now.marking.count);
    CHECK(heard.pause_nanos == now.young.total_nanos + now.mixed.total_nanos + now.full.total_nanos + now.marking.total_nanos);
    CHECK(heard.promoted == now.promoted && kinds[TENURE_CYCLE_ENDED] == now.marking_cycles);
    CHECK(kinds[TENURE_CYCLE_STARTED] == kinds[TENURE_CYCLE_ENDED] + kinds[TENURE_CYCLE_ABORTED]);
    if (is_g1 && !is_checking) CHECK(pauses[TENURE_REMARK_PAUSE] && pauses[TENURE_CLEANUP_PAUSE] && kinds[TENURE_CYCLE_ENDED]);
}

typedef struct Census {
    size_t cells, cell_bytes, sum, tables, table_bytes, anchors, rows, least_bytes;
} Census;

static const tenure_type *anchor_type;

static void count_object(void *object, size_t bytes, void *data) {
    Census *census = data;
    if (tenure_type_of(object) == cell_type) {
        census->cells++;
        census->cell_bytes += bytes;
        census->sum += ((Cell *)object)->value;
    } else if (tenure_type_of(object) == table_type) {
        census->tables++;
        census->table_bytes += bytes;
        CHECK(tenure_type_of(((Table *)object)->at[0]) == anchor_type);
    } else {
        CHECK(tenure_type_of(object) == anchor_type && bytes >= 16);
        census->anchors++;
    }
}

static void count_row(const char *name, size_t count, size_t bytes, void *data) {
    Census *walked = data;
    CHECK(walked->rows++ == 0 || bytes <= walked->least_bytes);
    walked->least_bytes = bytes;
    if (!strcmp(name, "Cell")) CHECK(count == walked->cells && bytes == walked->cell_bytes);
    else if (!strcmp(name, "Table")) CHECK(count == walked->tables && bytes == walked->table_bytes);
    else CHECK(!strcmp(name, "Anchor") && count == walked->anchors);
}

static uint64_t big_endian(FILE *file, int bytes) {
    uint64_t number = 0;
    for (int byte; bytes--; number = number << 8 | (uint64_t)byte) CHECK((byte = getc(file)) != EOF);
    return number;
}

/* The file is whole records up to the last, names the type, and has room for every cell. */
static void check_dump(const char *path) {
    enum { TEXT = 1, SEGMENT = 0x1c, END = 0x2c };
    FILE *file = fopen(path, "rb");
    char text[256];
    CHECK(file && fread(text, 1, 19, file) == 19 && !memcmp(text, "JAVA PROFILE 1.0.2", 19) && big_endian(file, 4) == 8);
    big_endian(file, 8);
    size_t object_bytes = 0, names = 0;
    for (uint64_t tag = 0; tag != END;) {
        tag = big_endian(file, 1);
        size_t length = big_endian(file, 8) & UINT32_MAX;
        if (tag == SEGMENT) object_bytes += length;
        if (tag == TEXT && length == 8 + 4) names += fread(text, 1, length, file) == length && !memcmp(text + 8, "Cell", 4);
        else CHECK(!fseek(file, (long)length, SEEK_CUR));
    }
    CHECK(getc(file) == EOF && names == 1 && object_bytes > instances * sizeof(Cell));
    fclose(file);
}

static void the_dump_is_a_new_and_whole_file(tenure_mutator *m) {
    char directory[] = SCRATCH "tenure-dump-XXXXXX", path[64];
    CHECK(make_directory(directory));
    snprintf(path, sizeof path, "%s/missing/heap.hprof", directory);
    CHECK(tenure_dump_heap(m, path) == TENURE_SYSTEM_ERROR && strstr(tenure_error_message(), path));
    snprintf(path, sizeof path, "%s/heap.hprof", directory);
    OK(tenure_dump_heap(m, path));
    CHECK(tenure_dump_heap(m, path) == TENURE_SYSTEM_ERROR);
    check_dump(path);
    CHECK(!unlink(path) && !rmdir(directory));
}

static void inspection_sees_exactly_the_live_objects(tenure_mutator *m) {
    anchor_type = define((tenure_layout){.name = "Anchor", .size = 16, .flags = TENURE_IMMOVABLE});
    define((tenure_layout){.name = "Unused", .size = 16});
    Table *large = array(m, table_type, 20000);
    tenure_frame frame;
    tenure_push(m, &frame, &large, TENURE_WIDE, 1);
    for (size_t i = 0; i < 20; i++) set(m, &large, i / 2, fixed(m, anchor_type));
    replace_some_globals(m);

    Census census = {0};
    OK(tenure_walk(m, count_object, &census));
    CHECK(census.cells == instances && census.cell_bytes == instances * sizeof(Cell) && census.sum == instances * (instances - 1) / 2);
    CHECK(census.tables == 1 && census.table_bytes == 16 + 20000 * sizeof(void *) && census.anchors == 10);
    replace_some_globals(m);
    OK(tenure_histogram(m, count_row, &census));
    CHECK(census.rows == 3);
    the_dump_is_a_new_and_whole_file(m);
    tenure_pop(m, &frame);
}

static void report_one(tenure_scanner *scanner, void *data) { OK(tenure_visit(scanner, data, TENURE_WIDE, 1)); }

static void many_callbacks_come_and_go(tenure_mutator *m) {
    tenure_roots **all = calloc(instances, sizeof *all);
    CHECK(all);
    for (size_t i = 0; i < instances; i++) {
        globals[i] = cell(m, i);
        CHECK(all[i] = tenure_roots_new(m, report_one, &globals[i]));
    }
    shake(m);
    for (size_t i = 0; i < instances; i += 2) tenure_roots_free(all[i]);
    Census census = {0};
    OK(tenure_walk(m, count_object, &census));
    CHECK(census.cells == instances / 2);
    for (size_t i = 1; i < instances; i += 2) {
        CHECK(globals[i]->value == i);
        tenure_roots_free(all[i]);
    }
    free(all);
}

static void a_dump_on_running_out_is_heard(void) {
    char directory[] = SCRATCH "tenure-dump-XXXXXX", flag[96];
    CHECK(make_directory(directory));
    const char *path = flag + strlen("-XX:HeapDumpPath="), *own[] = {flags[0], "-Xmx2m", "-XX:+HeapDumpOnOutOfMemoryError", "-Xlog:disable", flag};
    flags = own;
    flag_count = COUNT(own);
    for (int is_possible = 0; is_possible < 2; is_possible++) {
        snprintf(flag, sizeof flag, "-XX:HeapDumpPath=%s/%sheap.hprof", directory, is_possible ? "" : "missing/");
        tenure_mutator *m = open_heap((tenure_options){.listener = listen_to, .listener_data = &heard});
        memset(&heard, 0, sizeof heard);
        Cell *list = NULL;
        tenure_frame frame;
        tenure_push(m, &frame, &list, TENURE_WIDE, 1);
        for (Cell *link; (link = tenure_alloc(m, cell_type, sizeof(Cell))); list = link) link->next = list;
        CHECK(heard.kinds[TENURE_HEAP_DUMPED] == (uint64_t)is_possible && heard.kinds[TENURE_HEAP_DUMP_FAILED] == !is_possible);
        close_heap(m);
    }
    CHECK(!strcmp(heard.detail, path) && !unlink(path) && !rmdir(directory));
}

int main(int argc, const char *argv[]) {
    read_arguments(argc, argv);
    tenure_mutator *m = open_heap((tenure_options){.listener = listen_to, .listener_data = &heard});
    CHECK(globals = calloc(instances, sizeof *globals));
    tenure_roots *roots = tenure_roots_new(m, report_globals, globals), *outliving = tenure_roots_new(m, report_one, &(Cell *){NULL});
    CHECK(roots && outliving);
    for (size_t i = 0; i < instances; i++) globals[i] = cell(m, i);

    /* The callback outlasts the mutator that made it. */
    OK(tenure_detach(m));
    CHECK(m = tenure_attach(heap));
    through_every_pause(m, replace_some_globals);
    the_listener_agrees_with_the_statistics(m);
    inspection_sees_exactly_the_live_objects(m);

    tenure_roots_free(roots);
    reports = 0;
    many_callbacks_come_and_go(m);
    CHECK(reports == 0);
    close_heap(m);
    tenure_roots_free(outliving);
    a_dump_on_running_out_is_heard();
    puts("passed");
}
