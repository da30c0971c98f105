//! A type's generic parameters, as an implementation of `Trace` sees them.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, GenericParam, Generics, Lifetime, TypeParam, TypeParamBound, WherePredicate, parse_quote};

use crate::fields::{Field, Variant};

/// The bounds that a traced parameter meets at every lifetime.
const IMPLIED: [&str; 4] = ["Sized", "Trace", "Object", "Pointee"];

pub struct Parameters {
    /// The lifetime of the heap references: the type's own, or a new one.
    pub lifetime: Lifetime,
    /// The type's parameters, with that lifetime and the bounds that tracing needs.
    pub for_impl: Generics,
    /// The type's arguments at the lifetime `'__at`.
    pub projected: Vec<TokenStream>,
    /// Whether a value could hold a reference.
    pub may_hold_references: bool,
}

impl Parameters {
    pub fn new(generics: &Generics, variants: &[Variant]) -> syn::Result<Self> {
        if let Some(second) = generics.lifetimes().nth(1) {
            return Err(Error::new_spanned(second, "a heap type has one lifetime, that of its references"));
        }
        let own = generics.lifetimes().next().map(|parameter| parameter.lifetime.clone());
        let lifetime = own.clone().unwrap_or_else(|| parse_quote!('__m));
        let mut this = Self {
            lifetime: lifetime.clone(),
            for_impl: generics.clone(),
            projected: Vec::new(),
            may_hold_references: own.is_some(),
        };
        let fields: Vec<_> = variants.iter().flat_map(|variant| &variant.fields).collect();
        for parameter in &generics.params {
            let argument = match parameter {
                GenericParam::Lifetime(_) => quote!('__at),
                GenericParam::Const(constant) => {
                    let name = &constant.ident;
                    quote!(#name)
                }
                GenericParam::Type(parameter) => this.project(generics, parameter, &fields),
            };
            this.projected.push(argument);
        }
        for Field { text, .. } in fields.iter().filter(|field| field.is_skipped) {
            if generics.type_params().any(|parameter| mentions(text, &parameter.ident.to_string())) {
                let bound = parse_quote!(#text: ::core::marker::Send + ::core::marker::Sync);
                this.for_impl.make_where_clause().predicates.push(bound);
            }
        }
        if own.is_none() {
            this.for_impl.params.insert(0, parse_quote!(#lifetime));
        }
        Ok(this)
    }

    fn project(&mut self, generics: &Generics, parameter: &TypeParam, fields: &[&Field]) -> TokenStream {
        let (name, lifetime) = (&parameter.ident, &self.lifetime);
        if bounds(generics, parameter)
            .any(|bound| matches!(bound, TypeParamBound::Lifetime(bound) if bound.ident == "static"))
        {
            return quote!(#name);
        }
        let predicates = &mut self.for_impl.make_where_clause().predicates;
        let mut users = fields.iter().filter(|field| mentions(&field.text, &name.to_string())).peekable();
        if users.peek().is_some() && users.all(|field| field.is_skipped) {
            predicates.push(parse_quote!(#name: 'static));
            return quote!(#name);
        }
        let is_demanding = |bound: &TypeParamBound| match bound {
            TypeParamBound::Trait(bound) => {
                bound.path.segments.last().is_some_and(|last| IMPLIED.iter().all(|name| last.ident != name))
            }
            _ => false,
        };
        let is_unsized =
            |bound: &TypeParamBound| matches!(bound, TypeParamBound::Trait(bound) if bound.maybe.is_some());
        let is_unsized = bounds(generics, parameter).any(is_unsized);
        if bounds(generics, parameter).any(is_demanding) {
            predicates.push(match is_unsized {
                true => parse_quote!(#name: for<'__any> ::tenure::Object<'__any> + 'static),
                false => parse_quote!(#name: ::tenure::__private::BoundedArgument),
            });
            return quote!(#name);
        }
        let (bound, projection) = if is_unsized {
            (quote!(::tenure::Object<#lifetime>), quote!(ObjectAt))
        } else {
            (quote!(::tenure::Trace<#lifetime>), quote!(At))
        };
        self.may_hold_references = true;
        predicates.push(parse_quote!(#name: #bound));
        quote!(<#name as #bound>::#projection<'__at>)
    }
}

/// Whether an identifier, or a lifetime with its apostrophe, occurs in `text`.
pub fn mentions(text: &impl ToTokens, name: &str) -> bool {
    let mut is_lifetime = false;
    text.to_token_stream().into_iter().any(|token| {
        let is_apostrophe = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '\'');
        match (token, std::mem::replace(&mut is_lifetime, is_apostrophe)) {
            (TokenTree::Group(group), _) => mentions(&group.stream(), name),
            (TokenTree::Ident(word), true) => name.strip_prefix('\'').is_some_and(|name| word == name),
            (TokenTree::Ident(word), false) => word == name,
            _ => false,
        }
    })
}

/// A parameter's bounds, inline and in the `where` clause.
fn bounds<'a>(generics: &'a Generics, parameter: &'a TypeParam) -> impl Iterator<Item = &'a TypeParamBound> {
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let in_clause = predicates.filter_map(|predicate| match predicate {
        WherePredicate::Type(predicate) if matches!(&predicate.bounded_ty, syn::Type::Path(path) if path.path.is_ident(&parameter.ident)) => {
            Some(&predicate.bounds)
        }
        _ => None,
    });
    parameter.bounds.iter().chain(in_clause.flatten())
}
