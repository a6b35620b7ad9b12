//! `ratewell replay`: runs access logs through the rules on the logs' own clock.

mod callers;
mod compare;
mod doubts;
mod duration;
mod instant;
mod merge;
mod order;
mod plans;
mod read;
mod report;
mod simulation;
mod source;
mod span;
mod timeline;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use http::HeaderName;
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, ORIGIN};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

pub use self::duration::parse as parse_duration;
use self::merge::Merge;
use self::read::{DateOrder, FieldChoice, Options, Reader};
use self::report::{DecisionLine, Report};
use self::simulation::Simulation;
use self::source::Source;
pub use self::span::{Span, period_micros};
use ratewell::http::{ClientAddresses, IpSet};
use ratewell::spec::{FromText, LimitSpec};
use ratewell::text::printable;
use ratewell_rules::file::{MAX_FILE_BYTES, load, read_limited};
use ratewell_rules::json;
use ratewell_rules::request::METHOD_OVERRIDES;
use ratewell_rules::request_field::RequestField;
use ratewell_rules::rule_set::RuleSet;

const MAX_LOGS: usize = 1_000;
const MAX_WINDOW: Duration = Duration::from_secs(366 * 86_400);

/// The defaults of `--max-keys`, without and with `--compare`. Each fits in 2 GB of memory.
const MAX_KEYS: u32 = 5_000_000;
const MAX_COMPARED_KEYS: u32 = 2_000_000;

/// How many requests have their callers loaded into the processor's cache together.
const BATCH: usize = 64;

/// A shorter run shows no progress bar.
const QUIET_TIME: Duration = Duration::from_secs(1);

// A doc comment here would replace the description of the subcommand.
#[derive(clap::Args)]
pub struct ReplayArgs {
    /// Access logs or events, as text, JSON Lines or CSV; plain, gzip or zstd; - for standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// The rules file to try [default: $RATEWELL_RULES]
    #[arg(long, value_name = "FILE", conflicts_with = "limit")]
    rules: Option<PathBuf>,

    /// One limit for each client or event key: a rate such as 100/min, or a JSON object
    #[arg(long, env = "RATEWELL_LIMIT", value_name = "LIMIT", value_parser = limit)]
    limit: Option<LimitSpec>,

    /// Also put each limit under all six algorithms
    #[arg(long, env = "RATEWELL_COMPARE", value_parser = clap::builder::BoolishValueParser::new())]
    compare: bool,

    /// Print the report as one JSON object
    #[arg(long, env = "RATEWELL_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    json: bool,

    /// Also write the report as one self-contained page
    #[arg(long, env = "RATEWELL_HTML", value_name = "FILE")]
    html: Option<PathBuf>,

    /// Print only a line of JSON for each request, in time order
    #[arg(long, env = "RATEWELL_DECISIONS", value_parser = clap::builder::BoolishValueParser::new())]
    decisions: bool,

    /// How far out of order lines may be
    #[arg(long, env = "RATEWELL_REORDER_WINDOW", value_name = "TIME", default_value = "2min", value_parser = parse_duration)]
    reorder_window: Duration,

    /// How to read a date such as 01/02/2027
    #[arg(long, env = "RATEWELL_DATE_ORDER", value_name = "ORDER")]
    date_order: Option<DateOrder>,

    /// Which field of JSON, CSV or W3C to read, as in client=src. WHAT is time, date, client, key,
    /// method, host, path, query, request, cost, plan, line or header:NAME
    #[arg(long, value_name = "WHAT=NAME")]
    field: Vec<FieldChoice>,

    /// With --limit, the addresses and networks of your own proxies, with commas between them
    #[arg(
        long,
        value_name = "NETWORKS",
        value_delimiter = ',',
        requires = "limit"
    )]
    trusted_proxies: Vec<String>,

    /// Stop past this many keys, each counted once for each of its limits [default: 5000000, or
    /// 2000000 with --compare]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    max_keys: Option<u32>,
}

fn limit(text: &str) -> Result<LimitSpec, String> {
    if text.trim_start().starts_with('{') {
        json::limit(text).map_err(|error| error.to_string())
    } else {
        LimitSpec::from_text(text)
    }
}

impl ReplayArgs {
    fn rule_set(&self) -> Result<RuleSet> {
        match &self.limit {
            Some(limit) => {
                let mut rules = RuleSet::of_limit(limit).context("--limit")?;
                if !self.trusted_proxies.is_empty() {
                    let proxies =
                        IpSet::parse(&self.trusted_proxies).context("--trusted-proxies")?;
                    rules.addresses = ClientAddresses::new().trusted_proxies(proxies.clone());
                    rules.proxies = Some(proxies);
                }
                Ok(rules)
            }
            None => {
                let path = self
                    .rules_file()
                    .context("give --rules FILE or --limit LIMIT")?;
                Ok(load(&path, &read_limited(&path, MAX_FILE_BYTES)?)?)
            }
        }
    }

    fn rules_file(&self) -> Option<PathBuf> {
        // If clap read this variable, one set for the server would conflict with --limit.
        let from_environment = || std::env::var_os("RATEWELL_RULES").map(PathBuf::from);
        self.rules.clone().or_else(from_environment)
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.logs.len() <= MAX_LOGS,
            "too many logs; the most is {MAX_LOGS}"
        );
        ensure!(
            self.logs
                .iter()
                .filter(|log| *log == Path::new("-"))
                .count()
                <= 1,
            "standard input can be read only once"
        );
        ensure!(
            self.reorder_window <= MAX_WINDOW,
            "--reorder-window must be at most 366 days"
        );
        if let Some(page) = self.html.as_ref().and_then(|page| page.canonicalize().ok()) {
            let rules = self.rules_file();
            let mut inputs = self
                .logs
                .iter()
                .chain(&rules)
                .filter_map(|input| input.canonicalize().ok());
            ensure!(
                !inputs.any(|input| input == page),
                "--html names one of the inputs, and would overwrite it"
            );
        }
        Ok(())
    }

    fn log_given_twice(&self) -> Option<String> {
        let mut seen = HashSet::new();
        let log = self
            .logs
            .iter()
            .find(|log| log.canonicalize().is_ok_and(|path| !seen.insert(path)))?;
        Some(printable(log.as_os_str().as_encoded_bytes(), 4_096))
    }

    fn open<'a>(
        &self,
        log: &Path,
        rules: &'a RuleSet,
        headers: &[HeaderName],
        progress: &ProgressBar,
    ) -> Result<Source<'a>> {
        let (name, bytes): (_, Box<dyn Read>) = if log == Path::new("-") {
            ("standard input".into(), Box::new(io::stdin()))
        } else {
            let name = printable(log.as_os_str().as_encoded_bytes(), 4_096);
            let file = File::open(log).with_context(|| format!("cannot read {name}"))?;
            progress.inc_length(file.metadata().map_or(0, |it| it.len()));
            (name, Box::new(file))
        };
        let options = Options {
            headers,
            choices: &self.field,
            date_order: self.date_order,
        };
        let reader = Reader::new(name, Box::new(progress.wrap_read(bytes)), options)?;
        Ok(Source::new(
            reader,
            rules,
            self.limit.is_none(),
            self.reorder_window.as_micros() as u64,
        ))
    }
}

fn headers_needed(rules: &RuleSet) -> Vec<HeaderName> {
    let mut names = vec![ORIGIN, ACCESS_CONTROL_REQUEST_METHOD];
    names.extend(doubts::FORWARDING_HEADERS);
    names.extend(
        rules
            .client_ip_header
            .clone()
            .filter(|name| !names.contains(name)),
    );
    names.extend(METHOD_OVERRIDES.clone());
    let plan_headers = rules
        .rules
        .iter()
        .filter_map(|rule| rule.limits.plan_header.clone().map(RequestField::Header));
    let fields = rules.rules.iter().flat_map(|rule| {
        rule.needed_fields()
            .into_iter()
            .chain(rule.excepted_fields())
    });
    for need in fields.chain(plan_headers) {
        match need {
            RequestField::Header(name) if !names.contains(&name) => names.push(name),
            _ => {}
        }
    }
    names
}

/// Replays the logs, and prints the report. `style` is the style sheet that an HTML report builds
/// on.
pub fn run(args: ReplayArgs, style: &str) -> Result<()> {
    args.check()?;
    let rules = args.rule_set()?;
    let progress = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden());
    let headers = headers_needed(&rules);
    let sources = args
        .logs
        .iter()
        .map(|log| args.open(log, &rules, &headers, &progress));
    let mut sources = sources.collect::<Result<Vec<_>>>()?;
    let look = if progress.length() == Some(0) {
        "{spinner} {bytes} read"
    } else {
        "{wide_bar} {bytes} of {total_bytes}, {eta} left"
    };
    progress.set_style(ProgressStyle::with_template(look)?);

    let max_keys = args.max_keys.unwrap_or(if args.compare {
        MAX_COMPARED_KEYS
    } else {
        MAX_KEYS
    });
    let mut simulation = Simulation::new(&rules, args.compare, max_keys as usize)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let played = play(
        &mut sources,
        &mut simulation,
        &progress,
        args.decisions.then_some(&mut out),
    );
    progress.finish_and_clear();
    played?;
    let report = Report::new(&rules, simulation, sources)
        .ok_or_else(|| anyhow!("there is no request to replay: the input is empty"))?;
    if let Some(path) = &args.html {
        std::fs::write(path, report.html(style))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    match (args.decisions, args.json) {
        (false, false) => out.write_all(report.text().as_bytes())?,
        (false, true) => writeln!(out, "{}", serde_json::to_string(&report)?)?,
        (true, _) => {}
    }
    out.flush()?;
    if let Some(log) = args.log_given_twice() {
        writeln!(
            io::stderr(),
            "warning: {log} is given twice, so its requests count twice"
        )?;
    }
    report
        .warnings
        .iter()
        .try_for_each(|warning| writeln!(io::stderr(), "warning: {warning}"))?;
    Ok(())
}

fn play<'a>(
    sources: &mut [Source<'a>],
    simulation: &mut Simulation<'a>,
    progress: &ProgressBar,
    mut decisions: Option<&mut impl Write>,
) -> Result<()> {
    let mut merge = Merge::new(sources, &mut simulation.callers)?;
    let mut batch = Vec::new();
    let started = Instant::now();
    loop {
        while batch.len() < BATCH
            && let Some(next) = merge.next(sources, &mut simulation.callers)?
        {
            batch.push(next);
        }
        if batch.is_empty() {
            return Ok(());
        }
        simulation.callers.warm(
            batch
                .iter()
                .flat_map(|(_, request)| request.callers.iter().copied()),
        );
        for (source, request) in batch.drain(..) {
            let decided = simulation.decide(&request)?;
            if let Some(out) = &mut decisions {
                let line =
                    DecisionLine::new(simulation, &sources[source].name, request.line, decided);
                writeln!(out, "{}", serde_json::to_string(&line)?)?;
            } else if request.line.is_multiple_of(1 << 16)
                && progress.is_hidden()
                && started.elapsed() > QUIET_TIME
            {
                progress.set_draw_target(ProgressDrawTarget::stderr());
            }
        }
    }
}
