//! Prints the histogram of a small heap, and dumps it for VisualVM if given a file.
//!
//! ```text
//! cargo run --example heap_dump -- library.hprof [FLAG...]
//! ```

use std::error::Error;

use tenure::{Cell, Field, Gc, Heap, Lock, Mutator, Trace, Weak};

#[derive(Trace)]
struct Library<'m> {
    shelves: Lock<Vec<Gc<'m, Shelf<'m>>>>,
    last_read: Weak<'m, Book<'m>>,
}

#[derive(Trace)]
struct Shelf<'m> {
    books: Gc<'m, [Field<'m, Book<'m>>]>,
}

#[derive(Trace)]
struct Book<'m> {
    number: u32,
    rating: Cell<f64>,
    title: Gc<'m, str>,
}

fn book(m: &Mutator, number: usize) -> Gc<'_, Book<'_>> {
    m.alloc(Book { number: number as u32, rating: Cell::new(4.5), title: m.alloc_str(&format!("Volume {number}")) })
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next();
    let m = &mut Heap::builder().flags(arguments)?.build()?.attach()?;

    m.reserve(4 << 20)?;
    let shelf = |row: usize| m.alloc(Shelf { books: m.alloc_slice(500, |at| Field::new(m, book(m, 500 * row + at))) });
    let mut shelves: Vec<_> = (0..50).map(shelf).collect();
    // The last ten become garbage, which neither the histogram nor the dump shows.
    shelves.truncate(40);
    let last_read = Weak::new(m, shelves[24].books[345].get(m).ok_or("the shelves are full")?);
    let _library = m.root(m.alloc(Library { shelves: Lock::new(shelves), last_read }));

    println!("{}", m.histogram()?);
    if let Some(path) = path {
        m.dump_heap(path)?;
    }
    Ok(())
}
