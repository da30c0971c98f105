//! The runtime with `Rc<RefCell>`. The programs make no cycles, which it would leak.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tenure::collections::SeededState;

use super::programs::{HostFunction, Machine, Program, contents, keys};

#[derive(Clone)]
pub enum Value {
    Integer(i64),
    String(Rc<String>),
    Table(Rc<RefCell<Table>>),
    Closure(Rc<Closure>),
    Callback(Rc<HostFunction>),
}

keys!(Value);

#[derive(Default)]
pub struct Table {
    array: Vec<Value>,
    map: HashMap<Value, Value, SeededState>,
}

pub struct Closure {
    variable: Rc<RefCell<Value>>,
    next: Value,
}

#[derive(Clone, Copy)]
struct Counted;

pub fn run(program: Program, steps: usize) -> i64 {
    let globals = Counted.table();
    (0..steps as i64).map(|step| program.step(Counted, &globals, step)).sum()
}

impl Machine for Counted {
    type Value = Value;

    fn integer(number: i64) -> Self::Value {
        Value::Integer(number)
    }

    fn string(self, text: String) -> Self::Value {
        Value::String(Rc::new(text))
    }

    fn table(self) -> Self::Value {
        Value::Table(Rc::new(Default::default()))
    }

    fn closure(self, start: i64, next: Self::Value) -> Self::Value {
        let variable = Rc::new(RefCell::new(Value::Integer(start)));
        Value::Closure(Rc::new(Closure { variable, next }))
    }

    fn callback(self, function: HostFunction) -> Self::Value {
        Value::Callback(Rc::new(function))
    }

    fn as_integer(value: &Self::Value) -> i64 {
        *contents!(Integer, value)
    }

    fn as_text(value: &Self::Value) -> &str {
        contents!(String, value)
    }

    fn call(self, function: &Self::Value, argument: i64) -> i64 {
        let Value::Closure(closure) = function else { return contents!(Callback, function)(argument) };
        let sum = (Self::as_integer(&closure.variable.borrow()) + argument) % 1_000_003;
        *closure.variable.borrow_mut() = Value::Integer(sum);
        self.call(&closure.next, sum)
    }

    fn get(table: &Self::Value, key: &Self::Value) -> Option<Self::Value> {
        contents!(Table, table).borrow().map.get(key).cloned()
    }

    fn set(self, table: &Self::Value, key: Self::Value, value: Self::Value) {
        contents!(Table, table).borrow_mut().map.insert(key, value);
    }

    fn element(table: &Self::Value, index: usize) -> Option<Self::Value> {
        contents!(Table, table).borrow().array.get(index).cloned()
    }

    fn push(self, table: &Self::Value, value: Self::Value) {
        contents!(Table, table).borrow_mut().array.push(value);
    }
}
