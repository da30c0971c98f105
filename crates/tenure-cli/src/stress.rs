//! `tenure stress`: rounds of the `tenure-stress` crate, each in a process of its own.
//!
//! A damaged heap can end its process in any way. So this process only starts the rounds and adds up their counts, and
//! is always there to say which command repeats a failure.

use std::io::{self, Write};
use std::num::NonZero;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use tenure::BuildError;
use tenure_stress::{Api, Round};

use crate::exit::{BAD_USAGE, BadUsage};
use crate::heap_flags::HeapFlags;

const DEFAULT_TIME: Duration = Duration::from_secs(10);

/// The arguments of `tenure stress`.
#[derive(clap::Args)]
pub struct Arguments {
    /// The first round's seed; each further round takes the next [default: a fresh one]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Stop after this long [default: 10, or no limit with --rounds]
    #[arg(long, value_name = "T", value_parser = parse_seconds)]
    seconds: Option<Duration>,
    /// Stop after this many rounds
    #[arg(long, value_name = "N")]
    rounds: Option<NonZero<u64>>,
    /// Mutator threads [default: from 1 to 8, by the seed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// The API that the programs use: safe, local, raw or c [default: by the seed]
    #[arg(long, value_name = "NAME", value_parser = parse_api)]
    api: Option<(&'static str, Api)>,
    /// Fail unless every count is above zero
    #[arg(long)]
    every_path: bool,
    /// Run the first round in this process, as a debugger needs, and print its counts
    #[arg(long, conflicts_with_all = ["rounds", "every_path"])]
    in_process: bool,
}

/// What a round's process prints: its counts, and its digest if it repeats exactly.
type Findings = (Vec<(String, u64)>, Option<u64>);

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, from 0 to 1000000000")
}

fn parse_api(text: &str) -> Result<(&'static str, Api), &'static str> {
    Api::ALL.into_iter().find(|api| api.0 == text).ok_or("expected safe, local, raw or c")
}

/// Runs rounds until one fails or the limit is reached, and prints the sum of their counts.
pub fn run(arguments: &Arguments, flags: &HeapFlags) -> anyhow::Result<()> {
    drop(flags.builder()?);
    // The environment's flags join the others, so that the command which repeats a round is complete.
    let user_flags = flags.with_environment()?;
    let (first_seed, started) = (arguments.seed.unwrap_or_else(|| fastrand::u32(..).into()), Instant::now());
    let threads = arguments.threads.map(usize::from);
    let round_of = |seed| match arguments.api {
        Some((_, api)) => Round::over(api, seed, threads, &user_flags),
        None => Round::new(seed, threads, &user_flags),
    };
    if arguments.in_process {
        return run_here(&round_of(first_seed), arguments.seconds.map(|time| started + time));
    }

    let api = arguments.api.map(|(name, _)| format!("--api={name}"));
    let choices = Vec::from_iter(api.into_iter().chain(user_flags.iter().cloned()));
    let limit = arguments.seconds.or(arguments.rounds.is_none().then_some(DEFAULT_TIME));
    let time_left = || limit.map(|limit| limit.saturating_sub(started.elapsed()));
    let (mut totals, mut rounds) = (Vec::<(String, u64)>::new(), 0);
    while rounds == 0 || time_left() != Some(Duration::ZERO) && arguments.rounds.is_none_or(|most| rounds < most.get())
    {
        let seed = first_seed.wrapping_add(rounds);
        let (counts, digest) = run_apart(&round_of(seed), seed, &choices, time_left())?;
        if let Some(digest) = digest {
            writeln!(io::stderr(), "seed {seed}: digest {digest:016x}")?;
        }
        totals.resize(counts.len(), Default::default());
        totals.iter_mut().zip(counts).for_each(|(total, (name, count))| *total = (name, total.1 + count));
        rounds += 1;
    }

    let mut out = io::stdout().lock();
    totals.iter().try_for_each(|(name, count)| writeln!(out, "{count:>12}  {name}"))?;
    let seconds = started.elapsed().as_secs_f64();
    writeln!(out, "no fault found: {rounds} rounds from seed {first_seed} in {seconds:.1} s")?;
    let missed: Vec<&str> = totals.iter().filter(|total| total.1 == 0).map(|total| &*total.0).collect();
    if arguments.every_path && !missed.is_empty() {
        bail!("the run never reached these, so give it more time: {}", missed.join("; "));
    }
    Ok(())
}

fn run_apart(round: &Round, seed: u64, choices: &[String], time: Option<Duration>) -> anyhow::Result<Findings> {
    writeln!(io::stderr(), "seed {seed}: {round}")?;
    let mut words =
        ["stress", "--seed", &seed.to_string(), "--threads", &round.threads().to_string()].map(String::from).to_vec();
    words.extend_from_slice(choices);
    let program = std::env::current_exe().context("cannot find this program's file")?;
    let mut command = Command::new(&program);
    command.args(&words).arg("--in-process").args(time.map(|time| format!("--seconds={}", time.as_secs_f64())));
    let output =
        command.env_remove("TENURE_OPTIONS").stderr(Stdio::inherit()).output().context("cannot start a round")?;
    if output.status.code() == Some(BAD_USAGE.into()) {
        bail!(BadUsage("the flags make no heap".into()));
    }
    // Anything before the last line is a log that was sent to standard output.
    let text = String::from_utf8_lossy(&output.stdout);
    let log_length =
        if output.status.success() { text.trim_end().rfind('\n').map_or(0, |at| at + 1) } else { text.len() };
    let (log, findings) = text.split_at(log_length);
    if !output.status.success() {
        let _ = io::stdout().write_all(log.as_bytes());
        let program = program.to_string_lossy();
        let repeat = shlex::try_join([&*program].into_iter().chain(words.iter().map(String::as_str)))?;
        bail!(
            "the round of seed {seed} failed ({})\nits flags: {}\nrepeat it with: {repeat} --rounds 1",
            output.status,
            round.flags().join(" ")
        );
    }
    io::stdout().write_all(log.as_bytes())?;
    serde_json::from_str(findings).context("a round printed no counts")
}

fn run_here(round: &Round, deadline: Option<Instant>) -> anyhow::Result<()> {
    // Unwinding would go on using a heap that is known to be damaged.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
    let outcome = round.run(deadline).map_err(|error| match error {
        BuildError::Options(error) => anyhow::Error::from(BadUsage(error.to_string())),
        failure => failure.into(),
    })?;
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&(outcome.counts, outcome.digest))?)?)
}
