//! A type's variants and fields, and how generated code learns their compiled types.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Ident, Member, Type};

/// A struct, or one variant of an enum.
pub struct Variant {
    pub name: String,
    pub path: TokenStream,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub member: Member,
    /// The type as it was written, which may only guide the choice of what the compiler then checks.
    pub text: Type,
    /// What a pattern binds it to, and the variable that [`infer_types`] gives its type.
    pub binding: Ident,
    pub inferred: Ident,
    pub is_skipped: bool,
    pub is_recursive: bool,
    pub is_local: bool,
}

pub fn variants(input: &DeriveInput) -> syn::Result<Vec<Variant>> {
    let mut count = 0..;
    let mut variant = |name: &Ident, path, fields: &syn::Fields| {
        let fields = fields.iter().zip(fields.members()).zip(&mut count);
        let fields = fields.map(|((field, member), number)| Field::new(field, member, number));
        Ok(Variant { name: name.unraw().to_string(), path, fields: fields.collect::<syn::Result<_>>()? })
    };
    refuse_attribute(&input.attrs)?;
    match &input.data {
        Data::Struct(data) => Ok(vec![variant(&input.ident, quote!(Self), &data.fields)?]),
        Data::Enum(data) => {
            let variants = data.variants.iter().map(|syn::Variant { ident, fields, attrs, .. }| {
                refuse_attribute(attrs)?;
                variant(ident, quote!(Self::#ident), fields)
            });
            variants.collect()
        }
        Data::Union(data) => Err(Error::new(data.union_token.span, "a union cannot be traced; use an enum")),
    }
}

fn refuse_attribute(attributes: &[syn::Attribute]) -> syn::Result<()> {
    let misplaced = attributes.iter().find(|attribute| attribute.path().is_ident("trace"));
    misplaced.map_or(Ok(()), |attribute| Err(Error::new_spanned(attribute, "`#[trace(..)]` goes on a field")))
}

impl Field {
    fn new(field: &syn::Field, member: Member, number: usize) -> syn::Result<Self> {
        const USAGE: &str = "write `#[trace(skip)]`, `#[trace(recursive)]` or `#[trace(recursive, local)]`";
        let [mut is_skipped, mut is_recursive, mut is_local] = [false; 3];
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("trace")) {
            attribute.parse_nested_meta(|word| {
                match word.path.get_ident().map(Ident::to_string).as_deref() {
                    Some("skip") => is_skipped = true,
                    Some("recursive") => is_recursive = true,
                    Some("local") => is_local = true,
                    _ => return Err(word.error(USAGE)),
                }
                Ok(())
            })?;
            if is_skipped == is_recursive || is_skipped && is_local {
                return Err(Error::new_spanned(attribute, USAGE));
            }
        }
        let (binding, inferred) = (format_ident!("__field_{number}"), format_ident!("__type_{number}"));
        Ok(Self { member, text: field.ty.clone(), binding, inferred, is_skipped, is_recursive, is_local })
    }
}

impl Variant {
    /// A pattern that names every field, and binds each in this `mode`.
    pub fn pattern(&self, mode: TokenStream) -> TokenStream {
        let fields = self.fields.iter().map(|Field { member, binding, .. }| quote!(#member: #mode #binding));
        let path = &self.path;
        quote!(#path { #(#fields),* })
    }
}

/// Statements for a constant, which declare each field's `inferred`.
///
/// They compile only if these are all the fields, and are aligned. A constant is not an unsafe context, so they do not
/// if the type is a union.
pub fn infer_types(variants: &[Variant]) -> TokenStream {
    let names = variants.iter().flat_map(|variant| &variant.fields).map(|field| &field.inferred);
    let arms = variants.iter().map(|variant| {
        let pattern = variant.pattern(quote!(ref mut));
        let calls = variant
            .fields
            .iter()
            .map(|Field { inferred, binding, .. }| quote!(::tenure::__private::Inferred::is(#inferred, #binding);));
        quote!(#pattern => { #(#calls)* })
    });
    quote! {
        #(let #names = &::tenure::__private::Inferred::TYPE;)*
        if let ::core::option::Option::Some(__value) = ::core::option::Option::None::<&mut Self> {
            match *__value { #(#arms)* }
        }
    }
}
