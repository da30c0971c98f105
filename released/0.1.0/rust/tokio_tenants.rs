//! An async host that gives each tenant a heap with its own limit. One tenant hoards; the others never notice.
//!
//! A task keeps a `Parked` and its roots across `.await`, on whichever thread it wakes, and enters the heap in between.

use std::error::Error;

use tenure::collections::GcVec;
use tenure::{Gc, GcRoot, Heap, Mutator, OutOfMemory};

const LIMIT: usize = 2 << 20;
const REQUESTS: usize = 2000;

type Failure = Box<dyn Error + Send + Sync>;
type History<'m> = GcVec<'m, Gc<'m, str>>;

/// Remembers a request, and forgets the oldest beyond `depth`.
fn handle(m: &mut Mutator, history: &GcRoot<History<'static>>, depth: usize, request: &str) -> Result<(), OutOfMemory> {
    m.safepoint()?;
    m.retry(|m| history.get(m).push(m, m.try_alloc_str(request)?))?;
    if history.get(m).len() > depth {
        history.get(m).remove(m, 0);
    }
    Ok(())
}

/// Serves one tenant, and returns how many requests it remembers at the end.
async fn serve(depth: usize) -> Result<usize, Failure> {
    let mut tenant = Heap::builder().max_heap(LIMIT).build()?.parked();
    let history = tenant.enter(|m| m.root(m.alloc(History::new())))?;
    for number in 0..REQUESTS {
        let request = receive(number).await;
        tenant.enter(|m| handle(m, &history, depth, &request))??;
    }
    Ok(tenant.enter(|m| history.get(m).len())?)
}

/// Stands for the network.
async fn receive(number: usize) -> String {
    tokio::task::yield_now().await;
    format!("{number:4096}")
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let hoarder = tokio::spawn(serve(usize::MAX));
    let modest = [10, 20, 30].map(|depth| (depth, tokio::spawn(serve(depth))));

    let error = hoarder.await?.expect_err("8 MB of requests do not fit in 2 MiB");
    assert_eq!(error.downcast_ref::<OutOfMemory>().map(OutOfMemory::limit), Some(LIMIT));
    println!("the hoarder was stopped: {error}");

    for (depth, tenant) in modest {
        assert_eq!(tenant.await??, depth);
        println!("a tenant served all {REQUESTS} requests, and remembers {depth}");
    }
    Ok(())
}
