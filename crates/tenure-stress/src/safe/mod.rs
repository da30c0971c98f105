//! Random programs over the safe API.
//!
//! Beside taking turns at the graphs, threads race, with no lock, on *shared slots*, with objects that prove their own
//! integrity. Every drop is counted.

mod tokens;

mod parcel;
mod slots;

mod collections;
mod objects;

mod model;
mod recipes;

mod shared_slots;

mod graph;

mod audit;
mod steps;

mod threads;

pub use threads::run;
