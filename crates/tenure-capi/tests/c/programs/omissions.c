/* An interpreter for a small stack language, from which one root or barrier at a time can be left out.
 *
 *   omissions [FLAGS]        runs a script, checks its output and prints "passed"
 *   omissions NAME [FLAGS]   does so without that root or barrier
 *   omissions --list         prints each name, the type that a diagnosis must name, and the mistake */

#include "check.h"

#define OMISSIONS(X) \
    X(WIDE_FRAME, String, root)          /* The operands of a concatenation. */ \
    X(TAGGED_FRAME, String, root)        /* The parts of a new pair, which are stored and not read. */ \
    X(LAST_OF_FRAME, Pair, root)         /* The frame's count is one short. */ \
    X(NARROW_FRAME, String, root)        /* The name of a new symbol. */ \
    X(EARLY_POP, Pair, root)             /* A list is popped before its last allocation. */ \
    X(INTERIOR_POINTER, String, root)    /* The string is rooted, but a pointer to its characters is kept. */ \
    X(HANDLE, String, root)              /* A constant that has become old is kept in a plain global. */ \
    X(TOP_OF_STACK, String, root)        /* The root callback is one short. */ \
    X(CURRENT_SCOPE, Scope, root)        /* The root callback forgets a register. */ \
    X(STATIC_OBJECT, Symbol, root)       /* Nothing reports the symbol table. */ \
    X(ACROSS_PARK, Vector, root)         /* A local while the thread waits. */ \
    X(PIN, String, root)                 /* A buffer that is read while parked. */ \
    X(IMMOVABLE_OBJECT, File, root)      /* It does not move, but it dies. */ \
    X(SLOT_OF_LAYOUT, Scope, root)       /* The layout forgets a member. */ \
    X(SLOT_OF_OWNED, String, root)       /* The scan of owned memory is one short. */ \
    X(WIDE_STORE, Scope, barrier) \
    X(NARROW_STORE, Symbol, barrier) \
    X(TAGGED_STORE, Pair, barrier) \
    X(NULL_STORE, Pair, barrier)         /* Only marking needs this one. */ \
    X(LATE_FIRST_STORE, Pair, barrier)   /* The object was new, until the next allocation. */ \
    X(BEFORE_STORE, Vector, barrier) \
    X(AFTER_STORE, Vector, barrier) \
    X(BULK_COPY, Vector, barrier) \
    X(BEFORE_UNION, Box, barrier)        /* A number replaces a reference. */ \
    X(AFTER_UNION, Box, barrier)         /* A reference replaces a number. */ \
    X(OWNED_WRITE, Queue, barrier)

#define AS_CONSTANT(name, type, mistake) name,
#define AS_ROW(name, type, mistake) {#name, #type, #mistake},
enum { OMISSIONS(AS_CONSTANT) NOTHING };
static const char *const omissions[][3] = {OMISSIONS(AS_ROW)};
static int omitted = NOTHING;
#define WITH(part) (omitted != (part))

/* Zero is nil, an odd word is a number, and any other is a reference. */
typedef uint64_t Value;
#define NUMBER(n) ((Value)(n) << 1 | 1)
#define VALUE(object) ((Value)(uintptr_t)(object))

typedef struct String { tenure_array array; char text[]; } String;
typedef struct Vector { tenure_array array; Value items[]; } Vector;
typedef struct Pair { tenure_header header; Value head, tail; } Pair;
typedef struct Symbol { tenure_header header; tenure_narrow name, next; } Symbol;
typedef struct Symbols { tenure_header header; Symbol *first; } Symbols;
typedef struct Binding { tenure_header header; struct Binding *next; Symbol *symbol; Value value; } Binding;
typedef struct Scope { tenure_header header; Binding *bindings; struct Scope *parent; } Scope;
typedef struct Box { tenure_header header; union { void *object; int64_t number; } as; uint8_t is_object; } Box;
typedef struct Queue { tenure_header header; tenure_owner owner; Value *items; size_t count; } Queue;
typedef struct File { tenure_header header; String *path; } File;

static const tenure_type *string_type, *vector_type, *pair_type, *symbol_type, *binding_type, *scope_type, *box_type, *queue_type, *file_type;

static tenure_mutator *m;
static Value stack[32];
static size_t depth;
static Scope *scope;
static Symbols symbols;
static tenure_handle *greeting;
static String *unrooted_greeting;
static char output[512];

static void report_machine(tenure_scanner *scanner, void *data) {
    (void)data;
    tenure_visit(scanner, stack, TENURE_TAGGED, WITH(TOP_OF_STACK) || !depth ? depth : depth - 1);
    if (WITH(CURRENT_SCOPE)) tenure_visit(scanner, &scope, TENURE_WIDE, 1);
}

static void report_globals(tenure_scanner *scanner, void *data) {
    if (WITH(STATIC_OBJECT)) tenure_visit_static(scanner, data);
}

static void scan_queue(void *object, tenure_scanner *scanner, void *data) {
    (void)data;
    Queue *queue = object;
    if (queue->count) tenure_visit(scanner, queue->items, TENURE_TAGGED, WITH(SLOT_OF_OWNED) ? queue->count : queue->count - 1);
}

static void destroy_queue(void *object, void *data) { (void)data, free(((Queue *)object)->items); }

static void push(Value value) { CHECK(depth < 32), stack[depth++] = value; }
static Value pop(void) { return CHECK(depth), stack[--depth]; }
static size_t pop_number(void) { return pop() >> 1; }
static const tenure_type *type_of(Value value) { return value && !(value & 1) ? tenure_type_of((void *)(uintptr_t)value) : NULL; }

static void *as(const tenure_type *type, Value value) { return CHECK(type_of(value) == type), (void *)(uintptr_t)value; }

static void *make(const tenure_type *type, size_t length) {
    void *object = type->element_size ? tenure_alloc_array(m, type, length) : tenure_alloc(m, type, type->size);
    return CHECK(object), object;
}

static String *new_string(const char *text) {
    String *string = make(string_type, strlen(text) + 1);
    strcpy(string->text, text);
    return string;
}

static Value cons(Value head, Value tail) {
    Value parts[] = {head, tail};
    tenure_frame first, second;
    tenure_push(m, &first, &parts[0], TENURE_TAGGED, WITH(TAGGED_FRAME));
    tenure_push(m, &second, &parts[1], TENURE_TAGGED, 1);
    Pair *pair = make(pair_type, 0);
    pair->head = parts[0];
    pair->tail = parts[1];
    tenure_pop(m, &first);
    return VALUE(pair);
}

static Symbol *intern(const char *text) {
    for (Symbol *symbol = symbols.first; symbol; symbol = tenure_expand(m, symbol->next)) {
        if (!strcmp(((String *)tenure_expand(m, symbol->name))->text, text)) return symbol;
    }
    tenure_narrow name = tenure_compress(m, new_string(text));
    tenure_frame frame;
    tenure_push(m, &frame, &name, TENURE_NARROW, WITH(NARROW_FRAME));
    Symbol *symbol = make(symbol_type, 0), *last = symbols.first;
    tenure_pop(m, &frame);
    symbol->name = name;
    while (last && last->next) last = tenure_expand(m, last->next);
    if (!last) symbols.first = symbol;
    else if (WITH(NARROW_STORE)) tenure_store_narrow(m, &last->next, symbol);
    else last->next = tenure_compress(m, symbol);
    return symbol;
}

static void bind(const char *name) {
    push(VALUE(intern(name)));
    Binding *binding = make(binding_type, 0);
    binding->symbol = as(symbol_type, pop());
    binding->value = pop();
    binding->next = scope->bindings;
    if (WITH(WIDE_STORE)) tenure_store(m, &scope->bindings, binding);
    else scope->bindings = binding;
}

static Value look_up(const char *name) {
    Symbol *symbol = intern(name);
    for (Scope *within = scope; within; within = within->parent) {
        for (Binding *binding = within->bindings; binding; binding = binding->next) {
            if (binding->symbol == symbol) return binding->value;
        }
    }
    fail(__FILE__, __LINE__, name);
}

static void enter(void) {
    Scope *inner = make(scope_type, 0);
    inner->parent = scope;
    scope = inner;
}

static void leave(void) { scope = scope->parent; }
static void nil(void) { push(0); }
static void greet(void) { push(VALUE(WITH(HANDLE) ? tenure_handle_get(m, greeting) : unrooted_greeting)); }

static void pair(void) {
    Value tail = pop(), head = pop();
    push(cons(head, tail));
}

static void set_head(void) {
    Value head = pop();
    Pair *pair = as(pair_type, pop());
    if (WITH(TAGGED_STORE)) tenure_store_tagged(m, &pair->head, head);
    else pair->head = head;
}

static void cut(void) {
    Pair *pair = as(pair_type, pop());
    if (WITH(NULL_STORE)) tenure_store_tagged(m, &pair->tail, 0);
    else pair->tail = 0;
}

static void reverse(void) {
    Value lists[] = {0, pop()}; /* What is done, and what is left. */
    tenure_frame frame;
    tenure_push(m, &frame, lists, TENURE_TAGGED, WITH(LAST_OF_FRAME) ? 2 : 1);
    for (; lists[1]; lists[1] = ((Pair *)as(pair_type, lists[1]))->tail) {
        lists[0] = cons(((Pair *)as(pair_type, lists[1]))->head, lists[0]);
    }
    tenure_pop(m, &frame);
    push(lists[0]);
}

/* The list of "range" and the numbers up to n. */
static void range(void) {
    Value list = 0;
    tenure_frame frame;
    tenure_push(m, &frame, &list, TENURE_TAGGED, 1);
    for (size_t n = pop_number(); n > 0; n--) list = cons(NUMBER(n), list);
    if (!WITH(EARLY_POP)) tenure_pop(m, &frame);
    String *title = new_string("range");
    tenure_pop(m, &frame);
    push(cons(VALUE(title), list));
}

static void concatenate(void) {
    String *second = as(string_type, pop()), *operands[] = {as(string_type, pop()), second};
    tenure_frame frame;
    tenure_push(m, &frame, operands, TENURE_WIDE, WITH(WIDE_FRAME) ? 2 : 0);
    String *both = make(string_type, operands[0]->array.length + operands[1]->array.length - 1);
    tenure_pop(m, &frame);
    strcat(strcpy(both->text, operands[0]->text), operands[1]->text);
    push(VALUE(both));
}

/* A pair of the first n characters and nil. */
static void prefix(void) {
    size_t length = pop_number();
    push(cons(0, 0));
    const char *text = ((String *)as(string_type, stack[depth - 2]))->text;
    String *part = make(string_type, length + 1);
    Pair *result = as(pair_type, pop());
    String *whole = as(string_type, pop());
    memcpy(part->text, WITH(INTERIOR_POINTER) ? whole->text : text, length);
    if (WITH(LATE_FIRST_STORE)) tenure_store_tagged(m, &result->head, VALUE(part));
    else result->head = VALUE(part);
    push(VALUE(result));
}

static void vector(void) { push(VALUE(make(vector_type, pop_number()))); }

static void exchange(void) {
    Value value = pop();
    size_t index = pop_number();
    Value *slot = &((Vector *)as(vector_type, pop()))->items[index];
    if (WITH(BEFORE_STORE)) tenure_before_store(m, slot, TENURE_TAGGED);
    push(__atomic_exchange_n(slot, value, __ATOMIC_ACQ_REL));
    if (WITH(AFTER_STORE)) tenure_after_store(m, slot, tenure_reference_in(m, value));
}

static void shift(void) {
    Vector *vector = as(vector_type, pop());
    size_t count = vector->array.length - 1;
    if (WITH(BULK_COPY)) OK(tenure_copy(m, vector->items, vector->items + 1, TENURE_TAGGED, count));
    else memmove(vector->items, vector->items + 1, count * sizeof(Value));
}

static void box(void) { push(VALUE(make(box_type, 0))); }

static void set_box(void) {
    Value value = pop();
    Box *box = as(box_type, pop());
    if (box->is_object && WITH(BEFORE_UNION)) tenure_before_store(m, &box->as, TENURE_WIDE);
    if ((box->is_object = !(value & 1))) box->as.object = (void *)(uintptr_t)value;
    else box->as.number = (int64_t)value >> 1;
    if (box->is_object && WITH(AFTER_UNION)) tenure_after_store(m, &box->as, box->as.object);
}

static void queue(void) { push(VALUE(make(queue_type, 0))); }

static void enqueue(void) {
    Value value = pop();
    Queue *queue = as(queue_type, pop());
    if (WITH(OWNED_WRITE)) tenure_write_owned(m, queue, &queue->owner);
    CHECK(queue->items = realloc(queue->items, (queue->count + 1) * sizeof(Value)));
    queue->items[queue->count++] = value;
}

static void temporary_file(void) {
    File *file = make(file_type, 0);
    tenure_frame frame;
    tenure_push(m, &frame, &file, TENURE_WIDE, WITH(IMMOVABLE_OBJECT));
    String *path = new_string("scratch");
    tenure_store(m, &file->path, path);
    tenure_pop(m, &frame);
    push(VALUE(file));
}

/* Lets other threads run, and then gives the length of a vector. */
static void yield(void) {
    Vector *vector = as(vector_type, pop());
    tenure_frame frame;
    tenure_push(m, &frame, &vector, TENURE_WIDE, WITH(ACROSS_PARK));
    OK(tenure_park(m));
    OK(tenure_unpark(m));
    tenure_pop(m, &frame);
    push(NUMBER(vector->array.length));
}

static void emit(const char *text) { CHECK(strlen(output) + strlen(text) < sizeof output), strcat(output, text); }

/* As a write that may block would. */
static void write_string(void) {
    String *string = as(string_type, pop());
    if (WITH(PIN)) OK(tenure_pin(m, string));
    OK(tenure_park(m));
    emit(string->text);
    if (WITH(PIN)) OK(tenure_unpin(heap, string));
    OK(tenure_unpark(m));
    emit(" ");
}

static void show(Value value) {
    const tenure_type *type = type_of(value);
    void *object = (void *)(uintptr_t)value;
    char digits[24];
    if (!type) snprintf(digits, sizeof digits, "%d", (int)(value >> 1));
    if (!type) emit(value ? digits : "nil"), emit(" ");
    if (type == string_type) emit(((String *)object)->text), emit(" ");
    if (type == pair_type) show(((Pair *)object)->head), show(((Pair *)object)->tail);
    if (type == file_type) show(VALUE(((File *)object)->path));
    if (type == box_type) show(((Box *)object)->is_object ? VALUE(((Box *)object)->as.object) : NUMBER(((Box *)object)->as.number));
    for (size_t i = 0; type == vector_type && i < ((Vector *)object)->array.length; i++) show(((Vector *)object)->items[i]);
    for (size_t i = 0; type == queue_type && i < ((Queue *)object)->count; i++) show(((Queue *)object)->items[i]);
}

static void print(void) { show(pop()); }

static const struct {
    const char *name;
    void (*run)(void);
} words[] = {{"{", enter}, {"}", leave}, {"nil", nil}, {"greeting", greet}, {"pair", pair}, {"head!", set_head}, {"cut", cut},
             {"reverse", reverse}, {"range", range}, {"+", concatenate}, {"prefix", prefix}, {"vector", vector},
             {"exchange", exchange}, {"shift", shift}, {"box", box}, {"box!", set_box}, {"queue", queue}, {"enqueue", enqueue},
             {"file", temporary_file}, {"yield", yield}, {"write", write_string}, {".", print}};

static void interpret(char *script) {
    for (char *word = strtok(script, " "); word; word = strtok(NULL, " ")) {
        if (*word >= '0' && *word <= '9') push(NUMBER(atoi(word)));
        else if (*word == '\'') push(VALUE(new_string(word + 1)));
        else if (*word == '=') bind(word + 1);
        else if (*word == '$') push(look_up(word + 1));
        else {
            size_t i = 0;
            while (strcmp(words[i].name, word)) CHECK(++i < sizeof words / sizeof *words);
            words[i].run();
        }
    }
}

#define SLOT(type, member, kind) {offsetof(type, member), TENURE_##kind}
#define FIXED(type, ...) \
    .name = #type, .size = sizeof(type), .slots = (tenure_slot[]){__VA_ARGS__}, \
    .slot_count = sizeof((tenure_slot[]){__VA_ARGS__}) / sizeof(tenure_slot)

static void define_types(void) {
    string_type = define((tenure_layout){.name = "String", .shape = TENURE_ARRAY, .size = sizeof(String), .element_size = 1});
    vector_type = define((tenure_layout){.name = "Vector", .shape = TENURE_ARRAY, .size = sizeof(Vector), .element_size = sizeof(Value),
                                         .element_slots = &(tenure_slot){0, TENURE_TAGGED}, .element_slot_count = 1});
    pair_type = define((tenure_layout){FIXED(Pair, SLOT(Pair, head, TAGGED), SLOT(Pair, tail, TAGGED))});
    symbol_type = define((tenure_layout){FIXED(Symbol, SLOT(Symbol, name, NARROW), SLOT(Symbol, next, NARROW))});
    binding_type = define((tenure_layout){FIXED(Binding, SLOT(Binding, next, WIDE), SLOT(Binding, symbol, WIDE), SLOT(Binding, value, TAGGED))});
    tenure_layout scopes = {FIXED(Scope, SLOT(Scope, bindings, WIDE), SLOT(Scope, parent, WIDE))};
    if (!WITH(SLOT_OF_LAYOUT)) scopes.slot_count--;
    scope_type = define(scopes);
    tenure_union content = {offsetof(Box, as), TENURE_WIDE, offsetof(Box, is_object), 1, 0xff, 1, 1};
    box_type = define((tenure_layout){.name = "Box", .size = sizeof(Box), .unions = &content, .union_count = 1});
    queue_type = define((tenure_layout){.name = "Queue", .size = sizeof(Queue), .scan_owned = scan_queue,
                                        .owner_offset = offsetof(Queue, owner), .destroy = destroy_queue});
    file_type = define((tenure_layout){FIXED(File, SLOT(File, path, WIDE)), .flags = TENURE_IMMOVABLE});
    tenure_init_static(&symbols, define((tenure_layout){FIXED(Symbols, SLOT(Symbols, first, WIDE))}));
}

int main(int argc, const char *argv[]) {
    if (argc > 1 && !strcmp(argv[1], "--list")) {
        for (int i = 0; i < NOTHING; i++) printf("%s %s %s\n", omissions[i][0], omissions[i][1], omissions[i][2]);
        return 0;
    }
    if (argc > 1 && argv[1][0] != '-') {
        for (omitted = 0; strcmp(omissions[omitted][0], argv[1]);) CHECK(++omitted < NOTHING);
        argc--, argv++;
    }
    m = start(argc, argv, NULL);
    define_types();
    OK(tenure_set_root_callback(m, report_machine, NULL));
    tenure_roots *globals = tenure_roots_new(m, report_globals, &symbols);
    greeting = tenure_handle_new(m, new_string("hello"));
    OK(tenure_collect(m));
    unrooted_greeting = tenure_handle_get(m, greeting);
    if (!WITH(HANDLE)) OK(tenure_handle_set(m, greeting, NULL));

    char script[] = "{ 'con 'cat + =word  $word write  greeting . "
                    "'a 'b nil pair pair =list  $list reverse .  $list 'c head!  { 3 range =range  $range . $list . }  $list cut $list . "
                    "$word 3 prefix . "
                    "3 vector =v  $v 1 'x exchange .  $v 2 'y exchange .  $v 1 'z exchange .  'and .  $v shift  $v yield .  $v . "
                    "box =b  $b 'boxed box!  'then .  $b .  $b 7 box!  'then .  $b . "
                    "queue =q  $q 'first enqueue  $q 'second enqueue  file .  $q . }";
    interpret(script);
    const char *expected = "concat hello b a nil range 1 2 3 nil c b nil c nil con nil nil nil x and 3 z y y "
                           "then boxed then 7 scratch first second ";
    if (strcmp(output, expected)) fail(__FILE__, __LINE__, output);
    tenure_handle_free(greeting);
    tenure_roots_free(globals);
    return finish(m);
}
