//! Every Scheme value and its place in the heap.
//!
//! [`Value`] is the form to match on. [`Word`] is the same value NaN-boxed into eight bytes, the form that is stored
//! and passed around. [`Slot`] is a mutable `Word` inside an object: its `set` runs the collector's barriers.
//!
//! The four files of this module refer to each other because their types do: a value may be a closure or a primitive,
//! a closure's code holds values and primitives, and a primitive gives a value or a fault, which may hold one. What
//! runs them is in `vm`.

pub mod code;
pub mod fault;
pub mod primitive;

use std::sync::Arc;

use tenure::{
    Cell, Ephemeron, Gc, Int48, Mutator, Opaque, OutOfMemory, Pack, Packed, PackedField, Tailed, Trace, Untraced,
};

use self::code::Code;
use self::fault::Fault;
use self::primitive::Primitive;
use crate::number::Number;
use crate::port::{Port, PortObject};
use crate::sync::{Monitor, Task};

pub type Word<'m> = Packed<'m, Value<'m>>;
pub type Slot<'m> = PackedField<'m, Value<'m>>;
/// Code and the values of its free variables. They are slots so that procedures can capture each other.
pub type Closure<'m> = Tailed<Gc<'m, Code<'m>>, Slot<'m>>;
pub type Record<'m> = Tailed<Gc<'m, RecordType<'m>>, Slot<'m>>;

/// Unpacking tests the variants in order, and neighbouring references in one step, so the commonest come first.
#[derive(Clone, Copy, Trace, Pack)]
pub enum Value<'m> {
    Int(Int48),
    Float(f64),
    Pair(Gc<'m, Pair<'m>>),
    Closure(Gc<'m, Closure<'m>>),
    /// An exact integer that is too wide for `Int`.
    WideInt(Gc<'m, i64>),
    Symbol(Gc<'m, str>),
    String(Gc<'m, [Cell<char>]>),
    Vector(Gc<'m, [Slot<'m>]>),
    Bytevector(Gc<'m, [Cell<u8>]>),
    Record(Gc<'m, Record<'m>>),
    RecordType(Gc<'m, RecordType<'m>>),
    /// Holds a variable that is assigned, so that closures and continuations share it.
    Box(Gc<'m, Slot<'m>>),
    /// No value, or several, on the way from `values` to `call-with-values`.
    Values(Gc<'m, [Word<'m>]>),
    /// A closure for each clause.
    CaseLambda(Gc<'m, [Word<'m>]>),
    Primitive(Gc<'m, Untraced<&'static Primitive>>),
    Continuation(Gc<'m, Continuation<'m>>),
    /// Holds a pair for as long as something else holds the pair's car.
    Ephemeron(Gc<'m, Ephemeron<'m, Opaque, Word<'m>>>),
    Port(Gc<'m, PortObject>),
    Monitor(Gc<'m, Untraced<Arc<Monitor>>>),
    Task(Gc<'m, Untraced<Arc<Task>>>),
    Bool(bool),
    Char(char),
    Nil,
    Eof,
    Unspecified,
    /// In a variable that has no value yet. Programs never see it.
    Undefined,
}

#[derive(Trace)]
pub struct Pair<'m> {
    pub car: Slot<'m>,
    pub cdr: Slot<'m>,
}

#[derive(Trace)]
pub struct RecordType<'m> {
    pub name: Gc<'m, str>,
}

/// The frames under those in the machine: a prefix of a segment, and then the frames under that segment.
#[derive(Clone, Copy, Trace)]
pub struct OlderFrames<'m> {
    pub segment: Option<Gc<'m, Tailed<OlderFrames<'m>, Word<'m>>>>,
    pub length: usize,
    /// Returns into the last frame of the prefix.
    pub link: Word<'m>,
    /// The words in the segments under this one.
    pub below: usize,
}

impl OlderFrames<'_> {
    /// No frames. Its link is never read.
    pub fn empty() -> Self {
        OlderFrames { segment: None, length: 0, link: nil(), below: 0 }
    }

    pub fn words(&self) -> usize {
        self.below + self.length
    }
}

#[derive(Trace)]
pub struct Continuation<'m> {
    pub older: OlderFrames<'m>,
    /// The `dynamic-wind` extents, the exception handlers and the parameters.
    pub dynamic: [Word<'m>; 3],
}

impl<'m> Value<'m> {
    #[inline(always)]
    pub fn word(self) -> Word<'m> {
        Packed::new(self)
    }

    /// Whether this is a procedure that takes `count` arguments.
    pub fn accepts(self, count: usize) -> bool {
        match self {
            Value::Closure(closure) => closure.head.head.accepts(count),
            Value::Primitive(primitive) => primitive.arity.contains(&count),
            Value::CaseLambda(clauses) => clauses.iter().any(|clause| clause.unpack().accepts(count)),
            other => matches!(other, Value::Continuation(_)),
        }
    }

    /// The heap object that this value is, if it is one.
    pub fn object(self) -> Option<Gc<'m, Opaque>> {
        use Value::*;
        Some(match self {
            Float(_) | Int(_) | Bool(_) | Char(_) | Nil | Eof | Unspecified | Undefined => return None,
            Pair(object) => Gc::erase(object),
            Closure(object) => Gc::erase(object),
            WideInt(object) => Gc::erase(object),
            Symbol(object) => Gc::erase(object),
            String(object) => Gc::erase(object),
            Vector(object) => Gc::erase(object),
            Bytevector(object) => Gc::erase(object),
            Record(object) => Gc::erase(object),
            RecordType(object) => Gc::erase(object),
            Box(object) => Gc::erase(object),
            Values(object) | CaseLambda(object) => Gc::erase(object),
            Primitive(object) => Gc::erase(object),
            Continuation(object) => Gc::erase(object),
            Ephemeron(object) => Gc::erase(object),
            Port(object) => Gc::erase(object),
            Monitor(object) => Gc::erase(object),
            Task(object) => Gc::erase(object),
        })
    }
}

// Constructors. All allocation is fallible and none collects: see `vm::thread` for what happens on failure.

#[inline(always)]
pub fn boolean<'m>(value: bool) -> Word<'m> {
    Value::Bool(value).word()
}

#[inline(always)]
pub fn nil<'m>() -> Word<'m> {
    Value::Nil.word()
}

#[inline(always)]
pub fn unspecified<'m>() -> Word<'m> {
    Value::Unspecified.word()
}

/// A length, an index or a code point: a number known to fit in 48 bits.
#[inline(always)]
pub fn small<'m>(value: usize) -> Word<'m> {
    Value::Int(Int48::new(value as i64).expect("no object has 2^47 elements")).word()
}

#[inline]
pub fn integer(m: &Mutator, value: i64) -> Result<Word<'_>, OutOfMemory> {
    Ok(match Int48::new(value) {
        Some(value) => Value::Int(value).word(),
        None => Value::WideInt(m.try_alloc(value)?).word(),
    })
}

#[inline]
pub fn number(m: &Mutator, value: Number) -> Result<Word<'_>, OutOfMemory> {
    match value {
        Number::Exact(value) => integer(m, value),
        Number::Inexact(value) => Ok(Value::Float(value).word()),
    }
}

#[inline(always)]
pub fn cons<'m>(m: &'m Mutator, car: Word<'m>, cdr: Word<'m>) -> Result<Word<'m>, OutOfMemory> {
    Ok(Value::Pair(m.try_alloc(Pair { car: Slot::new(car), cdr: Slot::new(cdr) })?).word())
}

/// The list of `items` that ends in `tail`.
pub fn list<'m>(m: &'m Mutator, items: &[Word<'m>], tail: Word<'m>) -> Result<Word<'m>, OutOfMemory> {
    items.iter().try_rfold(tail, |rest, &item| cons(m, item, rest))
}

pub fn vector<'m>(m: &'m Mutator, items: &[Word<'m>]) -> Result<Word<'m>, OutOfMemory> {
    Ok(Value::Vector(m.try_alloc_slice(items.len(), |index| Slot::new(items[index]))?).word())
}

pub fn string<'m>(m: &'m Mutator, text: &str) -> Result<Word<'m>, OutOfMemory> {
    let mut characters = text.chars();
    let next = |_| Cell::new(characters.next().unwrap_or_default());
    Ok(Value::String(m.try_alloc_slice(text.chars().count(), next)?).word())
}

pub fn bytevector<'m>(m: &'m Mutator, bytes: &[u8]) -> Result<Word<'m>, OutOfMemory> {
    Ok(Value::Bytevector(m.try_alloc_slice(bytes.len(), |index| Cell::new(bytes[index]))?).word())
}

pub fn port<'m>(m: &'m Mutator, port: &Arc<Port>) -> Result<Word<'m>, OutOfMemory> {
    Ok(Value::Port(PortObject::allocate(m, port)?).word())
}

/// What `(values item ...)` returns.
pub fn values<'m>(m: &'m Mutator, items: &[Word<'m>]) -> Result<Word<'m>, OutOfMemory> {
    match items {
        [only] => Ok(*only),
        _ => Ok(Value::Values(m.try_alloc_slice(items.len(), |index| items[index])?).word()),
    }
}

macro_rules! accessors {
    ($($name:ident -> $output:ty, $expected:literal, $($pattern:pat => $result:expr),+;)*) => {$(
        #[inline(always)]
        fn $name(self) -> Result<$output, Fault<'m>> {
            match self.into_word().unpack() {
                $($pattern => Ok($result),)+
                _ => Err(Fault::expected($expected, self.into_word())),
            }
        }
    )*};
}

/// Checked access to a [`Word`]: each method gives the contents, or the fault that names the type it wanted.
pub trait Expect<'m>: Copy {
    fn into_word(self) -> Word<'m>;

    accessors! {
        pair -> &'m Pair<'m>, "a pair", Value::Pair(pair) => Gc::as_ref(pair);
        symbol -> Gc<'m, str>, "a symbol", Value::Symbol(name) => name;
        character -> char, "a character", Value::Char(character) => character;
        string -> &'m [Cell<char>], "a string", Value::String(string) => Gc::as_ref(string);
        vector -> &'m [Slot<'m>], "a vector", Value::Vector(vector) => Gc::as_ref(vector);
        bytevector -> &'m [Cell<u8>], "a bytevector", Value::Bytevector(bytes) => Gc::as_ref(bytes);
        record_type -> Gc<'m, RecordType<'m>>, "a record type", Value::RecordType(kind) => kind;
        port -> &'m PortObject, "a port", Value::Port(port) => Gc::as_ref(port);
        monitor -> Arc<Monitor>, "a mutex or a condition variable", Value::Monitor(monitor) => Arc::clone(&monitor.0);
        task -> Arc<Task>, "a thread", Value::Task(task) => Arc::clone(&task.0);
        exact -> i64, "an exact integer", Value::Int(value) => value.get(), Value::WideInt(value) => *value;
        number -> Number, "a number",
            Value::Int(value) => Number::Exact(value.get()),
            Value::Float(value) => Number::Inexact(value),
            Value::WideInt(value) => Number::Exact(*value);
    }

    #[inline(always)]
    fn is(self, other: Word<'m>) -> bool {
        Packed::same(self.into_word(), other)
    }

    #[inline(always)]
    fn is_true(self) -> bool {
        !self.is(boolean(false))
    }

    /// An index below `limit`.
    #[inline(always)]
    fn index(self, limit: usize) -> Result<usize, Fault<'m>> {
        match self.into_word().unpack() {
            Value::Int(index) if (index.get() as usize) < limit => Ok(index.get() as usize),
            _ => Err(Fault::bad_index(limit, self.into_word())),
        }
    }

    fn length(self) -> Result<usize, Fault<'m>> {
        // On a 32-bit machine, a length that is too great must still be one that memory refuses.
        let length =
            self.exact().ok().filter(|&length| length >= 0).map(|length| length.try_into().unwrap_or(usize::MAX));
        length.ok_or_else(|| Fault::expected("an exact integer that is not negative", self.into_word()))
    }

    fn byte(self) -> Result<u8, Fault<'m>> {
        let byte = self.exact().ok().and_then(|byte| u8::try_from(byte).ok());
        byte.ok_or_else(|| Fault::expected("a byte", self.into_word()))
    }

    fn text(self) -> Result<String, Fault<'m>> {
        Ok(self.string()?.iter().map(Cell::get).collect())
    }
}

impl<'m> Expect<'m> for Word<'m> {
    #[inline(always)]
    fn into_word(self) -> Self {
        self
    }
}
