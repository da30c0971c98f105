//! `#[derive(Trace)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DeriveInput, Error, Field, Fields, Ident, Lifetime, Variant};

use crate::generics::Parameters;

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    refuse_packed(input)?;
    let Parameters { lifetime, for_impl, projected, may_hold_references } = Parameters::new(&input.generics)?;
    let (shape, visits) = match &input.data {
        Data::Struct(data) => of_struct(&data.fields, &lifetime),
        Data::Enum(data) => of_enum(data, &lifetime),
        Data::Union(data) => return Err(Error::new(data.union_token.span, "a union cannot be traced; use an enum")),
    };
    let outline = match &input.data {
        Data::Struct(data) => Some(outline(&data.fields, &lifetime)),
        _ => None,
    };
    let field_check = field_check(&input.data, &lifetime);
    let name = &input.ident;
    let (impl_generics, _, where_clause) = for_impl.split_for_impl();
    let (own_generics, type_generics, own_where_clause) = input.generics.split_for_impl();
    // The two implementations conflict exactly if the type is `Drop`; the trait's name is the error message.
    let drop_check = may_hold_references.then(|| {
        quote! {
            const _: () = {
                trait DropWouldSeeStaleReferences {}
                #[allow(drop_bounds)]
                impl<T: ::core::ops::Drop + ?::core::marker::Sized> DropWouldSeeStaleReferences for T {}
                impl #own_generics DropWouldSeeStaleReferences for #name #type_generics #own_where_clause {}
            };
        }
    });
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #impl_generics ::tenure::Trace<#lifetime> for #name #type_generics #where_clause {
            type At<'__at> = #name<#(#projected),*>;
            const SHAPE: ::tenure::Shape = ::tenure::Shape::LEAF #shape;
            #outline

            #[inline]
            unsafe fn trace(__this: *const Self, __tracer: &mut ::tenure::Tracer<'_>) {
                #field_check
                #[allow(unused_unsafe)]
                unsafe { #visits }
            }
        }
        #drop_check
    })
}

fn refuse_packed(input: &DeriveInput) -> syn::Result<()> {
    let is_packed = |attribute: &&syn::Attribute| {
        let arguments = attribute.meta.require_list().map(|list| list.tokens.to_string());
        attribute.path().is_ident("repr") && arguments.is_ok_and(|arguments| arguments.contains("packed"))
    };
    match input.attrs.iter().find(is_packed) {
        Some(attribute) => Err(Error::new_spanned(
            attribute,
            "a `repr(packed)` type cannot be traced: its references could be misaligned",
        )),
        None => Ok(()),
    }
}

/// A closure that never runs, and compiles only if these are all the fields, aligned, and `Trace` at this very lifetime.
///
/// The text that a derive sees proves none of that: a later attribute may rewrite the item, and a type's elided
/// lifetimes mean something else in an expression.
fn field_check(data: &Data, lifetime: &Lifetime) -> TokenStream {
    let arm = |path: TokenStream, fields: &Fields| {
        let (members, bindings) = (fields.members(), bindings(fields));
        let checks = fields.iter().zip(&bindings).map(|(field, binding)| {
            let check = quote_spanned!(field.ty.span()=> ::tenure::__private::require_trace::<#lifetime, _>);
            quote!(#check(#binding);)
        });
        quote!(#path { #(#members: ref mut #bindings),* } => { #(#checks)* })
    };
    let arms = match data {
        Data::Struct(data) => vec![arm(quote!(Self), &data.fields)],
        Data::Enum(data) => {
            data.variants.iter().map(|Variant { ident, fields, .. }| arm(quote!(Self::#ident), fields)).collect()
        }
        Data::Union(_) => Vec::new(),
    };
    quote!(let _ = |__value: &mut Self| match *__value { #(#arms)* };)
}

fn bindings(fields: &Fields) -> Vec<Ident> {
    (0..fields.len()).map(|index| format_ident!("__field_{index}")).collect()
}

fn shape_of(field: &Field, lifetime: &Lifetime) -> TokenStream {
    let field_type = &field.ty;
    quote_spanned!(field_type.span()=> <#field_type as ::tenure::Trace<#lifetime>>::SHAPE)
}

fn of_struct(fields: &Fields, lifetime: &Lifetime) -> (TokenStream, TokenStream) {
    let members: Vec<_> = fields.members().collect();
    let (shapes, types) = (fields.iter().map(|field| shape_of(field, lifetime)), fields.iter().map(|field| &field.ty));
    (
        quote!(#(.field(::core::mem::offset_of!(Self, #members), #shapes))*),
        quote!(#(__tracer.visit::<#types>(&raw const (*__this).#members);)*),
    )
}

/// The fields' names and places, for heap dumps. It is constant data, and adds no code.
fn outline(fields: &Fields, lifetime: &Lifetime) -> TokenStream {
    let members = fields.iter().zip(fields.members()).enumerate().map(|(index, (field, member))| {
        let name = field.ident.as_ref().map_or_else(|| index.to_string(), |name| name.unraw().to_string());
        let (field_type, shape) = (&field.ty, shape_of(field, lifetime));
        let outline = quote_spanned!(field_type.span()=> <#field_type as ::tenure::Trace<#lifetime>>::OUTLINE);
        quote!(::tenure::__private::Member::new(#name, ::core::mem::offset_of!(Self, #member), #shape, #outline))
    });
    quote!(const OUTLINE: ::tenure::__private::Outline = ::tenure::__private::Outline::Struct(&[#(#members),*]);)
}

fn of_enum(data: &DataEnum, lifetime: &Lifetime) -> (TokenStream, TokenStream) {
    let shapes = data.variants.iter().flat_map(|variant| &variant.fields).map(|field| shape_of(field, lifetime));
    let arms = data.variants.iter().map(|variant| {
        let (name, members, bindings) = (&variant.ident, variant.fields.members(), bindings(&variant.fields));
        let types = variant.fields.iter().map(|field| &field.ty);
        quote!(Self::#name { #(#members: ref #bindings),* } => { #(__tracer.visit::<#types>(&raw const *#bindings);)* })
    });
    (quote!(#(.variant_field(#shapes))*), quote!(match *__this { #(#arms)* }))
}
