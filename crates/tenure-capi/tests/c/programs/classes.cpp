/* tenure.hpp. The program takes the heap's flags as its arguments, and prints "passed". */

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <tenure.hpp>
#include <thread>

using namespace tenure;

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : (std::fprintf(stderr, "line %d: %s is false\n", __LINE__, #__VA_ARGS__), std::exit(1)))

template <class Work> static bool fails(tenure_status code, const char *words, Work work) {
    try {
        work();
    } catch (const Error &error) {
        return error.code == code && std::strstr(error.what(), words);
    }
    return false;
}

static void young() { CHECK(tenure_collect_young(Mutator::current().get()) == TENURE_OK); }

static void shake() {
    young();
    young();
    collect();
}

struct Link {
    long value;
    Field<Link> next = nullptr;
    using Fields = tenure::Fields<&Link::next>;
};

/* These hold with 32 bits too. */
static_assert(sizeof(Field<Link>) == 8 && alignof(Field<Link>) == 8 && alignof(Root<Link>) == 8, "a tagged slot has 8 bytes");
static_assert(sizeof(tenure_header) + sizeof(Array<char>) == sizeof(tenure_array), "elements start where the layout says");

struct Shape {
    Field<Link> label;
    using Fields = tenure::Fields<&Shape::label>;
    explicit Shape(long n) : label(make<Link>(n)) {}
    virtual long area() const { return label->value; }
};

struct Framed : Shape {
    Field<Shape> inner;
    WeakField<Link> note;
    using Fields = Shape::Fields::With<&Framed::inner, &Framed::note>;
    Framed(long n, Shape *shape) : Shape(n), inner(shape) {}
    long area() const override { return label->value + inner->area(); }
};

static void objects_move_with_their_vtables_and_inherited_fields() {
    Root<Shape> shape = make<Shape>(0);
    for (long i = 1; i <= 100; i++) shape = make<Framed>(i, shape.get());
    Root<Shape> fresh = make<Framed>(1, shape);
    uintptr_t before = reinterpret_cast<uintptr_t>(fresh.get());
    young();
    CHECK(reinterpret_cast<uintptr_t>(fresh.get()) != before);
    shake();
    CHECK(fresh->area() == 5051 && dynamic_cast<Framed *>(shape.get())->inner->area() == 4950);
}

static void assignment_runs_the_barrier() {
    Root<Array<Field<Link>>> table = make_array<Field<Link>>(100);
    Root<Link> old = make<Link>(0);
    collect();
    for (long i = 0; i < 100; i++) (*table)[i] = make<Link>(i);
    old->next = make<Link>(7, make<Link>(8));
    young();
    (*table)[0] = old->next->next;
    old->next->next = nullptr;
    shake();
    long sum = 0;
    for (Link *link : *table) sum += link->value;
    CHECK(table->size() == 100 && sum == 4958 && old->next->value == 7 && !old->next->next);

    Root<Array<char>> text = make_array<char>(100000);
    std::strcpy(text->end() - 5, "last");
    shake();
    CHECK((*text)[0] == 0 && !std::strcmp(text->end() - 5, "last"));
}

static Root<Link> pair_of(long a, long b) {
    Root<Link> second = make<Link>(b);
    return make<Link>(a, second);
}

static void roots_end_in_any_order() {
    tenure_frame *frames = Mutator::current().get()->frames;
    {
        std::optional<Root<Link>> first = pair_of(1, 2);
        const Root<Link> second = pair_of(3, 4), copy = *first;
        first.reset();
        shake();
        CHECK(!Root<Link>() && second->next->value == 4 && copy->value == 1 && copy->next->value == 2);
    }
    CHECK(Mutator::current().get()->frames == frames);
}

static void handles_keep_objects_and_weak_fields_do_not() {
    std::vector<Handle<Link>> handles;
    for (long i = 0; i < 100; i++) handles.push_back(make<Link>(i));
    Root<Framed> framed = make<Framed>(0, nullptr);
    framed->note = handles[42];
    Handle<Link> copy = handles[42];
    shake();
    for (long i = 0; i < 100; i++) CHECK(handles[i]->value == i);
    handles.clear();
    shake();
    CHECK(framed->note == copy && framed->note->value == 42);
    copy = nullptr;
    shake();
    CHECK(!framed->note && !copy);
}

static std::atomic<int> alive;

struct Counted {
    Counted() { alive++; }
    ~Counted() { alive--; }
};

/* A short string points into itself. */
struct Named {
    std::string name;
    Counted counted;
    using Fields = tenure::Fields<>;
    explicit Named(const char *text) : name(text) {
        if (name.empty()) throw std::invalid_argument("no name");
    }
    virtual ~Named() = default;
};

struct Buffer {
    std::unique_ptr<Counted> counted = std::make_unique<Counted>();
    using Fields = tenure::Fields<>;
};
template <> inline constexpr bool tenure::is_movable<Buffer> = true;

static void destructors_run_once_and_only_after_a_whole_constructor() {
    {
        Root<Named> named = make<Named>("short");
        Root<Buffer> buffer = make<Buffer>();
        uintptr_t named_at = reinterpret_cast<uintptr_t>(named.get()), buffer_at = reinterpret_cast<uintptr_t>(buffer.get());
        young();
        CHECK(reinterpret_cast<uintptr_t>(buffer.get()) != buffer_at);
        int thrown = 0;
        for (int i = 0; i < 30; i++) {
            try {
                make<Buffer>();
                make<Named>(i % 3 ? "a name that is too long to lie inside the string" : "");
            } catch (const std::invalid_argument &) {
                thrown++;
            }
        }
        shake();
        CHECK(thrown == 10 && alive == 2 && named->name == "short" && reinterpret_cast<uintptr_t>(named.get()) == named_at);
    }
    collect();
    CHECK(alive == 0);
}

static void threads_share_classes_and_objects(Heap &heap) {
    Handle<Array<Field<Link>>> lists = make_array<Field<Link>>(3);
    std::vector<std::thread> threads;
    {
        Parked parked;
        for (size_t t = 0; t < 3; t++) {
            threads.emplace_back([&, t] {
                Mutator mutator(heap);
                for (long i = 1; i <= 100; i++) {
                    (*lists)[t] = make<Link>(i, (*lists)[t]);
                    if (i % 40 == 0) young();
                }
            });
        }
        for (std::thread &thread : threads) thread.join();
        CHECK(fails(TENURE_WRONG_THREAD, "no active", [] { make<Link>(0); }));
    }
    long sum = 0;
    for (Link *list : *lists) {
        for (; list; list = list->next) sum += list->value;
    }
    std::map<std::string, size_t> counts;
    auto row = [](const char *name, size_t instances, size_t, void *data) { (*static_cast<decltype(counts) *>(data))[name] += instances; };
    CHECK(tenure_histogram(Mutator::current().get(), row, &counts) == TENURE_OK);
    CHECK(sum == 3 * 5050 && counts["Link"] == 300);
    CHECK(tenure_identity_hash(Mutator::current().get(), header_of((*lists)[0])));
}

struct Plain {
    long word;
};

struct Offset : Plain {
    using Fields = tenure::Fields<>;
    virtual void method() {}
};

struct Collects {
    using Fields = tenure::Fields<>;
    Collects() { collect(); }
};

struct Page {
    Field<Page> next;
    char bytes[30000];
    using Fields = tenure::Fields<&Page::next>;
    explicit Page(Page *page) : next(page) {}
};

static void mistakes_throw(Heap &heap) {
    CHECK(fails(TENURE_BAD_OPTION, "-XX:+AlwaysPreTouch", [] { Heap other({"-XX:+AlwaysPretouch"}); }));
    CHECK(fails(TENURE_WRONG_THREAD, "", [&] { Mutator second(heap); }));
    CHECK(fails(TENURE_BAD_ARGUMENT, "start of its object", [] { Root<Plain> base = make<Offset>(); }));
    CHECK(fails(TENURE_BAD_ARGUMENT, "constructor", [] { make<Collects>(); }));
    CHECK(fails(TENURE_OUT_OF_MEMORY, "", [] { make_array<long>(size_t{1} << 30); }));
}

static void a_full_heap_throws_and_recovers(std::vector<std::string> flags) {
    flags.insert(flags.end(), {"-Xmx3m", "-Xmn1m"});
    Parked parked;
    Heap heap(flags);
    Mutator mutator(heap);
    CHECK(fails(TENURE_OUT_OF_MEMORY, "", [] {
        for (Root<Page> pages;;) pages = make<Page>(pages);
    }));
    safepoint();
    for (int i = 0; i < 100; i++) make<Page>(nullptr);
}

static void each_heap_has_its_own_types(const std::vector<std::string> &flags) {
    Root<Link> outer = make<Link>(1);
    const tenure_type *outer_type = tenure_type_of(header_of(outer));
    {
        Parked parked;
        Heap heap(flags);
        Mutator mutator(heap);
        Root<Link> inner = make<Link>(2);
        make<Named>("left to the end");
        CHECK(tenure_type_of(header_of(inner)) != outer_type);
    }
    CHECK(alive == 0 && outer->value == 1);
}

static void names_are_read_from_msvcs_signatures_too() {
    std::string start = "class std::basic_string<char,struct std::char_traits<char> > __cdecl tenure::detail::name_of<";
    CHECK(detail::name_in(start + "struct Link>(void)") == "Link");
    CHECK(detail::name_in(start + "class tenure::Array<long>>(void)") == "tenure::Array<long>");
}

int main(int argc, char *argv[]) {
    std::vector<std::string> flags(argv + 1, argv + argc);
    Heap heap(flags);
    Mutator mutator(heap);
    objects_move_with_their_vtables_and_inherited_fields();
    assignment_runs_the_barrier();
    roots_end_in_any_order();
    handles_keep_objects_and_weak_fields_do_not();
    destructors_run_once_and_only_after_a_whole_constructor();
    threads_share_classes_and_objects(heap);
    mistakes_throw(heap);
    a_full_heap_throws_and_recovers(flags);
    each_heap_has_its_own_types(flags);
    names_are_read_from_msvcs_signatures_too();
    std::puts("passed");
}
