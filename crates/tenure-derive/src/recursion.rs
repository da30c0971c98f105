//! Types that own values of themselves.
//!
//! The shape of such a type depends on itself, which no constant may. So it is worked out with a stand-in for the inner
//! values, and the real fields confirm it afterwards.

use syn::{GenericArgument, Ident, PathArguments, Type, TypePath};

/// What keeps its elements outside itself, without which a type cannot contain itself.
const OWNERS: &[&str] = &[
    "Box",
    "Vec",
    "VecDeque",
    "LinkedList",
    "BinaryHeap",
    "BTreeMap",
    "BTreeSet",
    "HashMap",
    "HashSet",
    "HashTable",
    "IndexMap",
    "IndexSet",
    "SmallVec",
];

/// What else is known to take any argument.
const WRAPPERS: &[&str] = &["Option", "Result", "Lock", "RefCell"];

pub struct Substitution<'a> {
    pub name: &'a Ident,
    pub stand_in: Type,
    /// Whether to look into the program's own generic types, whose bounds the stand-in may not meet.
    pub enters_unknown: bool,
}

impl Substitution<'_> {
    /// `text` with the stand-in for each owned value of the type itself; `None` if it has none.
    pub fn apply(&self, text: &Type) -> Option<Type> {
        let mut text = text.clone();
        self.replace(&mut text, false).then_some(text)
    }

    fn replace(&self, text: &mut Type, is_owned: bool) -> bool {
        match text {
            Type::Array(array) => self.replace(&mut array.elem, is_owned),
            Type::Slice(slice) => self.replace(&mut slice.elem, is_owned),
            Type::Group(group) => self.replace(&mut group.elem, is_owned),
            Type::Paren(inner) => self.replace(&mut inner.elem, is_owned),
            Type::Tuple(tuple) => self.replace_all(tuple.elems.iter_mut(), is_owned),
            Type::Path(path) if is_owned && self.is_itself(path) => {
                *text = self.stand_in.clone();
                true
            }
            Type::Path(TypePath { qself: None, path, .. }) => {
                let Some(last) = path.segments.last_mut() else { return false };
                let PathArguments::AngleBracketed(arguments) = &mut last.arguments else { return false };
                let [is_owner, is_wrapper] =
                    [OWNERS, WRAPPERS].map(|names| names.iter().any(|name| last.ident == name));
                // With a lifetime it refers to its elements in the heap, and its shape does not depend on theirs.
                let has_lifetime =
                    arguments.args.iter().any(|argument| matches!(argument, GenericArgument::Lifetime(_)));
                let types = arguments.args.iter_mut().filter_map(|argument| match argument {
                    GenericArgument::Type(text) => Some(text),
                    _ => None,
                });
                !has_lifetime
                    && (is_owner || is_wrapper || self.enters_unknown)
                    && self.replace_all(types, is_owned || is_owner)
            }
            _ => false,
        }
    }

    fn replace_all<'t>(&self, types: impl Iterator<Item = &'t mut Type>, is_owned: bool) -> bool {
        types.fold(false, |found, text| self.replace(text, is_owned) | found)
    }

    fn is_itself(&self, TypePath { qself, path, .. }: &TypePath) -> bool {
        let first = &path.segments[0].ident;
        qself.is_none() && path.segments.len() == 1 && (first == "Self" || first == self.name)
    }
}
