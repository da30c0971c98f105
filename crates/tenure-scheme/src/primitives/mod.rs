//! The procedures written in Rust. Those whose names start with `%` are for the prelude alone.

// Each module uses only those before it.
mod define;

mod control;
pub mod equality;
pub mod lists;
pub mod numbers;
pub mod records;
mod sequences;
mod text;
mod threads;

mod io;

use crate::value::primitive::Primitive;

pub fn all() -> impl Iterator<Item = &'static Primitive> {
    let tables = [
        control::TABLE,
        equality::TABLE,
        io::TABLE,
        lists::TABLE,
        numbers::TABLE,
        records::TABLE,
        sequences::TABLE,
        text::TABLE,
        text::ORDERS.as_flattened(),
        threads::TABLE,
    ];
    tables.into_iter().flatten()
}
