//! Signs of trouble in a run, each with its evidence and what to try.

use crate::units::{bytes, counted, millis, percent, share};
use crate::{Pause, PauseKind, Run, Summary};

/// The share of the time, of the pauses or of the allocation from which something is worth a remark.
const NOTABLE_SHARE: f64 = 0.1;

/// A shorter wait for threads may be the scheduler's doing.
const LONG_WAIT_MILLIS: f64 = 10.0;

/// Words in the causes of the full collections that somebody asked for.
const REQUEST_WORDS: [&str; 6] = ["System.gc", "Diagnostic", "Dump", "Inspection", "Jvmti", "FullGCAlot"];

/// One finding.
pub struct Advice {
    pub title: &'static str,
    /// What the log shows.
    pub evidence: String,
    /// What to try, with each flag between backticks.
    pub remedy: String,
}

/// The findings, gravest first.
pub fn advise(run: &Run, summary: &Summary) -> Vec<Advice> {
    let rules = [
        slow_thread,
        outrun,
        forced_full,
        evacuation_failure,
        humongous_churn,
        early_promotion,
        requested_full,
        overhead,
    ];
    rules.iter().filter_map(|rule| rule(run, summary)).collect()
}

fn slow_thread(run: &Run, summary: &Summary) -> Option<Advice> {
    let longest = summary.longest_wait.as_ref()?;
    let who = longest.thread.as_ref().map_or("the threads".into(), |name| format!("the thread \"{name}\""));
    let total = run.waits.iter().map(|wait| wait.millis).sum();
    let is_tenure = longest.thread.is_some() || run.version.as_ref().is_some_and(|name| name.starts_with("Tenure"));
    (longest.millis >= LONG_WAIT_MILLIS && longest.millis >= summary.percentile(50.0)).then(|| Advice {
        title: "Slow to stop",
        evidence: format!(
            "A pause waited {} for {who} to stop, and all waits took {}. The threads that had stopped waited too, which \
             no pause's duration shows.",
            millis(longest.millis),
            millis(total)
        ),
        remedy: if is_tenure {
            "Call `safepoint` in that thread's long loops, and do its waiting and its long native calls inside `blocking`."
        } else {
            "Look for long counted loops and large array copies; `-XX:+SafepointTimeout` names the threads."
        }
        .into(),
    })
}

fn outrun(run: &Run, _: &Summary) -> Option<Advice> {
    let degenerated = run.pauses.iter().filter(|pause| pause.kind == PauseKind::Degenerated).map(|pause| pause.millis);
    let (times, noun): (Vec<f64>, _) = if run.stalls.is_empty() {
        (degenerated.collect(), "degenerated cycle")
    } else {
        (run.stalls.clone(), "stall")
    };
    let longest = times.iter().copied().reduce(f64::max)?;
    Some(Advice {
        title: "Allocation outruns the collector",
        evidence: format!(
            "{} held threads up for {}, the longest for {}.",
            counted(times.len(), noun),
            millis(times.iter().sum()),
            millis(longest)
        ),
        remedy: "Raise `-Xmx` or `-XX:ConcGCThreads`, so that a cycle ends before memory does.".into(),
    })
}

fn full_pauses(run: &Run, requested: bool) -> impl Iterator<Item = &Pause> + Clone {
    let is_requested = |pause: &Pause| REQUEST_WORDS.iter().any(|word| pause.cause.contains(word));
    // One that gives memory back is no sign of trouble.
    let full = run.pauses.iter().filter(|pause| pause.kind == PauseKind::Full && !pause.cause.contains("Periodic"));
    full.filter(move |pause| is_requested(pause) == requested)
}

/// The pauses' number and time in words, and their share of all pause time.
fn cost<'a>(pauses: impl Iterator<Item = &'a Pause>, summary: &Summary) -> (String, f64) {
    let (count, time) = pauses.fold((0, 0.0), |(count, time), pause| (count + 1, time + pause.millis));
    let part = share(time, summary.paused_millis);
    (format!("{} took {}, {} of all pause time.", counted(count, "full collection"), millis(time), percent(part)), part)
}

fn forced_full(run: &Run, summary: &Summary) -> Option<Advice> {
    let fullest = full_pauses(run, false).max_by(|a, b| a.heap.after.total_cmp(&b.heap.after))?;
    let (cost, part) = cost(full_pauses(run, false), summary);
    // The other collectors have no other way to collect the old generation, so a few are no fault.
    let is_g1 = run.collector == Some("G1") || fullest.cause.starts_with("G1");
    let is_concurrent = is_g1 || run.frees_concurrently();
    let (live, capacity) = (fullest.heap.after, fullest.capacity);
    let remedy = if 2.5 * live > capacity {
        let wanted = (3.0 * live / f64::from(1 << 20)).ceil();
        format!("Give the heap about three times its live data (`-Xms{wanted}m -Xmx{wanted}m`), or keep less alive.")
    } else if is_g1 {
        "The heap has room, so marking ends too late: start it earlier with `-XX:InitiatingHeapOccupancyPercent`."
            .into()
    } else if is_concurrent {
        "The heap has room, so concurrent cycles end too late: raise `-XX:ConcGCThreads`.".into()
    } else {
        "The heap has room, but the old generation fills with garbage: promote less, or use `-XX:+UseG1GC`.".into()
    };
    (is_concurrent || part >= NOTABLE_SHARE).then(|| Advice {
        title: "Full collections",
        evidence: format!("{cost} Up to {} stayed live in a heap of {}.", bytes(live), bytes(capacity)),
        remedy,
    })
}

fn requested_full(run: &Run, summary: &Summary) -> Option<Advice> {
    let (evidence, part) = cost(full_pauses(run, true), summary);
    (full_pauses(run, true).count() > 1 && part >= NOTABLE_SHARE).then(|| Advice {
        title: "Collections on request",
        evidence,
        remedy: "The program or a tool asked for these. Remove the requests, unless they fall in idle time.".into(),
    })
}

fn evacuation_failure(run: &Run, _: &Summary) -> Option<Advice> {
    let failures = run.pauses.iter().filter(|pause| pause.evacuation_failed).count();
    (failures > 0).then(|| Advice {
        title: "Evacuation failures",
        evidence: format!("{} ran out of room for the surviving objects.", counted(failures, "pause")),
        remedy: "Such a pause is slow, and a full collection often follows. Raise `-Xmx`.".into(),
    })
}

fn early_promotion(run: &Run, summary: &Summary) -> Option<Advice> {
    let promoted = summary.promoted?;
    let mut old_sizes = run.pauses.iter().filter_map(|pause| pause.old);
    let first = old_sizes.next()?;
    // What was promoted and is no longer there has died. A program that only builds up its data is not at fault.
    let died = (promoted - (old_sizes.next_back().unwrap_or(first).after - first.before)).min(promoted);
    (share(died, summary.allocated) >= NOTABLE_SHARE).then(|| Advice {
        title: "Early promotion",
        evidence: format!(
            "Young pauses promoted {}, {} of all allocation, and about {} of that died in the old generation.",
            bytes(promoted),
            percent(share(promoted, summary.allocated)),
            percent(share(died, promoted)),
        ),
        remedy: "Give objects time to die young: enlarge the young generation (`-Xmn`; under G1, a higher \
                 `-XX:MaxGCPauseMillis`) or its survivor spaces (a lower `-XX:SurvivorRatio`)."
            .into(),
    })
}

fn humongous_churn(run: &Run, summary: &Summary) -> Option<Advice> {
    let caused = run.pauses.iter().filter(|pause| pause.cause.contains("Humongous")).count();
    let changes = run.pauses.iter().filter_map(|pause| pause.humongous);
    let (freeing, freed) = changes
        .filter(|change| change.after < change.before)
        .fold((0, 0.0), |(count, freed), change| (count + 1, freed + change.before - change.after));
    let mut signs = Vec::new();
    if caused > 2 && share(caused as f64, run.pauses.len() as f64) >= NOTABLE_SHARE {
        signs.push(format!("Humongous allocations started {caused} of {} pauses.", run.pauses.len()));
    }
    if freeing > 2 && share(freed, summary.allocated) >= NOTABLE_SHARE {
        let part = percent(share(freed, summary.allocated));
        signs.push(format!("Humongous objects that died took {} of regions, {part} of all allocation.", bytes(freed)));
    }
    (!signs.is_empty()).then(|| Advice {
        title: "Humongous churn",
        evidence: signs.join(" "),
        remedy: "An object over half a region gets whole regions to itself. Reuse or split large arrays, or raise \
                 `-XX:G1HeapRegionSize`."
            .into(),
    })
}

fn overhead(run: &Run, summary: &Summary) -> Option<Advice> {
    // Over a few pauses the share says little: the log ends with one, however long the program ran on.
    let part = summary.paused_share().filter(|part| *part >= NOTABLE_SHARE && run.pauses.len() >= 5)?;
    Some(Advice {
        title: "Much time in pauses",
        evidence: format!("The program was stopped for {} of the time.", percent(part)),
        remedy:
            "A larger heap (`-Xms` and `-Xmx`) makes pauses rarer, and more workers (`-XX:ParallelGCThreads`) make \
                 them shorter if there are idle processors."
                .into(),
    })
}
