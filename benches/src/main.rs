//! Measures Ratewell beside its peers, and prints Markdown tables. Arguments name the sections to
//! run; none runs all.

mod backlog;
mod baseline;
mod billing;
mod clients;
mod fleet;
mod growth;
mod grpc;
mod in_memory;
mod measure;
mod php;
mod plain_rate;
mod prefetch;
mod pressure;
mod quotas;
mod redis_growth;
mod redis_rig;
mod redis_store;
mod replay;
mod replay_formats;
mod report;
mod rounds;
mod server;
mod soak;
mod soak_callers;
mod traffic;
mod work;
mod wrk;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SECTIONS: &[(&str, fn())] = &[
    ("memory", in_memory::run),
    ("growth", growth::run),
    ("redis", redis_store::run),
    ("plain-rate", plain_rate::run),
    ("newer-redis", redis_store::newer),
    ("prefetch", prefetch::run),
    ("redis-growth", redis_growth::run),
    ("quotas", quotas::run),
    ("billing", billing::run),
    ("work", work::run),
    ("backlog", backlog::run),
    ("php", php::run),
    ("python", clients::python),
    ("node", clients::node),
    ("server", server::run),
    ("overrides", server::overrides),
    ("fleet", fleet::run),
    ("pressure", pressure::run),
    ("replay", replay::run),
    ("replay-formats", replay_formats::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    match &wanted[..] {
        [flag, algorithm, keys] if flag == growth::CHILD => return growth::child(algorithm, keys),
        [flag, naming] if flag == quotas::CHILD => return quotas::child(naming),
        [flag, rate, policy] if flag == backlog::CHILD => return backlog::child(rate, policy),
        [only] if only == "soak" => return soak::run(),
        _ => {}
    }
    let names: Vec<_> = SECTIONS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!(
            "unknown section {unknown}; the sections are {}, and soak on its own",
            names.join(", ")
        );
        std::process::exit(2);
    }
    for (_, run) in SECTIONS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        measure::take_turns();
        run();
        measure::pin(std::process::id(), measure::BOTH_CORES);
    }
}
