//! Usage: `list-public-api RUSTDOC_JSON`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: list-public-api RUSTDOC_JSON")?;
    // Auto traits stay in: which types are `Send` and `Sync` is part of the API, and of its soundness.
    print!("{}", public_api::Builder::from_rustdoc_json(path).omit_blanket_impls(true).build()?);
    Ok(())
}
