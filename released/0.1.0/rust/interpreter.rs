//! A tree-walking interpreter whose closures and environments live in the heap.
//!
//! `eval` may collect, so it takes `&mut Mutator` and deals in roots. Everything else takes `&Mutator` and deals in
//! plain references. Mixing them up does not compile.

use std::error::Error;
use std::sync::Arc;

use tenure::{Gc, Heap, Mutator, Root, Trace};

/// The syntax holds no heap reference, so it is ordinary Rust data.
enum Expr {
    Number(i64),
    Variable(&'static str),
    Add(Arc<Expr>, Arc<Expr>),
    IfPositive { test: Arc<Expr>, then: Arc<Expr>, otherwise: Arc<Expr> },
    Function { name: &'static str, parameter: &'static str, body: Arc<Expr> },
    Call(Arc<Expr>, Arc<Expr>),
}

#[derive(Clone, Copy, Trace)]
enum Value<'m> {
    Number(i64),
    Closure(Gc<'m, Closure<'m>>),
}

#[derive(Trace)]
struct Closure<'m> {
    name: &'static str,
    parameter: &'static str,
    body: Arc<Expr>,
    scope: Scope<'m>,
}

#[derive(Trace)]
struct Binding<'m> {
    name: &'static str,
    value: Value<'m>,
    outer: Scope<'m>,
}

type Scope<'m> = Option<Gc<'m, Binding<'m>>>;
type Fallible<T> = Result<T, Box<dyn Error>>;

fn bind<'m>(m: &'m Mutator, name: &'static str, value: Value<'m>, outer: Scope<'m>) -> Scope<'m> {
    Some(m.alloc(Binding { name, value, outer }))
}

fn look_up<'m>(scope: Scope<'m>, name: &str) -> Fallible<Value<'m>> {
    let binding = std::iter::successors(scope, |binding| binding.outer).find(|binding| binding.name == name);
    Ok(binding.ok_or_else(|| format!("{name} is not defined"))?.value)
}

fn eval(m: &mut Mutator, expr: &Expr, scope: &Root<Scope<'static>>) -> Fallible<Root<Value<'static>>> {
    let value = match expr {
        Expr::Number(number) => Value::Number(*number),
        Expr::Variable(name) => look_up(scope.get(m), name)?,
        Expr::Add(left, right) => Value::Number(eval_number(m, left, scope)? + eval_number(m, right, scope)?),
        Expr::IfPositive { test, then, otherwise } => {
            let branch = if eval_number(m, test, scope)? > 0 { then } else { otherwise };
            return eval(m, branch, scope);
        }
        Expr::Function { name, parameter, body } => {
            Value::Closure(m.alloc(Closure { name, parameter, body: Arc::clone(body), scope: scope.get(m) }))
        }
        Expr::Call(callee, argument) => {
            let (callee, argument) = (eval(m, callee, scope)?, eval(m, argument, scope)?);
            m.safepoint()?; // Every loop passes through a call, so this is the only poll needed.
            let Value::Closure(closure) = callee.take(m) else { return Err("only a function can be called".into()) };
            let with_itself = bind(m, closure.name, Value::Closure(closure), closure.scope);
            let scope = m.root(bind(m, closure.parameter, argument.take(m), with_itself));
            let body = Arc::clone(&closure.body);
            return eval(m, &body, &scope);
        }
    };
    Ok(m.root(value))
}

fn eval_number(m: &mut Mutator, expr: &Expr, scope: &Root<Scope<'static>>) -> Fallible<i64> {
    match eval(m, expr, scope)?.take(m) {
        Value::Number(number) => Ok(number),
        Value::Closure(closure) => Err(format!("{} is a function, not a number", closure.name).into()),
    }
}

/// `(function fib(n) { if n - 1 > 0 { fib(n - 1) + fib(n - 2) } else { n } })(argument)`
fn fibonacci(argument: i64) -> Expr {
    let [number, n] = [Expr::Number(argument), Expr::Variable("n")].map(Arc::new);
    let n_minus = |amount: i64| Arc::new(Expr::Add(Arc::clone(&n), Expr::Number(-amount).into()));
    let recur = |amount| Arc::new(Expr::Call(Expr::Variable("fib").into(), n_minus(amount)));
    let body = Expr::IfPositive { test: n_minus(1), then: Expr::Add(recur(1), recur(2)).into(), otherwise: n.clone() };
    Expr::Call(Expr::Function { name: "fib", parameter: "n", body: body.into() }.into(), number)
}

fn main() -> Fallible<()> {
    let heap = Heap::builder().max_heap(4 << 20).build()?;
    let m = &mut heap.attach()?;

    let globals = m.root(Scope::None);
    let answer = eval_number(m, &fibonacci(25), &globals)?;
    assert_eq!(answer, 75_025);
    println!("fib(25) = {answer}, after {} young collections", heap.statistics().young.count);
    Ok(())
}
