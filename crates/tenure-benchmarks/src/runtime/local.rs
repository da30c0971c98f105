//! The runtime in a local heap.

use tenure::local::{Cell, GcMap, GcVec, RefCell, Untraced};
use tenure::{Collector, Gc, Heap, Mutator, Trace};

use super::programs::{HostFunction, Machine, Program, contents, keys};

#[derive(Clone, Copy, Default, Trace)]
pub enum Value<'m> {
    #[default]
    Nil,
    Integer(i64),
    String(Gc<'m, String>),
    Table(Gc<'m, RefCell<Table<'m>>>),
    Closure(Gc<'m, Closure<'m>>),
    Callback(Gc<'m, Untraced<HostFunction>>),
}

keys!(Value<'_>);

#[derive(Default, Trace)]
pub struct Table<'m> {
    array: GcVec<'m, Value<'m>>,
    map: GcMap<'m, Value<'m>, Value<'m>>,
}

#[derive(Trace)]
pub struct Closure<'m> {
    variable: Gc<'m, Cell<Value<'m>>>,
    next: Value<'m>,
}

pub fn run(collector: Collector, program: Program, steps: usize) -> anyhow::Result<i64> {
    let m = &mut Heap::builder().collector(collector).build_local()?.attach()?;
    let globals = m.root((&*m).table());
    (0..steps as i64).try_fold(0, |sum, step| {
        m.safepoint()?;
        Ok(sum + program.step(&*m, &globals.get(m), step))
    })
}

impl<'m> Machine for &'m Mutator {
    type Value = Value<'m>;

    fn integer(number: i64) -> Self::Value {
        Value::Integer(number)
    }

    fn string(self, text: String) -> Self::Value {
        Value::String(self.alloc(text))
    }

    fn table(self) -> Self::Value {
        Value::Table(self.alloc(Default::default()))
    }

    fn closure(self, start: i64, next: Self::Value) -> Self::Value {
        let variable = self.alloc(Cell::new(Value::Integer(start)));
        Value::Closure(self.alloc(Closure { variable, next }))
    }

    fn callback(self, function: HostFunction) -> Self::Value {
        Value::Callback(self.alloc(Untraced(function)))
    }

    fn as_integer(value: &Self::Value) -> i64 {
        *contents!(Integer, value)
    }

    fn as_text(value: &Self::Value) -> &str {
        contents!(String, value)
    }

    fn call(self, function: &Self::Value, argument: i64) -> i64 {
        let Value::Closure(closure) = function else { return (contents!(Callback, function).0)(argument) };
        let sum = (Self::as_integer(&closure.variable.get()) + argument) % 1_000_003;
        closure.variable.set(self, Value::Integer(sum));
        self.call(&closure.next, sum)
    }

    fn get(table: &Self::Value, key: &Self::Value) -> Option<Self::Value> {
        contents!(Table, table).borrow().map.get(key).copied()
    }

    fn set(self, table: &Self::Value, key: Self::Value, value: Self::Value) {
        contents!(Table, table).borrow_mut(self).map.insert(self, key, value).expect("the heap has room");
    }

    fn element(table: &Self::Value, index: usize) -> Option<Self::Value> {
        contents!(Table, table).borrow().array.get(index).copied()
    }

    fn push(self, table: &Self::Value, value: Self::Value) {
        contents!(Table, table).borrow_mut(self).array.push(self, value).expect("the heap has room");
    }
}
