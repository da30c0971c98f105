/* Tenure for C++17. The rules of tenure.h hold, and its functions take the get() of a Heap or a Mutator.
 *
 * A managed class lists its references, and need derive from nothing:
 *
 *     struct Node {
 *         tenure::Field<Node> left, right;
 *         using Fields = tenure::Fields<&Node::left, &Node::right>;
 *     };
 *
 * 1. Objects move in what is marked MAY COLLECT. Across it, keep a reference in a Root, a Handle or a Field. A plain
 *    pointer, `this` among them, goes stale, unless the heap has -XX:+UseConservativeRoots.
 * 2. A reference points at the start of the whole object, so it may be to a first base class but not to a second. A
 *    class with a vtable starts with it, so its first base needs one too.
 * 3. A destructor runs some time after its object's death. It reads no Field, and uses nothing of this header but the
 *    destructor of a Handle.
 *
 * The collector's header lies just before each object. To the functions of tenure.h, an object is header_of(pointer),
 * and a pointer is a tagged word.
 *
 * Failures throw tenure::Error, or abort if exceptions are off.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef TENURE_HPP
#define TENURE_HPP

#include <atomic>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenure.h"

namespace tenure {

struct Error : std::runtime_error {
    Error(tenure_status status, const char *message) : std::runtime_error(message), code(status) {}
    tenure_status code;
};

/* Whether a T may be moved as bytes. Other objects stay where they are born, which costs more. By default that is any
 * with a destructor, since a member such as std::string may point into itself. To say otherwise:
 *
 *     template <> inline constexpr bool tenure::is_movable<Buffer> = true; */
template <class T> inline constexpr bool is_movable = std::is_trivially_destructible_v<T>;

/* Every Field and WeakField of a class. One that adds to its base's says `using Fields = Base::Fields::With<...>`. */
template <auto... members> struct Fields {
    template <auto... more> using With = Fields<members..., more...>;
};

inline void *header_of(const void *object) {
    return object ? const_cast<tenure_header *>(static_cast<const tenure_header *>(object)) - 1 : nullptr;
}

class Mutator;

namespace detail {

[[noreturn]] TENURE_COLD inline void fail(tenure_status code, const char *message) {
#ifdef __cpp_exceptions
    throw Error(code, message);
#else
    (void)code;
    tenure_abort_(message);
#endif
}

inline void check(tenure_status status) {
    if (TENURE_UNLIKELY(status != TENURE_OK)) fail(status, tenure_error_message());
}

template <class T> T *check(T *result) {
    if (TENURE_UNLIKELY(!result)) fail(tenure_error_code(), tenure_error_message());
    return result;
}

struct Unique {
    Unique() = default;
    Unique(const Unique &) = delete;
    Unique &operator=(const Unique &) = delete;
};

inline thread_local Mutator *active = nullptr;
inline std::atomic<size_t> class_count{0};

/* The T * in a pointer, Root, Handle or Field. */
template <class T, class From> auto pointer_to(const From &from) -> decltype(static_cast<void>(std::declval<T *&>() = &*from), (T *)nullptr) {
    decltype(&*from) object = from;
    T *base = object;
    if (static_cast<const void *>(base) != static_cast<const void *>(object)) {
        fail(TENURE_BAD_ARGUMENT, "a reference must point at the start of its object, and this base class lies further in");
    }
    return base;
}

template <class T> T *pointer_to(std::nullptr_t) { return nullptr; }

template <class T, class From> using IfPointsTo = decltype(pointer_to<T>(std::declval<const From &>()));

/* A pointer as a tagged word, which has 8 bytes however many a pointer has. */
inline uint64_t word_of(const void *object) { return reinterpret_cast<uintptr_t>(object); }
template <class T> T *pointer_in(uint64_t word) { return reinterpret_cast<T *>(static_cast<uintptr_t>(word)); }

/* What makes a class with get() read as a pointer. */
template <class Self, class T> struct Pointer {
    operator T *() const { return static_cast<const Self *>(this)->get(); }
    T *operator->() const { return *this; }
    T &operator*() const { return *operator->(); }
};

struct Access;

} // namespace detail

/* It must outlive its mutators. Destroying it runs the destructors of the objects that are left. */
class Heap : detail::Unique {
public:
    /* The flags come after any in `options`, whose tags and tagged_offset are this header's to set. */
    explicit Heap(const std::vector<std::string> &flags = {}, tenure_options options = {}) {
        if (options.tags || options.tagged_offset) detail::fail(TENURE_BAD_OPTION, "a tenure::Heap sets its own tags");
        std::vector<const char *> all(options.flags, options.flags + options.flag_count);
        for (const std::string &flag : flags) all.push_back(flag.c_str());
        options.flags = all.data();
        options.flag_count = all.size();
        options.tagged_offset = sizeof(tenure_header);
        heap = detail::check(tenure_heap_new(&options));
    }
    ~Heap() { tenure_heap_free(heap); }

    tenure_heap *get() const { return heap; }

    tenure_statistics statistics() const {
        tenure_statistics result;
        detail::check(tenure_heap_statistics(heap, &result));
        return result;
    }

private:
    friend detail::Access;
    tenure_heap *heap;
    std::mutex defining;
    std::vector<const tenure_type *> types; /* By the class's number. */
};

/* Makes this thread active in a heap, until it is destroyed. Everything below uses the thread's active mutator. */
class Mutator : detail::Unique {
public:
    explicit Mutator(Heap &to) : heap(to), m(detail::check(tenure_attach(to.get()))) { detail::active = this; }
    ~Mutator() {
        tenure_detach(m);
        detail::active = nullptr;
    }

    static Mutator &current() {
        if (TENURE_UNLIKELY(!detail::active)) detail::fail(TENURE_WRONG_THREAD, "this thread has no active tenure::Mutator");
        return *detail::active;
    }

    tenure_mutator *get() const { return m; }

private:
    friend detail::Access;
    Heap &heap;
    tenure_mutator *m;
    bool is_constructing = false;
    std::vector<const tenure_type *> types; /* The part of the heap's that this thread has needed. */
};

/* A local variable that collections keep up to date. It stays on its thread, and within its mutator's life. Roots may
 * end in any order, but each costs a step for every newer one that is left, so fill containers with handles. */
template <class T> class Root : public detail::Pointer<Root<T>, T> {
public:
    Root() : Root(nullptr) {}
    Root(const Root &other) : Root(other.get()) {}
    template <class From, class = detail::IfPointsTo<T, From>>
    Root(const From &from) : m(Mutator::current().get()), word(detail::word_of(detail::pointer_to<T>(from))) {
        tenure_push(m, &frame, &word, TENURE_TAGGED, 1);
    }
    ~Root() {
        tenure_frame **link = &m->frames;
        while (TENURE_UNLIKELY(*link != &frame)) {
            if (!*link) tenure_abort_("a tenure::Root has outlived a frame that was pushed before it");
            link = &(*link)->previous;
        }
        *link = frame.previous;
    }

    Root &operator=(const Root &other) { return *this = other.get(); }
    template <class From, class = detail::IfPointsTo<T, From>> Root &operator=(const From &from) {
        word = detail::word_of(detail::pointer_to<T>(from));
        return *this;
    }

    T *get() const { return detail::pointer_in<T>(word); }

private:
    tenure_mutator *m;
    alignas(8) mutable uint64_t word; /* The collector writes it. */
    tenure_frame frame;
};

/* A reference that lasts as long as you like. Any mutator of its heap may use it, and any thread destroy it. */
template <class T> class Handle : public detail::Pointer<Handle<T>, T> {
public:
    Handle() = default;
    Handle(const Handle &other) : Handle(other.get()) {}
    Handle(Handle &&other) noexcept : handle(std::exchange(other.handle, nullptr)) {}
    template <class From, class = detail::IfPointsTo<T, From>> Handle(const From &from) : Handle() {
        T *object = detail::pointer_to<T>(from);
        if (!object) return;
        tenure_mutator *m = Mutator::current().get();
        handle = detail::check(tenure_handle_new(m, nullptr));
        detail::check(tenure_handle_set_tagged(m, handle, detail::word_of(object)));
    }
    ~Handle() { tenure_handle_free(handle); }

    Handle &operator=(Handle other) noexcept {
        std::swap(handle, other.handle);
        return *this;
    }

    T *get() const {
        if (!handle) return nullptr;
        uint64_t word = tenure_handle_get_tagged(Mutator::current().get(), handle);
        return detail::check(detail::pointer_in<T>(word));
    }

private:
    tenure_handle *handle = nullptr;
};

/* A reference in a managed object. Assignment runs the barrier; construction is for a new object, and needs none. */
template <class T, bool is_weak = false> class Field : public detail::Pointer<Field<T, is_weak>, T> {
public:
    static constexpr tenure_slot_kind kind = tenure_slot_kind{TENURE_TAGGED} | (is_weak ? TENURE_WEAKLY : 0);

    Field() = default;
    Field(const Field &other) : word(detail::word_of(other.get())) {}
    template <class From, class = detail::IfPointsTo<T, From>>
    Field(const From &from) : word(detail::word_of(detail::pointer_to<T>(from))) {}

    Field &operator=(const Field &other) { return *this = other.get(); }
    template <class From, class = detail::IfPointsTo<T, From>> Field &operator=(const From &from) {
        T *value = detail::pointer_to<T>(from);
        tenure_mutator *m = Mutator::current().get();
        tenure_before_store(m, &word, TENURE_TAGGED);
        TENURE_STORE_(&word, detail::word_of(value), RELEASE);
        tenure_after_store(m, &word, value);
        return *this;
    }

    T *get() const {
        if constexpr (is_weak) tenure_before_weak_load(Mutator::current().get(), &word, TENURE_TAGGED);
        return detail::pointer_in<T>(tenure_load_tagged(&word));
    }

private:
    alignas(8) mutable uint64_t word = 0;
};

/* A field that keeps nothing alive, and becomes null when its object dies. */
template <class T> using WeakField = Field<T, true>;

/* A managed array of a Field, a WeakField or plain data; see make_array. */
template <class Element> class Array : detail::Unique {
public:
    Array() = delete;
    size_t size() const { return length; }
    Element *begin() { return reinterpret_cast<Element *>(this + 1); }
    const Element *begin() const { return reinterpret_cast<const Element *>(this + 1); }
    Element *end() { return begin() + length; }
    const Element *end() const { return begin() + length; }
    Element &operator[](size_t index) { return begin()[index]; }
    const Element &operator[](size_t index) const { return begin()[index]; }

private:
    alignas(8) size_t length; /* With 32 bits, 4 unused bytes follow it, as in a tenure_array. */
};

namespace detail {

template <class T> inline constexpr bool is_field = false;
template <class T, bool is_weak> inline constexpr bool is_field<Field<T, is_weak>> = true;

/* The T in a signature of name_of, which GCC and Clang end with "T = Node]", and MSVC with "name_of<struct Node>(void)". */
inline std::string name_in(const std::string &signature) {
    if (signature.back() == ')') {
        size_t start = signature.find("name_of<") + 8;
        std::string name = signature.substr(start, signature.rfind(">(") - start);
        return name.rfind("struct ", 0) == 0 || name.rfind("class ", 0) == 0 ? name.substr(name.find(' ') + 1) : name;
    }
    size_t start = signature.find("T = ") + 4, end = signature.find(';', start);
    return signature.substr(start, (end == std::string::npos ? signature.size() - 1 : end) - start);
}

template <class T> std::string name_of() {
#ifdef TENURE_MSVC_
    return name_in(__FUNCSIG__);
#else
    return name_in(__PRETTY_FUNCTION__);
#endif
}

/* An object with a destructor is followed by a byte that says whether its constructor has returned. */
template <class T> inline constexpr bool has_destructor = !std::is_trivially_destructible_v<T>;
template <class T> inline constexpr size_t size_of = sizeof(tenure_header) + sizeof(T) + has_destructor<T>;

template <class T> void destroy(void *header, void *) noexcept {
    char *object = static_cast<char *>(header) + sizeof(tenure_header);
    if (object[sizeof(T)]) std::launder(reinterpret_cast<T *>(object))->~T();
}

template <class T, class Owner, class Member> tenure_slot slot_of(Member Owner::*of_owner) {
    static_assert(is_field<std::remove_const_t<Member>>, "Fields lists only members that are a Field or a WeakField");
    Member T::*member = of_owner; /* This refuses the fields of a virtual base, whose place is not fixed. */
    alignas(T) char object[sizeof(T)];
    auto *field = reinterpret_cast<const char *>(&(reinterpret_cast<T *>(object)->*member));
    return {sizeof(tenure_header) + static_cast<size_t>(field - object), Member::kind};
}

template <class T, auto... members> std::vector<tenure_slot> slots_of(Fields<members...>) { return {slot_of<T>(members)...}; }

template <class T> const tenure_type *define(tenure_heap *heap, T *) {
    static_assert(alignof(T) <= 8, "a managed class follows a header of 8 bytes, and cannot be aligned to more");
    static_assert(size_of<T> <= TENURE_CREDIT, "a managed class has at most 32 KiB; put the rest in an Array");
    std::string name = name_of<T>();
    std::vector<tenure_slot> slots = slots_of<T>(typename T::Fields{});
    tenure_layout layout{};
    layout.name = name.c_str();
    layout.size = size_of<T>;
    layout.slots = slots.data();
    layout.slot_count = slots.size();
    if constexpr (has_destructor<T>) layout.destroy = destroy<T>;
    if constexpr (!is_movable<T>) layout.flags = TENURE_IMMOVABLE;
    return check(tenure_type_new(heap, &layout));
}

template <class Element> const tenure_type *define(tenure_heap *heap, Array<Element> *) {
    static_assert(alignof(Element) <= 8, "an element cannot be aligned to more than 8 bytes");
    std::string name = name_of<Array<Element>>();
    tenure_slot slot{};
    tenure_layout layout{};
    layout.name = name.c_str();
    layout.shape = TENURE_ARRAY;
    layout.size = sizeof(tenure_array);
    layout.element_size = sizeof(Element);
    layout.element_slots = &slot;
    if constexpr (is_field<Element>) {
        slot.kind = Element::kind;
        layout.element_slot_count = 1;
    } else {
        static_assert(std::is_trivial_v<Element> && !std::is_pointer_v<Element>, "an element is a Field, a WeakField or plain data");
    }
    return check(tenure_type_new(heap, &layout));
}

struct Access {
    template <class T> TENURE_COLD static const tenure_type *find_type(Mutator &mutator, size_t number) {
        std::lock_guard<std::mutex> lock(mutator.heap.defining);
        std::vector<const tenure_type *> &types = mutator.heap.types;
        if (types.size() <= number) types.resize(number + 1);
        if (!types[number]) types[number] = define(mutator.heap.get(), static_cast<T *>(nullptr));
        mutator.types = types;
        return types[number];
    }

    template <class T> static const tenure_type *type_of(Mutator &mutator) {
        static const size_t number = class_count.fetch_add(1, std::memory_order_relaxed);
        const tenure_type *known = number < mutator.types.size() ? mutator.types[number] : nullptr;
        return known ? known : find_type<T>(mutator, number);
    }

    static bool &is_constructing(Mutator &mutator) { return mutator.is_constructing; }
};

/* The active mutator, for a call that may collect. */
inline tenure_mutator *collecting() {
    Mutator &mutator = Mutator::current();
    if (Access::is_constructing(mutator)) fail(TENURE_BAD_ARGUMENT, "the constructor of a managed object cannot collect or park");
    return mutator.get();
}

} // namespace detail

/* MAY COLLECT. Call it in every long loop that makes no object, and after allocating through tenure.h. */
inline void safepoint() { detail::check(tenure_safepoint(detail::collecting())); }
/* MAY COLLECT. Lets the next make, with all that its constructor makes, take this many bytes. */
inline void reserve(size_t bytes) { detail::check(tenure_reserve(detail::collecting(), bytes)); }
/* MAY COLLECT, and does. */
inline void collect() { detail::check(tenure_collect(detail::collecting())); }

/* MAY COLLECT, but only after the constructor has returned. So the arguments may be plain pointers, and `this` stays good.
 * The constructor may make other objects, and that never collects: 32 KiB in all are sure, or what was reserved.
 * After running out of memory, let objects go and call safepoint before the next. */
template <class T, class... Arguments> Root<T> make(Arguments &&...arguments) {
    Mutator &mutator = Mutator::current();
    bool &is_constructing = detail::Access::is_constructing(mutator);
    void *header = tenure_try_alloc(mutator.get(), detail::Access::type_of<T>(mutator), detail::size_of<T>);
    if (TENURE_UNLIKELY(!header)) {
        /* The arguments are of no more use, so this may make room for a second try. */
        std::string message = tenure_error_message();
        tenure_status code = tenure_error_code();
        if (!is_constructing) tenure_safepoint(mutator.get());
        detail::fail(code, message.c_str());
    }
    char *memory = static_cast<char *>(header) + sizeof(tenure_header);
    /* A compiler drops stores that come before a constructor, but one that throws must leave its fields null. */
    if constexpr (!std::is_nothrow_constructible_v<T, Arguments...>) TENURE_ESCAPE_(memory);

    T *object;
    {
        struct Restore {
            bool &flag, value;
            ~Restore() { flag = value; }
        } restore{is_constructing, std::exchange(is_constructing, true)};
        if constexpr (std::is_aggregate_v<T>) object = ::new (memory) T{std::forward<Arguments>(arguments)...};
        else object = ::new (memory) T(std::forward<Arguments>(arguments)...);
    }
    if constexpr (detail::has_destructor<T>) memory[sizeof(T)] = true;
    Root<T> root(object);
    if (!is_constructing) detail::check(tenure_safepoint(mutator.get()));
    return root;
}

/* MAY COLLECT, except in a constructor. The elements are zero. */
template <class Element> Root<Array<Element>> make_array(size_t length) {
    Mutator &mutator = Mutator::current();
    bool may_collect = !detail::Access::is_constructing(mutator);
    const tenure_type *type = detail::Access::type_of<Array<Element>>(mutator);
    void *header = detail::check(may_collect ? tenure_alloc_array(mutator.get(), type, length)
                                             : tenure_try_alloc_array(mutator.get(), type, length));
    /* The length was written as part of a tenure_array, and is read as part of an Array. */
    TENURE_ESCAPE_(header);
    Root<Array<Element>> root(reinterpret_cast<Array<Element> *>(static_cast<tenure_header *>(header) + 1));
    if (may_collect) detail::check(tenure_safepoint(mutator.get()));
    return root;
}

/* MAY COLLECT. While it lasts the thread holds up no collection, and touches no object, Root or Handle. */
class Parked : detail::Unique {
public:
    Parked() : mutator(Mutator::current()) {
        detail::check(tenure_park(detail::collecting()));
        detail::active = nullptr;
    }
    ~Parked() {
        if (tenure_unpark(mutator.get()) != TENURE_OK) tenure_abort_(tenure_error_message());
        detail::active = &mutator;
    }

private:
    Mutator &mutator;
};

} // namespace tenure

#endif
