//! The programs, written once over what any such runtime offers.

use std::rc::Rc;

pub type HostFunction = Rc<dyn Fn(i64) -> i64>;

/// One heap's operations. They panic on a value of the wrong type.
pub trait Machine: Copy {
    type Value: Clone;

    fn integer(number: i64) -> Self::Value;
    fn string(self, text: String) -> Self::Value;
    fn table(self) -> Self::Value;
    /// A function that adds its argument to a variable of its own, and passes the sum to `next`.
    fn closure(self, start: i64, next: Self::Value) -> Self::Value;
    fn callback(self, function: HostFunction) -> Self::Value;

    fn as_integer(value: &Self::Value) -> i64;
    fn as_text(value: &Self::Value) -> &str;
    fn call(self, function: &Self::Value, argument: i64) -> i64;

    /// A table's hash part.
    fn get(table: &Self::Value, key: &Self::Value) -> Option<Self::Value>;
    fn set(self, table: &Self::Value, key: Self::Value, value: Self::Value);
    /// Its array part.
    fn element(table: &Self::Value, index: usize) -> Option<Self::Value>;
    fn push(self, table: &Self::Value, value: Self::Value);
}

#[derive(Debug, Clone, Copy)]
pub enum Program {
    /// Builds and walks trees of small tables, and keeps the last 200.
    Records,
    /// Makes strings, counts them in a table that dies, and caches 50,000 in one that does not.
    Strings,
    /// Chains closures that end in a callback of the host, calls them, and keeps the last 1,000 chains.
    Closures,
    /// Grows lists of boxed values and drops them.
    Lists,
}

impl Program {
    pub const ALL: [Self; 4] = [Self::Records, Self::Strings, Self::Closures, Self::Lists];

    /// Runs one step, with a table that lasts from each to the next, and returns its checksum.
    pub fn step<M: Machine>(self, m: M, globals: &M::Value, step: i64) -> i64 {
        match self {
            Self::Records => {
                let names = ["left", "right", "weight"].map(|name| m.string(name.to_owned()));
                let tree = build(m, &names, 7, step);
                m.set(globals, M::integer(step % 200), tree);
                M::get(globals, &M::integer(step * 7 % 200)).map_or(0, |tree| weigh::<M>(&names, &tree))
            }
            Self::Strings => {
                let counts = m.table();
                let lengths = (0..200).map(|index| {
                    let number = (step * 200 + index) * 7919;
                    let word = m.string(format!("word{}", number % 61));
                    let count = M::get(&counts, &word).map_or(0, |count| M::as_integer(&count));
                    let line = m.string([M::as_text(&word), " was seen in this step"].concat());
                    m.set(&counts, word, M::integer(count + 1));
                    let old = M::get(globals, &M::integer(number % 50_000));
                    m.set(globals, M::integer(number % 50_000), line);
                    count + old.map_or(0, |old| M::as_text(&old).len() as i64)
                });
                lengths.sum()
            }
            Self::Closures => {
                let host: HostFunction = Rc::new(move |number| number % 1009 + step % 7);
                let sums = (step * 50..step * 50 + 50).map(|number| {
                    let chain = (0..10).fold(m.callback(Rc::clone(&host)), |next, start| m.closure(start, next));
                    let sum = m.call(&chain, number) + m.call(&chain, 1);
                    let old = M::get(globals, &M::integer(number % 1000));
                    m.set(globals, M::integer(number % 1000), chain);
                    sum + old.map_or(0, |old| m.call(&old, 2))
                });
                sums.sum()
            }
            Self::Lists => {
                let list = m.table();
                for index in 0..400 {
                    let pair = m.table();
                    m.push(&pair, M::integer(index));
                    m.push(&pair, M::integer(step));
                    m.push(&list, pair);
                }
                let pairs = (0..).map_while(|index| M::element(&list, index));
                let sum = pairs.filter_map(|pair| M::element(&pair, 0)).map(|first| M::as_integer(&first)).sum();
                m.set(globals, M::integer(step % 10), list);
                sum
            }
        }
    }
}

fn build<M: Machine>(m: M, names: &[M::Value; 3], depth: u32, weight: i64) -> M::Value {
    let node = m.table();
    m.set(&node, names[2].clone(), M::integer(weight));
    for (name, weight) in names[..2].iter().zip(weight..).filter(|_| depth > 0) {
        m.set(&node, name.clone(), build(m, names, depth - 1, weight));
    }
    node
}

fn weigh<M: Machine>(names: &[M::Value; 3], node: &M::Value) -> i64 {
    let children = names[..2].iter().filter_map(|name| M::get(node, name)).map(|child| weigh::<M>(names, &child));
    children.sum::<i64>() + M::get(node, &names[2]).map_or(0, |weight| M::as_integer(&weight))
}

/// Makes a `Value` with the variants `Integer` and `String` a key.
macro_rules! keys {
    ($value:ty) => {
        impl PartialEq for $value {
            fn eq(&self, other: &Self) -> bool {
                match (self, other) {
                    (Self::Integer(a), Self::Integer(b)) => a == b,
                    (Self::String(a), Self::String(b)) => **a == **b,
                    _ => false,
                }
            }
        }

        impl Eq for $value {}

        impl std::hash::Hash for $value {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                match self {
                    Self::Integer(number) => state.write_i64(*number),
                    Self::String(text) => state.write(text.as_bytes()),
                    _ => panic!("a key is an integer or a string"),
                }
            }
        }
    };
}

/// The contents of a `Value` that must be of this variant.
macro_rules! contents {
    ($variant:ident, $value:expr) => {
        match $value {
            Value::$variant(contents) => contents,
            _ => panic!("expected {}", stringify!($variant)),
        }
    };
}

pub(super) use {contents, keys};
