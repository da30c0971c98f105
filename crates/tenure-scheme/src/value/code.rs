//! The bytecode.
//!
//! An instruction is a 16-byte enum that holds its constant, global or inner procedure itself. The collector traces
//! and updates code like any other array, so there is no constant pool to index.
//!
//! Registers are the words of a frame: 0 is the return link, 1 the procedure, and the arguments follow. They are
//! used as a stack, and a callee's frame starts at the first free one, so everything below it is live. The result
//! replaces the link.

use tenure::{Gc, Tailed, Trace, Untraced};

use super::primitive::Primitive;
use super::{Slot, Word};
use crate::source::Location;

pub type Register = u16;
pub type Code<'m> = Tailed<Signature<'m>, Op<'m>>;

pub const PROCEDURE: Register = 1;
pub const ARGUMENTS: Register = 2;

#[derive(Trace)]
pub struct Signature<'m> {
    pub name: Gc<'m, str>,
    /// Where the enclosing procedure keeps each variable that a closure of this code captures.
    pub captures: Gc<'m, [Place]>,
    /// One for each instruction.
    pub locations: Gc<'m, [Location]>,
    /// The number of arguments if it is fixed, and otherwise one that no call has.
    pub exact_arity: u32,
    pub required: u16,
    pub frame_size: u16,
}

impl Signature<'_> {
    pub fn has_rest(&self) -> bool {
        self.exact_arity != u32::from(self.required)
    }

    pub fn accepts(&self, count: usize) -> bool {
        count == self.required.into() || (self.has_rest() && count > self.required.into())
    }
}

#[derive(Clone, Copy, Trace)]
pub enum Place {
    Register(u16),
    Captured(u16),
}

#[derive(Trace)]
pub struct Global<'m> {
    pub value: Slot<'m>,
    pub name: Gc<'m, str>,
}

/// What the machine must know of the compiled program. Each thread has a copy.
#[derive(Clone, Copy, Trace)]
pub struct ProgramInfo<'m> {
    /// Makes an error object and gives it to a handler.
    pub signal: Gc<'m, Global<'m>>,
    /// Runs the `dynamic-wind` thunks on the way to a continuation.
    pub rewind: Gc<'m, Global<'m>>,
    pub largest_frame: usize,
}

/// A comparison is the set of outcomes for which it holds.
pub mod outcome {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    pub const UNORDERED: u8 = 8;
    pub const ANY: u8 = 15;
}

/// An `If` instruction jumps to `target` if its test gives `when`.
#[derive(Clone, Copy, Trace)]
pub enum Op<'m> {
    Move {
        to: Register,
        from: Register,
    },
    Constant {
        to: Register,
        value: Word<'m>,
    },
    Captured {
        to: Register,
        index: u16,
    },
    Global {
        to: Register,
        global: Gc<'m, Global<'m>>,
    },
    SetGlobal {
        from: Register,
        global: Gc<'m, Global<'m>>,
    },
    DefineGlobal {
        from: Register,
        global: Gc<'m, Global<'m>>,
    },
    Box {
        register: Register,
    },
    Unbox {
        to: Register,
        from: Register,
        name: Gc<'m, str>,
    },
    SetBox {
        boxed: Register,
        from: Register,
    },
    Closure {
        to: Register,
        code: Gc<'m, Code<'m>>,
    },
    /// Completes a closure that captures one made after it.
    Patch {
        closure: Register,
        index: u16,
        from: Register,
    },

    /// Clears a frame's first two words while its arguments are computed, so that they keep no garbage alive.
    ClearFrame {
        base: Register,
    },
    Call {
        base: Register,
        count: u16,
        procedure: Register,
    },
    CallGlobal {
        base: Register,
        count: u16,
        global: Gc<'m, Global<'m>>,
    },
    TailCall {
        first: Register,
        count: u16,
        procedure: Register,
    },
    TailCallGlobal {
        first: Register,
        count: u16,
        global: Gc<'m, Global<'m>>,
    },
    /// Calls a leaf primitive with no frame. The result replaces the first argument; the last is taken from `last`.
    Primitive {
        first: Register,
        count: u16,
        last: Register,
        primitive: Untraced<&'static Primitive>,
    },
    Return {
        from: Register,
    },
    Jump {
        target: u32,
    },
    /// A backward jump, which polls. Registers from `live` up are dead.
    Loop {
        target: u32,
        live: Register,
    },

    IfSame {
        a: Register,
        b: Register,
        when: bool,
        target: u32,
    },
    IfEqv {
        a: Register,
        b: Register,
        when: bool,
        target: u32,
    },
    IfConstant {
        a: Register,
        value: Word<'m>,
        when: bool,
        target: u32,
    },
    IfPair {
        a: Register,
        when: bool,
        target: u32,
    },
    IfCompare {
        a: Register,
        b: Register,
        outcomes: u8,
        target: u32,
    },
    IfCompareSmall {
        a: Register,
        b: i32,
        outcomes: u8,
        target: u32,
    },

    Add {
        to: Register,
        a: Register,
        b: Register,
    },
    Subtract {
        to: Register,
        a: Register,
        b: Register,
    },
    Multiply {
        to: Register,
        a: Register,
        b: Register,
    },
    Divide {
        to: Register,
        a: Register,
        b: Register,
    },
    AddSmall {
        to: Register,
        a: Register,
        b: i32,
    },
    SubtractSmall {
        to: Register,
        a: Register,
        b: i32,
    },
    Cons {
        to: Register,
        a: Register,
        b: Register,
    },
    Car {
        to: Register,
        pair: Register,
    },
    Cdr {
        to: Register,
        pair: Register,
    },
    SetCar {
        pair: Register,
        from: Register,
    },
    SetCdr {
        pair: Register,
        from: Register,
    },
    VectorRef {
        to: Register,
        vector: Register,
        index: Register,
    },
    VectorSet {
        vector: Register,
        index: Register,
        from: Register,
    },
    RecordRef {
        to: Register,
        record: Register,
        kind: Register,
        field: u16,
    },
    RecordSet {
        record: Register,
        kind: Register,
        field: u16,
        from: Register,
    },
}

impl Op<'_> {
    pub fn target_mut(&mut self) -> Option<&mut u32> {
        match self {
            Op::Jump { target }
            | Op::Loop { target, .. }
            | Op::IfSame { target, .. }
            | Op::IfEqv { target, .. }
            | Op::IfConstant { target, .. }
            | Op::IfPair { target, .. }
            | Op::IfCompare { target, .. }
            | Op::IfCompareSmall { target, .. } => Some(target),
            _ => None,
        }
    }
}

const _: () = assert!(size_of::<Op<'_>>() == 16);
