//! Does to its input what the library does to its own scripts. `scripts/assemble-script` builds it.

#[path = "../crates/ratewell/src/store/redis/script/inline.rs"]
mod inline;

fn main() -> std::io::Result<()> {
    let script = std::io::read_to_string(std::io::stdin())?;
    print!("{}", inline::inlined(&script));
    Ok(())
}
