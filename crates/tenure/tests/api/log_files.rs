//! The log beside other programs: logrotate, other writers, restarts, and readers that are slow or stop.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
#[cfg(unix)]
use std::{io::Read, path::PathBuf, sync::Mutex, thread};

use tenure::{Collector, Heap};

#[cfg(unix)]
use crate::fork::in_fork;
use crate::support::*;

/// Enough pauses for `gc*` to fill a pipe, and for `all=debug` to overflow the backlog behind it.
const FILLS_A_PIPE: usize = 1000;
#[cfg(unix)]
const OVERFLOWS: usize = 6000;

fn logging(collector: Collector, flag: &str) -> Heap {
    builder(collector, UNVERIFIED).flag(flag).unwrap().build().unwrap()
}

fn to_file(selectors: &str, path: &Path, rest: &str) -> String {
    format!("-Xlog:{selectors}:file=\"{}\":{rest}", path.display())
}

fn pause(heap: &Heap, times: usize) {
    let m = &mut heap.attach().unwrap();
    (0..times).for_each(|_| m.collect_young());
}

/// The number of each pause, from the lines that end them.
fn pauses_in(log: &str) -> Vec<usize> {
    let ends = log.lines().filter(|line| line.contains(") Pause ") && line.ends_with("ms"));
    ends.map(|line| line.split_once("GC(").unwrap().1.split_once(')').unwrap().0.parse().unwrap()).collect()
}

fn lost_lines_in(text: &str) -> usize {
    let counts =
        text.lines().filter(|line| line.contains(" were lost")).map(|line| line.split_once(" lines").unwrap().0);
    counts.map(|start| start.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

#[test]
fn a_pause_is_logged_once_the_mutators_have_resumed_and_before_its_thread_goes_on() {
    for collector in collectors() {
        let directory = tempfile::tempdir().unwrap();
        let (path, (sender, in_pauses)) = (directory.path().join("gc.log"), std::sync::mpsc::channel());
        let builder = builder(collector, UNVERIFIED).flag(&to_file("gc*", &path, "")).unwrap();
        let read = move || fs::read_to_string(&path).unwrap();
        let read_in_pause = read.clone();
        let heap = builder.listener(move |_| sender.send(read_in_pause()).unwrap()).build().unwrap();
        let m = &mut heap.attach().unwrap();
        m.collect_young();
        assert!(Vec::from_iter(in_pauses.try_iter().map(|log| log.contains("GC(0)"))) == [false; 2]);
        assert_eq!(pauses_in(&read()), [0]);
    }
}

fn all_files_in(directory: &Path) -> String {
    directory.read_dir().unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

/// A FIFO, and a reader that keeps it open.
#[cfg(unix)]
fn unread_fifo(directory: &Path) -> (PathBuf, File) {
    use std::os::unix::fs::OpenOptionsExt;
    let fifo = directory.join("fifo");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let idle = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&fifo).unwrap();
    (fifo, idle)
}

/// Starts the current test again, where it calls [`as_child`].
fn child(flag: &str, pauses: usize) -> Command {
    let mut command = this_test_again();
    command.env("TENURE_TEST_LOG", flag).env("TENURE_TEST_PAUSES", pauses.to_string());
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command
}

/// In a [`child`]: pauses, writes a line to the pipe that is its standard input if it has one, and exits with its heap
/// alive.
fn as_child() {
    unsafe extern "C" {
        fn exit(status: std::ffi::c_int) -> !;
    }
    let Ok(flag) = std::env::var("TENURE_TEST_LOG") else { return };
    let heap = logging(Collector::G1, &flag);
    if std::env::var_os("TENURE_TEST_WAITS").is_some() {
        eprintln!();
        io::stdin().read_line(&mut String::new()).unwrap();
    }
    pause(&heap, std::env::var("TENURE_TEST_PAUSES").unwrap().parse().unwrap());
    #[cfg(unix)]
    let input = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let input = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    let _ = writeln!(File::from(input.unwrap()));
    // Rust's own `exit` would first wait to flush standard output.
    // SAFETY: no other thread is exiting.
    unsafe { exit(0) }
}

/// Starts a [`child`], and waits until its log is open. It goes on once it has read a line.
fn before_its_pauses(mut command: Command) -> Child {
    let mut child = command.env("TENURE_TEST_WAITS", "1").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap(), 1);
    child
}

/// Starts a [`child`], and waits until its pauses are over.
fn after_its_pauses(mut command: Command) -> Child {
    let (ours, theirs) = io::pipe().unwrap();
    let child = command.stdin(theirs).spawn().unwrap();
    drop(command);
    assert_eq!(BufReader::new(ours).read_line(&mut String::new()).unwrap(), 1);
    child
}

#[test]
fn after_a_truncation_from_outside_the_next_lines_start_the_file() {
    for (collector, options) in collectors().zip(["", "filesize=10k"]) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("gc.log");
        let heap = logging(collector, &to_file("gc", &path, &format!(":{options}")));
        for round in 0..5 {
            File::create(&path).unwrap();
            pause(&heap, 50);
            let log = fs::read_to_string(&path).unwrap();
            assert!(log.starts_with('[') && pauses_in(&log).into_iter().eq(50 * round..50 * round + 50), "{log:?}");
        }
        assert_eq!(directory.path().read_dir().unwrap().count(), 1, "a file that was never full has been rotated");
    }
}

#[test]
fn heaps_with_one_path_keep_each_others_lines_and_overwrite_an_earlier_runs() {
    for collector in collectors() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "an earlier run\n").unwrap();
        let heap = || logging(collector, &to_file("gc", file.path(), ""));
        let first = heap();
        pause(&first, 2);
        pause(&heap(), 3);
        pause(&first, 1);
        drop(first);
        pause(&heap(), 1);
        let log = fs::read_to_string(&file).unwrap();
        assert!(pauses_in(&log) == [0, 1, 0, 1, 2, 2, 0] && !log.contains("earlier"), "{log}");
    }
}

#[test]
fn processes_with_one_path_lose_no_line_as_it_rotates() {
    as_child();
    let rotating = "filecount=1000,filesize=2k";
    for (options, start_together) in [("", false), (rotating, false), (rotating, true)] {
        let directory = tempfile::tempdir().unwrap();
        let flag = to_file("gc", &directory.path().join("gc.log"), &format!("pid:{options}"));
        let heap = logging(Collector::Parallel, &flag);
        let start = if start_together { before_its_pauses } else { |mut command: Command| command.spawn().unwrap() };
        let children = [(); 3].map(|()| start(child(&flag, 500)));
        children.iter().filter_map(|child| child.stdin.as_ref()).for_each(|mut input| writeln!(input).unwrap());
        pause(&heap, 500);
        let ids = children.map(|mut child| child.wait().map(|_| child.id()).unwrap());
        let log = all_files_in(directory.path());
        for id in ids.into_iter().chain([std::process::id()]) {
            let own = log.lines().filter(|line| line.starts_with(&format!("[{id}] ")));
            let mut pauses = pauses_in(&own.collect::<Vec<_>>().join("\n"));
            pauses.sort_unstable();
            assert!(pauses.iter().copied().eq(0..500), "{pauses:?}");
        }
        let sizes = directory.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        let unfilled = sizes.filter(|&size| size < 2048).count();
        // A process that starts while no other has the newest file open archives it, as an earlier run's.
        assert!(unfilled <= if start_together { 1 } else { 1 + ids.len() }, "{unfilled}");
        assert_eq!(options.is_empty(), directory.path().read_dir().unwrap().count() == 1);
    }
}

#[test]
fn a_restart_archives_the_last_run_in_place_of_the_oldest() {
    as_child();
    let directory = tempfile::tempdir().unwrap();
    let flag = to_file("gc", &directory.path().join("gc.log"), ":filecount=3");
    (1..=6).for_each(|pauses| assert!(child(&flag, pauses).status().unwrap().success()));
    let pauses = |name| pauses_in(&fs::read_to_string(directory.path().join(name)).unwrap()).len();
    assert_eq!(["gc.log.2", "gc.log.0", "gc.log.1", "gc.log"].map(pauses), [3, 4, 5, 6]);
}

#[cfg(unix)]
#[test]
fn a_reader_that_stops_holds_up_no_pause_and_is_told_what_it_missed() {
    for collector in collectors() {
        let directory = tempfile::tempdir().unwrap();
        let ((fifo, _idle), whole) = (unread_fifo(directory.path()), directory.path().join("whole"));
        let flags = [&fifo, &whole].map(|path| to_file("all=debug", path, "level"));
        let heap = builder(collector, UNVERIFIED).flags(flags).unwrap().build().unwrap();
        pause(&heap, OVERFLOWS);

        let reader = File::open(&fifo).unwrap();
        let reader = thread::spawn(|| io::read_to_string(reader).unwrap());
        drop(heap);
        let (log, whole) = (reader.join().unwrap(), fs::read_to_string(whole).unwrap());
        assert!(pauses_in(&whole).into_iter().eq(0..OVERFLOWS) && lost_lines_in(&whole) == 0);
        assert!(pauses_in(&log).is_sorted() && log.lines().last() == whole.lines().last());
        let kept = log.lines().filter(|line| !line.starts_with("[warning] ")).count();
        assert!(lost_lines_in(&log) > 0 && kept + lost_lines_in(&log) == whole.lines().count());
    }
}

#[cfg(unix)]
#[test]
fn a_forked_child_logs_under_its_own_process_id() {
    alone(|collector| {
        let directory = tempfile::tempdir().unwrap();
        let heap = logging(collector, &to_file("gc", &directory.path().join("%p"), ""));
        let own = || pauses_in(&fs::read_to_string(directory.path().join(std::process::id().to_string())).unwrap());
        pause(&heap, 2);
        in_fork(|| {
            pause(&heap, 3);
            assert_eq!(own(), [2, 3, 4]);
        });
        pause(&heap, 1);
        assert_eq!(own(), [0, 1, 2]);
    });
}

#[cfg(unix)]
#[test]
fn a_forked_child_has_a_backlog_of_its_own_and_leaves_its_parents_alone() {
    alone(|collector| {
        let directory = tempfile::tempdir().unwrap();
        let (fifo, _idle) = unread_fifo(directory.path());
        let heap = Mutex::new(Some(logging(collector, &to_file("gc*", &fifo, ""))));
        let take_heap = || heap.lock().unwrap().take().unwrap();
        pause(heap.lock().unwrap().as_ref().unwrap(), FILLS_A_PIPE);
        // The child says, by a file, when it has filled its own backlog.
        let (mut reader, signal) = (File::open(&fifo).unwrap(), directory.path().join("paused"));
        let mut log = String::new();
        thread::scope(|scope| {
            scope.spawn(|| {
                while !signal.exists() {
                    thread::yield_now();
                }
                reader.read_to_string(&mut log).unwrap();
            });
            in_fork(|| {
                let heap = take_heap();
                pause(&heap, FILLS_A_PIPE);
                File::create(&signal).unwrap();
            });
            drop(take_heap());
        });
        let mut pauses = pauses_in(&log);
        pauses.sort_unstable();
        assert!(pauses.into_iter().eq(0..2 * FILLS_A_PIPE));
    });
}

#[test]
fn an_exit_waits_for_a_late_reader_of_a_standard_stream() {
    as_child();
    type Ends = (Box<dyn io::Read>, Stdio);
    let pipe = || io::pipe().map(|(ours, theirs)| -> Ends { (Box::new(ours), theirs.into()) }).unwrap();
    let streams = [("stdout", pipe()), ("stderr", pipe())].into_iter();
    #[cfg(unix)]
    let streams = streams.chain([("stdout", true), ("stderr", false)].map(|(stream, is_blocking)| -> (_, Ends) {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        theirs.set_nonblocking(!is_blocking).unwrap();
        (stream, (Box::new(ours), std::os::fd::OwnedFd::from(theirs).into()))
    }));
    for (stream, (ours, theirs)) in streams {
        let mut command = child(&format!("-Xlog:gc*:{stream}"), FILLS_A_PIPE);
        _ = if stream == "stdout" { command.stdout(theirs) } else { command.stderr(theirs) };
        let mut child = after_its_pauses(command);
        let log = io::read_to_string(ours).unwrap();
        assert!(child.wait().unwrap().success() && pauses_in(&log).into_iter().eq(0..FILLS_A_PIPE), "{log}");
    }
}

#[test]
fn an_exit_gives_up_on_a_reader_that_never_reads_and_says_so() {
    as_child();
    let mut command = child("-Xlog:gc:stdout", 3 * FILLS_A_PIPE);
    let errors = tempfile::NamedTempFile::new().unwrap();
    // Only Linux can write to a pipe without the risk of waiting.
    let stderr = if cfg!(target_os = "linux") { Stdio::piped() } else { errors.reopen().unwrap().into() };
    command.stdout(Stdio::piped()).stderr(stderr);
    let mut child = after_its_pauses(command);
    assert!(child.wait().unwrap().success());
    let output = child.wait_with_output().unwrap();
    let [log, warning] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    let warning = warning + &fs::read_to_string(errors).unwrap();
    assert!(warning.contains("of the log on standard output"), "{warning}");
    assert_eq!(pauses_in(&log).len() + lost_lines_in(&warning), 3 * FILLS_A_PIPE);
}

#[cfg(target_os = "linux")]
#[test]
fn lines_that_a_full_file_refuses_are_counted_once_it_has_room() {
    alone(|collector| {
        let limit_size = |bytes| {
            let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: the pointer is to a valid `rlimit`.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
        };
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let heap = logging(collector, &to_file("gc", file.path(), ""));
        limit_size(1000);
        pause(&heap, 100);
        limit_size(libc::RLIM_INFINITY);
        pause(&heap, 1);
        let mut log = String::new();
        file.read_to_string(&mut log).unwrap();
        assert!(log.lines().all(|line| line.rfind("s][").is_none_or(|at| at < 12)), "{log}");
        assert_eq!(log[..1000].matches("ms\n").count() + lost_lines_in(&log), 100, "{log}");
    });
}
