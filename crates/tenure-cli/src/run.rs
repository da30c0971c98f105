//! `tenure run`: Scheme programs.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, bail};
use tenure::Mutator;
use tenure_report::{Format, Input};
use tenure_scheme::{Error, Scheme, Source};

use crate::exit::BadUsage;
use crate::heap_flags::{self, HeapFlags};

#[derive(clap::Args)]
pub struct Arguments {
    /// Scheme files, run in order as one program
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Samples allocations, and writes a profile for `tenure report` or `go tool pprof` when the program ends
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Writes a heap dump for `tenure report` or VisualVM to a new file when the program ends
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
    /// What `(command-line)` gives after the first file's name
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
}

/// Gives the program's own exit status.
pub fn run(arguments: &Arguments, flags: &HeapFlags) -> anyhow::Result<ExitCode> {
    let builder = flags.builder()?;
    let builder = if arguments.profile.is_some() { builder.profile_allocations(true) } else { builder };
    let sources = arguments.files.iter().map(Source::read).collect::<Result<Vec<_>, _>>()?;
    let mut scheme = Scheme::new(&heap_flags::build(builder)?).arguments(&arguments.arguments);

    // A bad path is better found before a long run than after it.
    let dump = arguments.dump.as_deref().map(check_new).transpose()?;
    let profile = arguments.profile.as_deref().map(create_profile).transpose()?;
    let (sender, failures) = mpsc::channel();
    if profile.is_some() || dump.is_some() {
        scheme = scheme.at_end(move |m| {
            let profiled = profile.map(|(path, file)| write_profile(m, file).with_context(|| cannot_write(&path)));
            let dumped = dump.map(|path| Ok(m.dump_heap(path)?));
            [profiled, dumped].into_iter().flatten().filter_map(Result::err).for_each(|error| drop(sender.send(error)));
        });
    }
    let outcome = scheme.run(sources);
    let mut failures = failures.try_iter();
    let last = if outcome.is_ok() { failures.next() } else { None };
    failures.try_for_each(|error| writeln!(std::io::stderr(), "error: {error:#}"))?;
    match outcome {
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Err(error.into()),
        outcome => last.map_or(Ok(outcome?.into()), Err),
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn check_new(path: &Path) -> anyhow::Result<PathBuf> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(BadUsage(format!("{} exists, and a dump never overwrites a file", path.display())))
        }
        created => created.map(drop).and_then(|()| std::fs::remove_file(path)).with_context(|| cannot_write(path))?,
    }
    Ok(path.to_owned())
}

/// It replaces only a profile, since `--profile a.scm b.scm` is an easy slip.
fn create_profile(path: &Path) -> anyhow::Result<(PathBuf, File)> {
    let is_profile = |file| Input::new("", file).is_ok_and(|input| input.format() == Format::Profile);
    if path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) && !File::open(path).is_ok_and(is_profile) {
        bail!(BadUsage(format!("{} exists and is no profile; give --profile a file to write", path.display())));
    }
    Ok((path.to_owned(), File::create(path).with_context(|| cannot_write(path))?))
}

fn write_profile(m: &mut Mutator, file: File) -> anyhow::Result<()> {
    Ok(m.allocation_profile()?.write_pprof(BufWriter::new(file))?)
}
