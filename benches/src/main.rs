//! Measures Ratewell beside its peers, and prints Markdown tables. Arguments name the sections to run; none runs all.

mod baseline;
mod measure;
mod redis_store;
mod report;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SECTIONS: &[(&str, fn())] = &[("redis", redis_store::run)];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<_> = SECTIONS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("unknown section {unknown}; the sections are: {}", names.join(", "));
        std::process::exit(2);
    }
    for (_, run) in SECTIONS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)) {
        run();
        measure::pin(std::process::id(), measure::BOTH_CORES);
    }
}
