//! `#[derive(Pack)]`. The encoding is chosen by the compiler from the fields' types, so aliases work.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Type, Variant, parse_quote};

use crate::generics::Parameters;

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let variants = match &input.data {
        Data::Enum(data) if !data.variants.is_empty() => &data.variants,
        _ => return Err(Error::new_spanned(&input.ident, "only an enum with variants can be packed")),
    };
    let types = variants.iter().map(payload_type).collect::<syn::Result<Vec<_>>>()?;
    let payloads: Vec<_> = types.iter().map(|payload| quote!(<#payload as ::tenure::__private::Payload>)).collect();
    let (mut packing, mut unpacking) = (Vec::new(), Vec::new());
    for (index, (variant, payload)) in variants.iter().zip(&payloads).enumerate() {
        let name = &variant.ident;
        // Without the parentheses, a match arm would end at the block.
        let tag = quote!((const { ::tenure::__private::Class::tag(&[#(#payloads::CLASS),*], #index) }));
        let (pattern, bits, value) = match variant.fields.members().next() {
            Some(member) => (
                quote!(Self::#name { #member: __value }),
                quote!(#tag | #payload::to_bits(__value)),
                quote!(Self::#name { #member: unsafe { #payload::from_bits(__bits) } }),
            ),
            None => (quote!(Self::#name {}), tag.clone(), quote!(Self::#name {})),
        };
        packing.push(quote!(#pattern => #bits));
        let test = if variant.fields.is_empty() {
            quote!(__bits == #tag)
        } else {
            quote!(#payload::CLASS.matches(#tag, __bits))
        };
        unpacking.push(if index + 1 == variants.len() { quote!({ #value }) } else { quote!(if #test { #value } else) });
    }

    let Parameters { lifetime, for_impl, .. } = Parameters::new(&input.generics)?;
    let (name, (impl_generics, _, where_clause), (_, type_generics, _)) =
        (&input.ident, for_impl.split_for_impl(), input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #impl_generics ::tenure::Pack<#lifetime> for #name #type_generics #where_clause {
            #[inline(always)]
            fn pack(self) -> ::core::primitive::u64 {
                match self { #(#packing),* }
            }

            #[inline(always)]
            unsafe fn unpack(__bits: ::core::primitive::u64) -> Self {
                #(#unpacking)*
            }
        }
    })
}

fn payload_type(variant: &Variant) -> syn::Result<Type> {
    match variant.fields.iter().collect::<Vec<_>>()[..] {
        [] => Ok(parse_quote!(())),
        [field] => Ok(field.ty.clone()),
        _ => Err(Error::new_spanned(variant, "a packed variant has at most one field; allocate several as an object")),
    }
}
