//! `tenure.h` against the Rust source. Every exported function, shared struct and enum is translated to C, and the
//! compiler judges whether the header says the same.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use heck::{ToShoutySnakeCase, ToSnakeCase};
use syn::{Attribute, Expr, FnArg, GenericArgument, Item, Lit, PathArguments, ReturnType, Type};
use tenure::raw::CONTRACT;

use crate::{compiler, output, read, scratch, source};

/// The items of this crate, and the types of `tenure::raw` that C shares.
fn items() -> Vec<Item> {
    let parse = |path| syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap().items;
    let own = std::fs::read_dir(source("crates/tenure-capi/src")).unwrap().flat_map(|file| parse(file.unwrap().path()));
    let raw = ["contract", "roots", "slots"].map(|name| parse(source(&format!("crates/tenure/src/raw/{name}.rs"))));
    own.chain(raw.into_iter().flatten().filter(|item| matches!(item, Item::Struct(_) | Item::Enum(_)))).collect()
}

fn has(attributes: &[Attribute], name: &str, argument: &str) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident(name) && list.tokens.to_string() == argument)
}

fn integer(expression: &Expr) -> &str {
    let Expr::Lit(syn::ExprLit { lit: Lit::Int(integer), .. }) = expression else { panic!("expected an integer") };
    integer.base10_digits()
}

fn c_name(rust: &str) -> String {
    match rust {
        "u8" | "u32" | "u64" => format!("uint{}_t", &rust[1..]),
        "usize" => "size_t".into(),
        "bool" => "bool".into(),
        "c_char" | "c_void" => rust[2..].into(),
        "Context" => "tenure_mutator".into(),
        _ => format!("tenure_{}", rust.to_snake_case()),
    }
}

fn c_type(rust: &Type) -> String {
    let pointer = |to, is_mutable: bool| format!("{} {}*", c_type(to), if is_mutable { "" } else { "const " });
    match rust {
        Type::Ptr(raw) => pointer(&raw.elem, matches!(raw.mutability, syn::PointerMutability::Mut(_))),
        Type::Reference(reference) => pointer(&reference.elem, reference.mutability.is_some()),
        Type::Array(array) => format!("{}[{}]", c_type(&array.elem), integer(&array.len)),
        Type::FnPtr(function) => {
            c_function(&function.output, "(*)", function.inputs.iter().map(|argument| &argument.ty))
        }
        Type::Path(path) => {
            let last = path.path.segments.last().unwrap();
            match &last.arguments {
                PathArguments::AngleBracketed(wrapped) if last.ident == "Option" || last.ident == "MaybeUninit" => {
                    let GenericArgument::Type(inner) = &wrapped.args[0] else { panic!("expected a type") };
                    c_type(inner)
                }
                _ => c_name(&last.ident.to_string()),
            }
        }
        _ => panic!("C has no such type"),
    }
}

fn c_function<'a>(result: &ReturnType, name: &str, parameters: impl Iterator<Item = &'a Type>) -> String {
    let result = if let ReturnType::Type(_, result) = result { c_type(result) } else { "void".into() };
    let parameters = parameters.map(c_type).reduce(|list, next| format!("{list}, {next}"));
    format!("{result} {name}({})", parameters.as_deref().unwrap_or("void"))
}

/// C that compiles only if the header agrees with the item.
fn claims(item: &Item, c: &mut String) -> std::fmt::Result {
    match item {
        Item::Fn(function) if has(&function.attrs, "unsafe", "no_mangle") => {
            let parameters = function.sig.inputs.iter().map(|argument| match argument {
                FnArg::Typed(argument) => &*argument.ty,
                FnArg::Receiver(_) => panic!("C has no methods"),
            });
            writeln!(c, "{};", c_function(&function.sig.output, &function.sig.ident.to_string(), parameters))
        }
        Item::Type(alias) if alias.ident.to_string().ends_with("Function") => {
            writeln!(c, "SAME({}, {});", c_name(&alias.ident.to_string()), c_type(&alias.ty))
        }
        Item::Enum(numbers) if has(&numbers.attrs, "repr", "u32") => {
            writeln!(c, "SAME({}, uint32_t);", c_name(&numbers.ident.to_string()))?;
            numbers.variants.iter().try_for_each(|variant| {
                let (name, value) = (variant.ident.to_string(), integer(&variant.discriminant.as_ref().unwrap().1));
                writeln!(c, "CLAIM(TENURE_{} == {value});", name.to_shouty_snake_case())
            })
        }
        Item::Struct(record) if has(&record.attrs, "repr", "C") => {
            let name = c_name(&record.ident.to_string());
            // Padding for other targets is left out.
            let present =
                || record.fields.iter().filter(|field| !field.attrs.iter().any(|it| it.path().is_ident("cfg")));
            let fields = || present().map(|field| (field.ident.as_ref().unwrap(), c_type(&field.ty)));
            let members: String = fields().map(|(field, c_type)| format!("__typeof__({c_type}) {field}; ")).collect();
            writeln!(c, "struct rust_{name} {{ {members} }};\nCLAIM(sizeof({name}) == sizeof(struct rust_{name}));")?;
            fields().try_for_each(|(field, c_type)| {
                writeln!(c, "SAME(__typeof__((({name} *)0)->{field}), {c_type});")?;
                writeln!(c, "CLAIM(offsetof({name}, {field}) == offsetof(struct rust_{name}, {field}));")
            })
        }
        _ => Ok(()),
    }
}

#[test]
fn the_header_has_the_signatures_layouts_and_constants_of_the_rust_source() {
    let mut c = String::from(
        "#include <tenure.h>\n#define CLAIM(claim) _Static_assert(claim, #claim)\n\
         #define SAME(a, b) CLAIM(__builtin_types_compatible_p(a, b))\n",
    );
    items().iter().try_for_each(|item| claims(item, &mut c)).unwrap();
    let constants = HashMap::from([
        ("CONTRACT_VERSION", u64::from(CONTRACT.version)),
        ("CREDIT", tenure::Mutator::CREDIT as u64),
        ("CARD_SHIFT", CONTRACT.card_shift.into()),
        ("CLEAN_CARD", CONTRACT.clean_card.into()),
        ("OLD_LABEL", CONTRACT.old_label.into()),
        ("NARROW_SHIFT", CONTRACT.narrow_shift.into()),
        ("TYPE_MASK", CONTRACT.type_mask),
    ]);
    constants.iter().try_for_each(|(name, value)| writeln!(c, "CLAIM(TENURE_{name} == {value});")).unwrap();
    for kind_of_item in ["tenure_attach(", "tenure_scan_function, ", "TENURE_TAGGED", "rust_tenure_mutator"] {
        assert!(c.contains(kind_of_item), "nothing is claimed about {kind_of_item}");
    }
    std::fs::write(scratch("claims.c"), c).unwrap();
    output(compiler().arg("-fsyntax-only").arg(scratch("claims.c")));
}

#[test]
fn the_header_declares_exactly_the_exported_functions() {
    let exported = items().into_iter().filter_map(|item| match item {
        Item::Fn(function) if has(&function.attrs, "unsafe", "no_mangle") => Some(function.sig.ident.to_string()),
        _ => None,
    });
    let header = read("crates/tenure-capi/include/tenure.h");
    let prototypes = header
        .lines()
        .filter(|line| line.starts_with(char::is_alphabetic) && line.ends_with(");") && !line.starts_with("typedef"));
    let declared = prototypes.map(|line| line.split('(').next().unwrap().rsplit([' ', '*']).next().unwrap().to_owned());
    assert_eq!(BTreeSet::from_iter(declared), BTreeSet::from_iter(exported));
}

/// A parser's tokens, for instance, are macros with such names.
#[test]
fn a_program_may_define_any_word_in_capitals_before_the_header() {
    let header = read("crates/tenure-capi/include/tenure.h");
    let words = BTreeSet::from_iter(header.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    let is_free = |word: &&str| word.len() > 1 && word.bytes().all(|it| it.is_ascii_uppercase()) && *word != "NULL";
    let macros = Vec::from_iter(words.into_iter().filter(is_free).map(|word| format!("-D{word}=258")));
    assert!(!macros.is_empty());
    std::fs::write(scratch("macros.c"), "#include <tenure.h>\n").unwrap();
    output(compiler().arg("-fsyntax-only").args(macros).arg(scratch("macros.c")));
}

/// A change to these breaks code that has been compiled, so it needs a new version.
#[test]
fn version_1_of_the_contract_keeps_its_numbers() {
    let c = CONTRACT;
    let offsets = [c.user_data_offset, c.frames_offset, c.narrow_base_offset, c.heap_start_offset, c.heap_size_offset];
    let of_barrier = [c.cards_offset, c.labels_offset, c.label_shift_offset, c.is_marking_offset];
    let expected = if cfg!(target_arch = "x86") {
        ([4, 8, 44, 48, 52], [56, 60, 64, 68], [76, 80, 84])
    } else {
        ([8, 16, 56, 64, 72], [80, 88, 96, 104], [112, 120, 128])
    };
    assert_eq!((c.version, (offsets, of_barrier, [c.poll_offset, c.top_offset, c.limit_offset])), (1, expected));
    assert_eq!([c.card_shift, c.clean_card, c.old_label, c.narrow_shift, c.length_offset], [8, 0, 0, 3, 8]);
}
