//! Eight ways in which a runtime uses the API, run with a collection at every safepoint.

use std::sync::Arc;

use tenure::*;

use crate::support::{builder, collectors, under_both};

#[derive(Clone, Copy, Trace)]
enum Value<'m> {
    Nil,
    Int(i64),
    Node(Gc<'m, Node<'m>>),
    Pair(Gc<'m, (Value<'m>, Value<'m>)>),
    Code(Gc<'m, Code<'m>>),
    Lambda(Gc<'m, Expr<'m>>),
    Host(Gc<'m, Host<'m>>),
}

/// Aliases hide the `'static` that a rooted type carries.
type Val = Root<Value<'static>>;
type Vals = Root<Vec<Value<'static>>>;
/// An error roots what it holds, so `?` ties nothing to the mutator.
#[derive(Debug)]
enum Error {
    Thrown(Val),
    Type,
    Memory,
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        Error::Memory
    }
}

// A bytecode VM: the inner loop cannot collect, so it keeps plain references in locals.
#[derive(Clone, Copy, Trace)]
enum Op {
    Const(u8),
    Cons,
    Call,
    Native(u8),
    Loop(u16),
    Return,
}

#[derive(Trace)]
struct Code<'m> {
    ops: Gc<'m, [Op]>,
    consts: Gc<'m, [Value<'m>]>,
}

#[derive(Trace)]
struct Frame<'m> {
    code: Gc<'m, Code<'m>>,
    pc: usize,
}

#[derive(Trace)]
struct Vm<'m> {
    stack: Vec<Value<'m>>,
    frames: Vec<Frame<'m>>,
}

enum Exit {
    Done,
    Safepoint,
    Native(u8),
    Full,
}

fn cons<'m>(m: &'m Mutator, stack: &mut Vec<Value<'m>>) -> Result<(), OutOfMemory> {
    let top = stack.len() - 2;
    stack[top] = Value::Pair(m.try_alloc((stack[top], stack[top + 1]))?);
    stack.truncate(top + 1);
    Ok(())
}

fn dispatch<'m>(m: &'m Mutator, Vm { stack, frames }: &mut Vm<'m>) -> Result<Exit, Error> {
    let Some(Frame { mut code, mut pc }) = frames.pop() else { return Ok(Exit::Done) };
    let mut ops = Gc::as_ref(code.ops);
    let exit = loop {
        pc += 1;
        match ops[pc - 1] {
            Op::Const(i) => stack.push(code.consts[i as usize]),
            Op::Cons => {
                if cons(m, stack).is_err() {
                    break Exit::Full;
                }
            }
            Op::Call => {
                let Some(Value::Code(callee)) = stack.pop() else { return Err(Error::Type) };
                frames.push(Frame { code, pc });
                (code, ops, pc) = (callee, Gc::as_ref(callee.ops), 0);
                if m.safepoint_due() {
                    break Exit::Safepoint;
                }
            }
            Op::Return => match frames.pop() {
                Some(f) => (code, ops, pc) = (f.code, Gc::as_ref(f.code.ops), f.pc),
                None => return Ok(Exit::Done),
            },
            Op::Loop(to) => {
                pc = to as usize;
                if m.safepoint_due() {
                    break Exit::Safepoint;
                }
            }
            Op::Native(i) => break Exit::Native(i),
        }
    };
    frames.push(Frame { code, pc });
    Ok(exit)
}

/// Runs until the program ends (`true`) or has passed one safepoint (`false`).
fn run(m: &mut Mutator, vm: &mut Root<Vm<'static>>) -> Result<bool, Error> {
    loop {
        match dispatch(m, vm.borrow_mut(m))? {
            Exit::Done => return Ok(true),
            Exit::Safepoint => {
                m.safepoint()?;
                return Ok(false);
            }
            Exit::Full => m.retry(|m| cons(m, &mut vm.borrow_mut(m).stack))?,
            Exit::Native(i) => {
                let args = vm.borrow_mut(m).stack.split_off(0);
                let result = (BUILTINS[i as usize].1)(m, m.root(args))?;
                vm.borrow_mut(m).stack.push(result.take(m));
            }
        }
    }
}

// A tree walker: roots in, a root out.
#[derive(Trace)]
enum Expr<'m> {
    Lit(Value<'m>),
    Arg,
    Cons(Gc<'m, Expr<'m>>, Gc<'m, Expr<'m>>),
    Throw(Gc<'m, Expr<'m>>),
    Try(Gc<'m, Expr<'m>>, Gc<'m, Expr<'m>>),
}

fn eval(m: &mut Mutator, expr: GcRoot<Expr<'static>>, env: &Val) -> Result<Val, Error> {
    m.safepoint()?;
    match *expr.take(m) {
        Expr::Lit(v) => Ok(m.root(v)),
        Expr::Arg => Ok(m.root(env.get(m))),
        Expr::Cons(a, mut b) => {
            let a = keep!(m, b => eval(m, m.root(a), env))?;
            let b = eval(m, m.root(b), env)?;
            Ok(m.root(Value::Pair(m.try_alloc((a.take(m), b.take(m)))?)))
        }
        Expr::Throw(e) => Err(Error::Thrown(eval(m, m.root(e), env)?)),
        Expr::Try(body, mut handler) => match keep!(m, handler => eval(m, m.root(body), env)) {
            Err(Error::Thrown(v)) => eval(m, m.root(handler), &v),
            other => other,
        },
    }
}

fn apply(m: &mut Mutator, f: &Val, arg: Val) -> Result<Val, Error> {
    match f.get(m) {
        Value::Lambda(body) => eval(m, m.root(body), &arg),
        // The object may move during the call, so the closure is cloned out of it.
        Value::Host(host) => {
            let call = Arc::clone(&host.call);
            call(m, m.root(host.captured), arg)
        }
        _ => Err(Error::Type),
    }
}

// Built-ins that call back: index a rooted vector, or let `std` sort the indices.
fn map(m: &mut Mutator, mut args: Vals) -> Result<Val, Error> {
    let f = m.root(args.borrow_mut(m).pop().ok_or(Error::Type)?);
    let mut list = Value::Nil;
    for i in (0..args.borrow(m).len()).rev() {
        let item = keep!(m, list => apply(m, &f, m.root(args.borrow(m)[i])))?;
        list = Value::Pair(m.try_alloc((item.take(m), list))?);
    }
    Ok(m.root(list))
}

fn sort(m: &mut Mutator, mut args: Vals) -> Result<Val, Error> {
    let compare = m.root(args.borrow_mut(m).pop().ok_or(Error::Type)?);
    let (mut order, mut failed) = (Vec::from_iter(0..args.borrow(m).len()), None);
    order.sort_by(|&i, &j| {
        let pair = m.root(Value::Pair(m.alloc((args.borrow(m)[i], args.borrow(m)[j]))));
        match apply(m, &compare, pair).map(|v| v.take(m)) {
            Ok(Value::Int(n)) => n.cmp(&0),
            other => {
                failed.get_or_insert(other.err().unwrap_or(Error::Type));
                i.cmp(&j)
            }
        }
    });
    let list = order.iter().rfold(Value::Nil, |rest, &i| Value::Pair(m.alloc((args.borrow(m)[i], rest))));
    failed.map_or(Ok(m.root(list)), Err)
}

// Function tables and host closures. Heap values go in `captured`: a closure that owns a `Root` can leak a cycle.
type HostCall = dyn Fn(&mut Mutator, Val, Val) -> Result<Val, Error> + Send + Sync;
type Builtin = fn(&mut Mutator, Vals) -> Result<Val, Error>;
type Leaf = for<'m> fn(&'m Mutator, &[Value<'m>]) -> Result<Value<'m>, Error>;
static BUILTINS: [(&str, Builtin); 2] = [("map", map), ("sort", sort)];
static LEAVES: [(&str, Leaf); 1] = [("cons", |m, a| Ok(Value::Pair(m.try_alloc((a[0], a[1]))?)))];
#[derive(Trace)]
struct Host<'m> {
    call: Arc<HostCall>,
    captured: Value<'m>,
}

fn twice<'m>(m: &'m Mutator, f: Value<'m>) -> Value<'m> {
    let call = |m: &mut Mutator, f: Val, x: Val| {
        let y = apply(m, &f, x)?;
        apply(m, &f, y)
    };
    Value::Host(m.alloc(Host { call: Arc::new(call), captured: f }))
}

// A bottom-up builder: small subtrees need no roots, large ones poll between their halves.
#[derive(Trace)]
struct Node<'m> {
    left: Field<'m, Node<'m>>,
    right: Field<'m, Node<'m>>,
}

fn small<'m>(m: &'m Mutator, depth: u32) -> Gc<'m, Node<'m>> {
    let child = || Field::new(m, (depth > 0).then(|| small(m, depth - 1)));
    m.alloc(Node { left: child(), right: child() })
}

fn build(m: &mut Mutator, depth: u32) -> Result<GcRoot<Node<'static>>, OutOfMemory> {
    m.safepoint()?;
    if depth <= 8 {
        return Ok(m.root(small(m, depth)));
    }
    let (left, right) = (build(m, depth - 1)?, build(m, depth - 1)?);
    Ok(m.root(m.alloc(Node { left: Field::new(m, left.take(m)), right: Field::new(m, right.take(m)) })))
}

// An async host: the mutator exists only inside `enter`, so the future is `Send`.
async fn serve(heap: Heap, code: GcRoot<Code<'static>>) -> Result<String, Error> {
    let mut parked = heap.parked();
    let start = |m: &mut Mutator| m.root(Vm { stack: vec![], frames: vec![Frame { code: code.take(m), pc: 0 }] });
    let mut vm = parked.enter(start).unwrap();
    while !parked.enter(|m| run(m, &mut vm)).unwrap()? {
        std::future::ready(()).await
    }
    Ok(parked.enter(|m| show(vm.borrow(m).stack[0])).unwrap())
}

// Generic code asks for `Trace<'m>` if it cannot collect and for `Trace<'static>` if it can.
#[derive(Trace)]
struct List<'m, T> {
    head: T,
    tail: Field<'m, List<'m, T>>,
}

fn push<'m, T: Trace<'m>>(m: &'m Mutator, head: T, tail: Option<Gc<'m, List<'m, T>>>) -> Gc<'m, List<'m, T>> {
    m.alloc(List { head, tail: Field::new(m, tail) })
}

fn for_each<T: Trace<'static>>(
    m: &mut Mutator,
    list: GcRoot<List<'static, T>>,
    mut f: impl FnMut(&mut Mutator, Root<T>),
) where
    for<'m> T::At<'m>: Copy,
{
    let mut next = Some(list);
    while let Some(node) = next {
        let node = node.take(m);
        next = node.tail.get(m).map(|tail| m.root(tail));
        f(m, m.root(node.head));
    }
}

trait Shape<'m> {
    fn label(&self, m: &'m Mutator) -> Value<'m>;
}

dyn_object!(Shape<'m>);
#[derive(Trace)]
struct Circle<'m>(Value<'m>);
impl<'m> Shape<'m> for Circle<'m> {
    fn label(&self, _: &'m Mutator) -> Value<'m> {
        self.0
    }
}

fn shapes(m: &mut Mutator) -> Val {
    let shape: Gc<dyn Shape> = m.alloc_dyn(Circle(Value::Int(8)));
    let mut list = push(m, shape, None);
    keep!(m, list => m.collect());
    m.root(list.head.label(m))
}

// Collect and retry: the attempt reads its inputs from roots, and has no effect before its last allocation.
fn make_vector(m: &mut Mutator, len: usize, fill: &Val) -> Result<GcRoot<[Value<'static>]>, Error> {
    Ok(m.retry(|m| Ok(m.root(m.try_alloc_slice(len, |_| fill.get(m))?)))?)
}

fn show(value: Value<'_>) -> String {
    match value {
        Value::Int(number) => number.to_string(),
        Value::Pair(pair) => format!("({} {})", show(pair.0), show(pair.1)),
        Value::Node(node) => format!("{node:p}"),
        _ => "-".into(),
    }
}

const STRESS: &str = "-Xmx2m -XX:+GCALot";

#[test]
fn a_bytecode_machine_runs_in_a_future_that_is_send() {
    fn finish<T>(future: impl Future<Output = T> + Send + 'static) -> std::task::Poll<T> {
        std::pin::pin!(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
    }
    fn code<'m>(m: &'m Mutator, ops: &[Op], consts: &[Value<'m>]) -> Gc<'m, Code<'m>> {
        m.alloc(Code {
            ops: m.alloc_slice(ops.len(), |at| ops[at]),
            consts: m.alloc_slice(consts.len(), |at| consts[at]),
        })
    }
    for collector in collectors() {
        let heap = builder(collector, STRESS).build().unwrap();
        let main = heap.parked().enter(|m| {
            let callee = code(m, &[Op::Const(0), Op::Const(0), Op::Cons, Op::Return], &[Value::Int(1)]);
            let double = Value::Lambda(m.alloc(Expr::Cons(m.alloc(Expr::Arg), m.alloc(Expr::Arg))));
            let ops = [Op::Const(0), Op::Call, Op::Loop(3), Op::Const(1), Op::Native(0), Op::Return];
            m.root(code(m, &ops, &[Value::Code(callee), double]))
        });
        assert_eq!(format!("{:?}", finish(serve(heap, main.unwrap()))), r#"Ready(Ok("(((1 1) (1 1)) -)"))"#);
    }
}

#[test]
fn a_tree_walker_throws_catches_and_calls_host_closures() {
    under_both(STRESS, |m, _| {
        let thrown = m.alloc(Expr::Throw(m.alloc(Expr::Cons(m.alloc(Expr::Arg), m.alloc(Expr::Lit(Value::Int(2)))))));
        let function = m.root(twice(m, Value::Lambda(m.alloc(Expr::Try(thrown, m.alloc(Expr::Arg))))));
        let result = apply(m, &function, m.root(Value::Int(1))).unwrap();
        assert_eq!(show(LEAVES[0].1(m, &[result.get(m), Value::Nil]).unwrap()), "(((1 2) 2) -)");
    });
}

#[test]
fn a_built_in_sorts_with_a_comparison_that_collects() {
    under_both(STRESS, |m, _| {
        let subtract = |m: &mut Mutator, _: Val, pair: Val| {
            m.safepoint()?;
            let Value::Pair(pair) = pair.get(m) else { return Err(Error::Type) };
            let (Value::Int(a), Value::Int(b)) = *pair else { return Err(Error::Type) };
            Ok(m.root(Value::Int(a - b)))
        };
        let compare = Value::Host(m.alloc(Host { call: Arc::new(subtract), captured: Value::Nil }));
        let arguments = m.root(vec![Value::Int(3), Value::Int(1), Value::Int(2), compare]);
        assert_eq!(show(sort(m, arguments).unwrap().get(m)), "(1 (2 (3 -)))");
    });
}

#[test]
fn a_builder_polls_between_subtrees_and_a_vector_is_made_by_retrying() {
    fn size<'m>(m: &'m Mutator, node: Option<Gc<'m, Node<'m>>>) -> usize {
        node.map_or(0, |node| 1 + size(m, node.left.get(m)) + size(m, node.right.get(m)))
    }
    under_both(STRESS, |m, _| {
        let tree = build(m, 12).unwrap();
        let fill = m.root(Value::Node(tree.take(m)));
        (0..4).for_each(|_| drop(make_vector(m, 50_000, &fill).unwrap()));
        let Value::Node(tree) = make_vector(m, 50_000, &fill).unwrap().get(m)[49_999] else { panic!("not a node") };
        assert_eq!(size(m, Some(tree)), 8191);
    });
}

#[test]
fn generic_code_walks_a_list_across_collections() {
    under_both(STRESS, |m, _| {
        let (list, mut seen) = (m.root(push(m, m.alloc(1u8), Some(push(m, m.alloc(2), None)))), Vec::new());
        for_each(m, list, |m, head| {
            m.collect();
            seen.push(*head.get(m));
        });
        assert_eq!((seen, show(shapes(m).get(m))), (vec![1, 2], "8".into()));
    });
}
