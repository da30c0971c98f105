//! Programs that must not compile. Each is built for real, since some refusals come only when code is generated, and is
//! judged by an error code or by the library's own words, which do not change with the compiler's version.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// Builds the body of a function that has `m: &mut Mutator`. The error is the compiler's messages.
fn compile(library: &Path, body: &str) -> Result<(), String> {
    compile_in(tempfile::tempdir().unwrap().path(), library, body)
}

/// As [`compile`], with the crates that have been built in `directory`.
fn compile_in(directory: &Path, library: &Path, body: &str) -> Result<(), String> {
    let (tenure, dependencies) = (format!("tenure={}", library.display()), library.parent().unwrap());
    // Given a target, Cargo builds in `TARGET/PROFILE/deps`, but procedural macros still in `PROFILE/deps`.
    let profile = dependencies.parent().unwrap().file_name().unwrap();
    let macros = dependencies.join("../../..").join(profile).join("deps");
    // They may say where the target's standard library is.
    let flags = std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut arguments =
        vec!["--crate-type=lib", "--emit=llvm-bc", "--target", env!("TENURE_TARGET"), "--extern", &tenure];
    arguments.extend(["-L", dependencies.to_str().unwrap(), "-L", macros.to_str().unwrap()]);
    arguments.extend(flags.split_terminator('\x1f'));
    let program = format!("use tenure::*; #[inline(never)] pub fn program(m: &mut Mutator) {{ {body} }}");
    rustc(directory, &arguments, &program)
}

fn rustc(directory: &Path, arguments: &[&str], program: &str) -> Result<(), String> {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["-", "--edition=2024", "--error-format=short", "-Awarnings"]).args(arguments);
    rustc.arg("--out-dir").arg(directory).arg("-L").arg(directory);
    let mut rustc = rustc.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    rustc.stdin.take().unwrap().write_all(program.as_bytes()).unwrap();
    let result = rustc.wait_with_output().unwrap();
    if result.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&result.stderr).into_owned()) }
}

/// The newest build of the library beside this test with which a sound program compiles.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let files = std::env::current_exe().unwrap().parent().unwrap().read_dir().unwrap().map(Result::unwrap);
    let is_library = |name: &str| name.starts_with("libtenure-") && name.ends_with(".rlib");
    let mut builds: Vec<_> = files.filter(|file| is_library(&file.file_name().to_string_lossy())).collect();
    builds.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
    let sound = "#[derive(Trace)] struct S<'m>(Lock<Vec<Gc<'m, u8>>>); m.root(m.alloc(S(Lock::default())));";
    let mut newest_first = builds.iter().rev().map(|file| file.path());
    newest_first.find(|library| compile(library, sound).is_ok()).expect("a build of the library for this compiler")
});

#[track_caller]
fn refused(expected: &str, programs: &[&str]) {
    for program in programs {
        let errors = compile(&LIBRARY, program).expect_err(program);
        assert!(errors.contains(expected), "`{program}` should fail with `{expected}`, not with:\n{errors}");
    }
}

#[test]
fn nothing_borrowed_from_the_heap_outlives_a_call_that_may_collect() {
    refused(
        "E0502",
        &[
            "let a = m.alloc(1); m.safepoint(); drop(a);",
            "let a = Gc::as_ref(m.alloc_str(\"a\")); m.blocking(|| a.len());",
            "let root = m.root(vec![m.alloc(1)]); let a = root.borrow(m); m.collect(); a.len();",
            "let slot = Field::<u8>::new(m, m.alloc(1)); m.collect(); slot.get(m);",
        ],
    );
    refused("E0505", &["let m = m.heap().attach().unwrap(); let a = m.alloc(1); m.park(); drop(a);"]);
    refused("lifetime may not live long enough", &["m.heap().parked().enter(|m| m.alloc(1));"]);
}

#[test]
fn the_derive_ties_every_reference_to_one_lifetime() {
    refused("one lifetime", &["#[derive(Trace)] struct S<'a, 'b>(Gc<'a, u8>, Gc<'b, u8>);"]);
    refused(
        "lifetime may not live long enough",
        &[
            "#[derive(Trace)] struct S(Gc<'static, u8>);",
            "#[derive(Trace)] enum E<'m> { A(Gc<'m, u8>, Gc<'static, u8>) }",
            // In a type, the lifetime of this `dyn` is `'static`; in an expression, it would be inferred.
            "trait Any {} trait Family { type Ref; } impl<'a> Family for dyn Any + 'a { type Ref = Gc<'a, u8>; }
             #[derive(Trace)] struct S(<dyn Any as Family>::Ref);",
            "trait Any {} trait Family { type Ref; } impl<'a> Family for dyn Any + 'a { type Ref = Gc<'a, u8>; }
             #[derive(Trace)] enum E { A(<dyn Any as Family>::Ref) }",
        ],
    );
    refused("cannot live in the heap", &["#[derive(Trace)] struct S<T: 'static>(T);"]);
    refused("a union cannot be traced", &["#[derive(Trace)] union U { a: u8 }"]);
    refused("misaligned", &["#[derive(Trace)] #[repr(C, packed)] struct S<'m>(u8, Gc<'m, u8>);"]);
}

#[test]
fn the_derive_judges_the_type_that_is_compiled_and_not_the_text_that_it_saw() {
    refused("E0793", &["#[derive(Trace)] #[r#repr(C, packed)] struct S<'m>(u8, Gc<'m, u8>);"]);

    let directory = tempfile::tempdir().unwrap();
    let macros = "extern crate proc_macro; use proc_macro::TokenStream;
        #[proc_macro_attribute] pub fn replace(with: TokenStream, _: TokenStream) -> TokenStream { with }
        static EXPANSIONS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        #[proc_macro] pub fn once(input: TokenStream) -> TokenStream {
            let (input, count) = (input.to_string(), EXPANSIONS.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
            let [turn, rare, usual] = input.split(';').collect::<Vec<_>>()[..] else { panic!() };
            if turn.trim().parse() == Ok(count) { rare } else { usual }.parse().unwrap()
        }";
    rustc(directory.path(), &["--crate-type=proc-macro", "--crate-name=macros"], macros).unwrap();
    let rewritten = |item: &str| {
        let body =
            format!("extern crate macros; #[derive(Trace)] #[macros::replace({item})] struct S<'m>(u8, Gc<'m, u8>);");
        compile_in(directory.path(), &LIBRARY, &body)
    };
    assert_eq!(rewritten("struct S<'m>(u8, Gc<'m, u8>);"), Ok(()));
    for (item, expected) in [
        ("struct S<'m>(u8, Gc<'m, u8>, Gc<'m, u8>);", "pattern"),
        ("#[repr(packed)] struct S<'m>(u8, Gc<'m, u8>);", "E0793"),
    ] {
        let errors = rewritten(item).unwrap_err();
        assert!(errors.contains(expected), "{errors}");
    }

    let compile = |body: &str| compile_in(directory.path(), &LIBRARY, &format!("extern crate macros; {body}"));
    let union = "#[derive(Trace)] #[macros::replace(union S<'m> { shown: u64, hidden: Gc<'m, u8> })]
        struct S<'m> { shown: u64 }";
    assert!(compile(union).unwrap_err().contains("E0133"));

    // The field has one type, and every copy of its text has another. Which expansion is the field's is found by trial.
    for (field, copies, item, claim) in [
        ("Gc<'m, u8>", "u32", "struct S<'m>(FIELD, std::marker::PhantomData<Gc<'m, u8>>);", "!S::SHAPE.is_leaf()"),
        (
            "Gc<'m, u8>",
            "u32",
            "enum S<'m> { A(FIELD), B(std::marker::PhantomData<Gc<'m, u8>>) }",
            "!S::SHAPE.is_leaf()",
        ),
        (
            "u32",
            "Gc<'m, u8>",
            "#[derive(Pack)] enum S<'m> { A(FIELD), B(Gc<'m, u8>) }",
            "matches!(S::CLASSES[0], Small)",
        ),
    ] {
        let pattern = if item.contains("enum") { "S::A(field)" } else { "S(field, _)" };
        let rest = format!(
            "impl Copy for S<'_> {{}} impl Clone for S<'_> {{ fn clone(&self) -> Self {{ *self }} }}
             fn witness<'m>(value: S<'m>) {{ if let {pattern} = value {{ let _: {field} = field; }} }}
             use __private::Class::Small; const _: () = assert!({claim});"
        );
        let holds = (0..8).any(|turn| {
            let item = item.replace("FIELD", &format!("macros::once!({turn}; {field}; {copies})"));
            compile(&format!("#[derive(Trace)] {item} {rest}")).is_ok()
        });
        assert!(holds, "{item}");
    }

    // A recursive type's stand-in is worked out from text, so the compiled field must confirm it.
    for holder in ["m.alloc(S(Vec::new()));", "m.root(Some(S(Vec::new())));"] {
        let program = "#[derive(Trace)] #[macros::replace(struct S<'m>(Vec<Gc<'m, u8>>);)] struct S<'m>(Vec<Self>);";
        assert!(
            compile(&format!("{program} {holder}")).unwrap_err().contains("references that its type does not show")
        );
    }
}

#[test]
fn what_the_derive_does_not_trace_hides_no_reference_and_is_thread_safe() {
    refused(
        "cannot live in the heap",
        &[
            "#[derive(Trace)] struct S<'m>(#[trace(skip)] Gc<'m, u8>);",
            "#[derive(Trace)] struct S(#[trace(skip)] Gc<'static, u8>);",
            "#[derive(Trace)] struct S(#[trace(skip)] std::rc::Rc<u8>);",
            "#[derive(Trace)] enum E { A(Box<dyn Fn()>) }",
            "#[derive(Trace)] struct S<'m>(std::sync::Arc<Gc<'m, u8>>);",
        ],
    );
    refused("lifetime may not live long enough", &["#[derive(Trace)] struct S<'m>(#[trace(skip)] &'m u8);"]);
    refused("E0277", &["#[derive(Trace)] struct S<T>(#[trace(skip)] T); m.alloc(S(m.alloc(1)));"]);
}

#[test]
fn where_the_derive_cannot_go_on_it_says_what_to_write() {
    refused("write `for<'a> fn(..)`", &["#[derive(Trace)] struct S<'m>(fn(Gc<'m, u8>));"]);
    refused("argument of a bounded parameter", &["#[derive(Trace)] struct S<T: Copy>(T); m.alloc(S(m.alloc(1)));"]);
    refused("write `#[trace(skip)]`", &["#[derive(Trace)] struct S(#[trace(ignore)] u8);"]);
    refused("goes on a field", &["#[derive(Trace)] enum E { #[trace(skip)] A(u8) }"]);
}

#[test]
fn slots_and_cells_are_invariant() {
    for slot in ["Field<'_, u8>", "PackedField<'_, u8>", "Lock<Gc<'_, u8>>"] {
        let [long, short] = ["'long", "'short"].map(|lifetime| slot.replace("'_", lifetime));
        refused(
            "lifetime may not",
            &[&format!("fn shorten<'short, 'long: 'short>(slot: {long}) -> {short} {{ slot }}")],
        );
    }
}

#[test]
fn mutators_references_slots_cells_and_guards_stay_on_their_thread() {
    let types = [
        "Mutator",
        "Gc<u8>",
        "Field<u8>",
        "Packed<u8>",
        "PackedField<u8>",
        "Weak<u8>",
        "Lock<Gc<u8>>",
        "LockGuard<u8>",
    ];
    for bound in ["Send", "Sync"] {
        let calls = types.map(|name| format!("\nneeds::<{name}>();")).concat();
        let errors = compile(&LIBRARY, &format!("fn needs<T: {bound}>() {{}} {calls}")).unwrap_err();
        for (name, line) in types.iter().zip(2..) {
            let is_refusal = |error: &str| error.starts_with(&format!("<anon>:{line}:")) && error.contains("E0277");
            assert!(errors.lines().any(is_refusal), "`{name}` is `{bound}`:\n{errors}");
        }
    }
}

#[test]
fn everything_else_in_an_object_is_thread_safe_and_hides_no_reference() {
    refused(
        "E0277",
        &[
            "m.alloc(std::cell::Cell::new(1));",
            "m.alloc(Untraced(std::rc::Rc::new(1)));",
            "m.alloc(Untraced(m.alloc(1)));",
            "m.alloc(std::rc::Rc::new(m.alloc(1)));",
            "m.alloc(std::sync::Arc::new(m.alloc(1)));",
            "m.alloc(std::sync::Mutex::new(m.alloc(1)));",
            "m.alloc(&*Box::leak(Box::new(m.alloc(1))));",
            "m.root(std::collections::HashMap::<u8, u8, _>::with_hasher(m.alloc(1)));",
        ],
    );
    refused("E0597", &["let local = 1; m.alloc(Untraced(&local));"]);
}

#[test]
fn a_slot_lies_directly_in_an_object() {
    refused(
        "cannot live in a `Vec`, `Box` or map",
        &["m.alloc(Lock::new(vec![Field::<u8>::null()]));", "m.root(Box::new(Some(Field::<u8>::null())));"],
    );
    refused("cannot live in a root", &["m.root((1, Field::<u8>::null()));", "m.root(Lock::new(m.alloc(1)));"]);
    refused("cannot live in a `Lock`", &["m.alloc(Lock::new([Field::<u8>::null()]));"]);
}

#[test]
fn references_outside_the_heap_are_no_part_of_an_array() {
    refused(
        "cannot be part of a slice or a `Tailed`",
        &["m.alloc_slice(1, |_| Some(Box::new(m.alloc(1))));", "m.alloc_tailed(vec![m.alloc(1)], 1, |_| 1);"],
    );
}

#[test]
fn drop_never_sees_a_reference() {
    refused(
        "DropWouldSeeStaleReferences",
        &[
            "#[derive(Trace)] struct S<'m>(Gc<'m, u8>); impl Drop for S<'_> { fn drop(&mut self) {} }",
            "#[derive(Trace)] struct S<T>(T); impl<T> Drop for S<T> { fn drop(&mut self) {} }",
        ],
    );
}

#[test]
fn no_safe_code_runs_or_panics_while_tracing() {
    let by_hand = "struct S; impl Trace<'_> for S { type At<'a> = S; const SHAPE: Shape = Shape::LEAF;
        unsafe fn trace(_: *const S, _: &mut Tracer<'_>) { panic!() } }";
    refused("E0200", &[by_hand]);
}

#[test]
fn a_trait_object_implements_its_trait_at_every_lifetime() {
    let only_static = "trait T<'m> {} dyn_object!(T<'m>); impl T<'static> for Gc<'static, u8> {}
        fn leaked(m: &'static Mutator) -> Gc<'static, dyn T<'static>> { m.alloc_dyn(m.alloc(1u8)) }";
    refused("not general enough", &[only_static]);
}

#[test]
fn a_pin_lends_only_data_without_references() {
    refused("only an object without references", &["m.pin(m.alloc(m.alloc(1)));", "m.pin(Gc::erase(m.alloc(1)));"]);
}

#[test]
fn a_type_aligned_beyond_16_bytes_is_refused() {
    let program = |alignment, call| format!("#[derive(Trace)] #[repr(align({alignment}))] struct S(u8); {call};");
    for alignment in [32, 64, 4096] {
        refused("aligned to at most 16 bytes", &[&program(alignment, "m.alloc(S(1))")]);
    }
    for call in
        ["m.alloc_slice(1, |_| S(1))", "m.alloc_tailed(S(1), 1, |_| S(1))", "Ephemeron::new(m, m.alloc(1), S(1))"]
    {
        refused("aligned to at most 16 bytes", &[&program(32, call)]);
    }
    refused("a multiple of 16 bytes each", &[&program(16, "m.alloc_tailed(S(1), 1, |_| 1)")]);
}

#[test]
fn a_string_cannot_be_made_from_bytes() {
    refused("E0308", &["m.alloc_str(&\"é\".as_bytes()[..1]);"]);
}

#[test]
fn a_packed_value_holds_only_what_fits() {
    refused("does not fit in a packed value", &["#[derive(Clone, Copy, Trace, Pack)] enum V { A(u64) }"]);
    refused(
        "at most one `f64`",
        &["#[derive(Clone, Copy, Trace, Pack)] enum V { A(f64), B(f64) } Packed::new(V::B(1.0));"],
    );
}

#[test]
fn local_data_cannot_be_pinned_or_shared_between_threads() {
    refused(
        "only an object without references",
        &[
            "m.pin(m.alloc(local::Untraced(std::rc::Rc::new(1))));",
            "m.pin(m.alloc_slice(1, |_| Some((1, [local::Cell::new(1)]))));",
            "m.pin(m.alloc_tailed_str(Lock::new(vec![local::RefCell::new(1)]), &[]));",
            "m.alloc_pinned(1, local::Untraced(std::ptr::null::<u8>()));",
        ],
    );
    let shared = ["local::Cell<u8>", "local::RefCell<u8>", "local::Ref<u8>", "local::RefMut<u8>", "local::GcVec<u8>"];
    for name in shared.into_iter().chain(["local::GcMap<u8, u8>", "local::DynBox<dyn Send + Sync>", "NarrowGc<u8>"]) {
        refused("E0277", &[&format!("fn needs<T: Sync>() {{}} needs::<{name}>();")]);
    }
    refused("E0277", &["fn needs<T: Send>() {} needs::<local::GcVec<u8>>();"]);
}

#[test]
fn local_untraced_data_hides_no_reference_that_can_move() {
    refused("E0521", &["m.alloc(local::Untraced(m.alloc(1)));", "m.root(local::Untraced(std::rc::Rc::new(&*m)));"]);
}

#[test]
fn local_cells_and_collections_are_invariant() {
    let types = ["Cell<Gc<'_, u8>>", "RefCell<Gc<'_, u8>>", "RefMut<'short, Gc<'_, u8>>", "GcVec<'short, Gc<'_, u8>>"];
    for name in types {
        let [long, short] = ["'long", "'short"].map(|lifetime| name.replace("'_", lifetime));
        let program = format!("fn shorten<'short, 'long: 'short>(cell: local::{long}) -> local::{short} {{ cell }}");
        refused("lifetime may not", &[&program]);
    }
}

#[test]
fn a_local_cell_of_references_lies_directly_in_an_object() {
    for cell in
        ["local::Cell::new(m.alloc(1))", "local::RefCell::new(m.alloc(1))", "local::RefCell::new(vec![m.alloc(1)])"]
    {
        refused("cannot live in a root", &[&format!("m.root(Some({cell}));")]);
        refused("cannot live in a `Vec`", &[&format!("m.root(vec![{cell}]);")]);
        refused("or another cell", &[&format!("m.alloc(local::RefCell::new({cell}));")]);
    }
    let boxed = "trait T {} dyn_object!(T); impl<X> T for X {} local::DynBox::<dyn T>::new(Field::<u8>::null());";
    refused("cannot live in a `Vec`", &[boxed]);
}

#[test]
fn no_borrow_of_a_local_cell_or_vector_outlives_a_call_that_may_collect() {
    refused(
        "E0502",
        &[
            "let cell = Gc::as_ref(m.alloc(local::RefCell::new(1))); let a = cell.borrow(); m.collect(); drop(a);",
            "let cell = local::RefCell::new(1); let a = cell.borrow_mut(m); m.collect(); drop(a);",
            "let mut v = local::GcVec::new(); v.push(m, 1u8); m.collect(); v.len();",
            "let mut v = local::GcMap::new(); v.insert(m, 1u8, 1u8); m.collect(); v.get(&1);",
        ],
    );
}

#[test]
fn a_mapped_guard_outlives_nothing_that_it_may_point_to() {
    let program = |guard: &str, and: &str| {
        format!(
            "fn swap<'long, 'short>(guard: local::{guard}<'long, {and} u8>, other: {and} u8)
                -> local::{guard}<'long, u8> {{ local::{guard}::map(guard, move |_| other) }}"
        )
    };
    // A guard's type proves that its value outlives it, so the caller cannot name a shorter one.
    for (guard, and, borrow) in [("Ref", "&'short", "borrow()"), ("RefMut", "&'short mut", "borrow_mut(m)")] {
        let (mutably, swap) = (and.trim_start_matches("&'short"), program(guard, and));
        let call = |before: &str, after: &str| {
            format!(
                "{swap} let cell = local::RefCell::new(0u8); let mut other = Box::new(1u8);
                 let guard = local::{guard}::map(cell.{borrow}, |_| Box::leak(Box::new(&{mutably} *Box::leak(Box::new(2u8)))));
                 let guard = swap(guard, &{mutably} *other); {before} let _read = *guard; drop(guard); {after}"
            )
        };
        assert_eq!(compile(&LIBRARY, &call("", "drop(other);")), Ok(()));
        refused("E0505", &[&call("drop(other);", "")]);
    }
}

#[test]
fn a_local_vector_is_the_only_way_to_its_elements() {
    refused("E0277", &["fn needs<T: Clone>() {} needs::<local::GcVec<u8>>();"]);
    refused("E0502", &["let mut v = local::GcVec::<u8>::new(); let a = &v[..]; v.pop(m); a.len();"]);
    refused("E0499", &["let mut v = local::GcVec::<u8>::new(); let a = v.slice_mut(m, ..); v.pop(m); a.len();"]);
}

#[test]
fn a_boxed_trait_object_implements_its_trait_at_every_lifetime() {
    let only_static = "trait T<'m> {} dyn_object!(T<'m>); impl T<'static> for Gc<'static, u8> {}
        fn leaked(a: Gc<'static, u8>) -> local::DynBox<dyn T<'static>> { local::DynBox::new(a) }";
    refused("not general enough", &[only_static]);
}

#[test]
fn a_downcast_cannot_lengthen_a_lifetime() {
    refused("'static", &["let _: Option<&Gc<'static, u8>> = Gc::downcast_ref(m.alloc(m.alloc(1u8)));"]);
}

#[test]
fn a_recursive_field_cannot_hide_local_data() {
    let types = "#[derive(Trace)] struct A(#[trace(recursive)] Vec<B>);
        #[derive(Trace)] struct B(A, local::Untraced<std::rc::Rc<u8>>);";
    for holder in [
        "m.alloc(A(Vec::new()));",
        "m.root(vec![Some(A(Vec::new()))]);",
        "m.alloc_slice(1, |_| Lock::new(A(Vec::new())));",
    ] {
        refused("mark it `#[trace(recursive, local)]`", &[&format!("{types} {holder}")]);
    }
}
