//! Finding a leak as the manual does: `tenure run` writes profiles and dumps, and `tenure report` draws them.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tenure::{Field, Heap, Trace};

use crate::{assert_fails, output_of, tenure};

const LEAK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/leak.scm");

fn run(folder: &Path, words: &str) -> String {
    output_of(
        tenure(&[]).args(words.split(' ').map(|word| if word == "LEAK" { LEAK } else { word })).current_dir(folder),
    )
}

/// The first piece of the page between two marks, less its tags.
fn text_between(page: &str, start: &str, end: &str) -> String {
    let piece = page.split_once(start).unwrap().1.split_once(end).unwrap().0;
    let texts = piece.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ").replace("&#34;", "\"")
}

#[test]
fn the_profile_shows_the_line_that_leaks_and_the_dumps_the_variable() {
    for collector in ["-XX:+UseG1GC", "-XX:+UseParallelGC"] {
        let folder = TempDir::new().unwrap();
        let folder = folder.path();
        run(folder, &format!("run {collector} LEAK --dump early -- 1000"));
        run(folder, &format!("run {collector} LEAK --dump late --profile profile -XX:ProfileInterval=8k -- 20000"));

        let page = run(folder, "report profile");
        let alive = text_between(&page, "<th>Share</th></tr>", "</tr>");
        assert!(alive.starts_with("log-in ") && alive.contains("leak.scm:12"), "{alive}");
        assert!(text_between(&page, "<h2>Allocated", "</div>").contains("map lambda string-append"));

        for dumps in ["late", "late early"] {
            let page = run(folder, &format!("report {dumps}"));
            let first = text_between(&page, "<article>", "</article>");
            assert!(first.contains("Pair, under Global \"recent-sessions\""), "{first}");
            assert!(first.contains("the root \"the program\"") && first.contains("in 20,000 objects"), "{first}");
            assert_eq!(page.contains("under Global &#34;catalogue"), dumps == "late");
        }
    }
}

#[test]
fn a_program_that_runs_out_of_memory_is_dumped_with_its_stack_and_names_stay_text() {
    let folder = TempDir::new().unwrap();
    let program = "(define (<img>) (let loop ((all '())) (loop (cons 1 all)))) (write-profile \"start\") (<img>)";
    fs::write(folder.path().join("a.scm"), program).unwrap();
    let mut command = tenure(&["run", "-Xmx4m", "a.scm", "--dump", "dump", "--profile", "profile"]);
    assert_fails(command.current_dir(&folder), 1, "out of memory");
    assert!(text_between(&run(folder.path(), "report dump"), "<article>", "</h3>").contains("a thread"));
    let page = run(folder.path(), "report profile");
    assert!(page.contains("&#60;img&#62;") && !page.contains("<img") && !page.contains("<script"));
    run(folder.path(), "report start");
}

#[test]
fn bad_files_are_named_and_no_other_file_is_replaced() {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("a.scm"), "(dump-heap \"dump\") (dump-heap \"dump\")").unwrap();
    let fails = |words: &str, status, message| {
        assert_fails(tenure(&[]).args(words.split(' ')).current_dir(&folder), status, message);
    };
    fails("run a.scm --profile profile", 1, "cannot dump the heap to dump");
    fails("run a.scm --dump dump", 2, "never overwrites");
    fails("run --profile a.scm a.scm", 2, "is no profile");
    fails("run a.scm --profile absent/profile", 1, "cannot write absent/profile");
    fails("report dump profile", 1, "profile: this is a profile, where a heap dump was expected");
    fails("report dump dump dump", 2, "between two");
    for name in ["dump", "profile"] {
        let bytes = fs::read(path(name)).unwrap();
        fs::write(path("cut"), &bytes[..bytes.len() - 9]).unwrap();
        fails("report cut", 1, "cut short");
    }
}

#[test]
fn a_damaged_dump_gives_a_page_or_an_error() {
    let folder = TempDir::new().unwrap();
    let (m, path) = (&mut Heap::builder().build().unwrap().attach().unwrap(), folder.path().join("dump"));
    let _kept = m.root((m.alloc_tailed(m.alloc_str("name"), 2, |_| m.alloc(1_u8)), m.alloc(2_u8))).named(m, "<b>");
    m.dump_heap(&path).unwrap();
    let whole = fs::read(path).unwrap();
    for (place, change) in (19..whole.len()).flat_map(|place| [(place, 2), (place, 0xff)]) {
        let mut bytes = whole.clone();
        bytes[place] ^= change;
        match tenure_report::read_dump(tenure_report::Input::new("x", &bytes[..]).unwrap()) {
            Ok(dump) => assert!(!tenure_report::dump_page(&dump, Some(&dump)).unwrap().contains("\"<b>")),
            Err(error) => assert!(error.to_string().starts_with("x: cannot read the heap dump: "), "{error}"),
        }
    }
}

#[derive(Trace)]
struct Link<'m>(Field<'m, Item<'m>>);

#[derive(Trace)]
struct Item<'m>(Field<'m, Link<'m>>);

#[test]
fn a_long_chain_of_two_types_makes_a_small_page() {
    let folder = TempDir::new().unwrap();
    let m = &mut Heap::builder().build().unwrap().attach().unwrap();
    m.reserve(8 << 20).unwrap();
    let link = |next, _| Some(m.alloc(Link(Field::new(m, m.alloc(Item(Field::new(m, next)))))));
    let _chain = m.root((0..200_000).fold(None, link)).named(m, "chain");
    m.dump_heap(folder.path().join("dump")).unwrap();
    let page = run(folder.path(), "report dump");
    assert!(page.contains("6.10 MiB in 400,000 objects") && page.len() < 20_000, "{}", page.len());
}
