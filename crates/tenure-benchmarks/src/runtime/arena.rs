//! The runtime in `gc-arena`, at its default pacing.

use std::collections::HashMap;

use gc_arena::{Arena, Collect, Gc, Lock, Mutation, RefLock, Rootable, Static};
use tenure::collections::SeededState;

use super::programs::{HostFunction, Machine, Program, contents, keys};

#[derive(Clone, Copy, Collect)]
#[collect(no_drop)]
pub enum Value<'gc> {
    Integer(i64),
    String(Gc<'gc, String>),
    Table(Gc<'gc, RefLock<Table<'gc>>>),
    Closure(Gc<'gc, Closure<'gc>>),
    Callback(Gc<'gc, Static<HostFunction>>),
}

keys!(Value<'_>);

#[derive(Default, Collect)]
#[collect(no_drop)]
pub struct Table<'gc> {
    array: Vec<Value<'gc>>,
    map: HashMap<Value<'gc>, Value<'gc>, SeededState>,
}

#[derive(Collect)]
#[collect(no_drop)]
pub struct Closure<'gc> {
    variable: Gc<'gc, Lock<Value<'gc>>>,
    next: Value<'gc>,
}

pub fn run(program: Program, steps: usize) -> i64 {
    let mut arena = Arena::<Rootable![Value<'_>]>::new(|mutation| mutation.table());
    let step = |step| {
        arena.collect_debt();
        arena.mutate(|mutation, globals| program.step(mutation, globals, step))
    };
    (0..steps as i64).map(step).sum()
}

impl<'gc> Machine for &Mutation<'gc> {
    type Value = Value<'gc>;

    fn integer(number: i64) -> Self::Value {
        Value::Integer(number)
    }

    fn string(self, text: String) -> Self::Value {
        Value::String(Gc::new(self, text))
    }

    fn table(self) -> Self::Value {
        Value::Table(Gc::new(self, Default::default()))
    }

    fn closure(self, start: i64, next: Self::Value) -> Self::Value {
        let variable = Gc::new(self, Lock::new(Value::Integer(start)));
        Value::Closure(Gc::new(self, Closure { variable, next }))
    }

    fn callback(self, function: HostFunction) -> Self::Value {
        Value::Callback(Gc::new(self, Static(function)))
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
        contents!(Table, table).borrow_mut(self).map.insert(key, value);
    }

    fn element(table: &Self::Value, index: usize) -> Option<Self::Value> {
        contents!(Table, table).borrow().array.get(index).copied()
    }

    fn push(self, table: &Self::Value, value: Self::Value) {
        contents!(Table, table).borrow_mut(self).array.push(value);
    }
}
