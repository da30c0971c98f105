//! The compiler: from an expanded [`Program`] to bytecode in the heap.
//!
//! It only allocates and has no other effect, so the caller runs it under `Mutator::retry`. No collection can happen
//! meanwhile, so it keeps plain `Gc` references in ordinary Rust collections.

pub mod state;

// These add methods to the `Compiler`. They call each other as expressions nest in each other.
mod calls;
mod expressions;
mod inline;

use tenure::Mutator;

use self::state::{Compiler, Function, Result};
use crate::expand::tree::Program;
use crate::symbols::Symbols;
use crate::value::code::ProgramInfo;
use crate::value::{self, Slot, Value, Word};

/// Gives what the machine must know of the program, and the procedure that is the program.
pub fn compile<'m>(m: &'m Mutator, symbols: &Symbols, program: &Program) -> Result<(ProgramInfo<'m>, Word<'m>)> {
    let (globals, owners) = (vec![None; program.globals.len()], vec![(0, 0); program.variables.len()]);
    let (function, location) = (Function::default(), program.main.location);
    let mut compiler = Compiler { m, symbols, program, globals, owners, function, largest_frame: 0, location };
    let code = compiler.procedure(&program.main, None)?;
    let main = m.try_alloc_tailed(code, 0, |_| Slot::new(value::nil()))?;
    let (signal, rewind) = (compiler.global(program.hooks[0])?, compiler.global(program.hooks[1])?);
    Ok((ProgramInfo { signal, rewind, largest_frame: compiler.largest_frame.into() }, Value::Closure(main).word()))
}
