//! A type's generic parameters, as an implementation of `Trace` sees them.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, GenericParam, Generics, Lifetime, TypeParam, TypeParamBound, WherePredicate, parse_quote};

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
    pub fn new(generics: &Generics) -> syn::Result<Self> {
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
        for parameter in &generics.params {
            let argument = match parameter {
                GenericParam::Lifetime(_) => quote!('__at),
                GenericParam::Const(constant) => {
                    let name = &constant.ident;
                    quote!(#name)
                }
                GenericParam::Type(parameter) => this.project(generics, parameter),
            };
            this.projected.push(argument);
        }
        if own.is_none() {
            this.for_impl.params.insert(0, parse_quote!(#lifetime));
        }
        Ok(this)
    }

    fn project(&mut self, generics: &Generics, parameter: &TypeParam) -> TokenStream {
        let (name, lifetime) = (&parameter.ident, &self.lifetime);
        if bounds(generics, parameter)
            .any(|bound| matches!(bound, TypeParamBound::Lifetime(bound) if bound.ident == "static"))
        {
            return quote!(#name);
        }
        let is_unsized =
            |bound: &TypeParamBound| matches!(bound, TypeParamBound::Trait(bound) if bound.maybe.is_some());
        let (bound, projection) = if bounds(generics, parameter).any(is_unsized) {
            (quote!(::tenure::Object<#lifetime>), quote!(ObjectAt))
        } else {
            (quote!(::tenure::Trace<#lifetime>), quote!(At))
        };
        self.may_hold_references = true;
        self.for_impl.make_where_clause().predicates.push(parse_quote!(#name: #bound));
        quote!(<#name as #bound>::#projection<'__at>)
    }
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
