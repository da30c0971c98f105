//! `#[derive(Pack)]`. The encoding is chosen by the compiler from the compiled fields' types, so aliases work.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error};

use crate::fields::{self, Field, Variant, infer_types};
use crate::generics::Parameters;

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    if !matches!(&input.data, Data::Enum(data) if !data.variants.is_empty()) {
        return Err(Error::new_spanned(&input.ident, "only an enum with variants can be packed"));
    }
    let variants = fields::variants(input)?;
    let Parameters { lifetime, for_impl, .. } = Parameters::new(&input.generics, &variants)?;
    let (all, payload) = (quote!(<Self as ::tenure::Pack<#lifetime>>::CLASSES), quote!(::tenure::__private::Payload));
    let (mut classes, mut packing, mut unpacking) = (Vec::new(), Vec::new(), Vec::new());
    for (index, variant @ Variant { path, fields, .. }) in variants.iter().enumerate() {
        // Without the parentheses, a match arm would end at the block.
        let tag = quote!((const { ::tenure::__private::Class::tag(#all, #index) }));
        let (class, bits, test, value) = match &fields[..] {
            [] => (quote!(::tenure::__private::Class::Small), tag.clone(), quote!(__bits == #tag), quote!(#path {})),
            [Field { member, binding, inferred, text, .. }] => (
                quote_spanned!(text.span()=> ::tenure::__private::class_of(#inferred)),
                quote!(#tag | #payload::to_bits(#binding)),
                quote!(::tenure::__private::Class::matches(const { #all[#index] }, #tag, __bits)),
                quote!(#path { #member: unsafe { #payload::from_bits(__bits) } }),
            ),
            [_, Field { text, .. }, ..] => {
                let advice = "a packed variant has at most one field; allocate several as an object";
                return Err(Error::new_spanned(text, advice));
            }
        };
        let pattern = variant.pattern(TokenStream::new());
        classes.push(class);
        packing.push(quote!(#pattern => #bits));
        unpacking.push(if index + 1 == variants.len() { quote!({ #value }) } else { quote!(if #test { #value } else) });
    }

    let (name, (impl_generics, _, where_clause), (_, type_generics, _)) =
        (&input.ident, for_impl.split_for_impl(), input.generics.split_for_impl());
    let types = infer_types(&variants);
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #impl_generics ::tenure::Pack<#lifetime> for #name #type_generics #where_clause {
            const CLASSES: &'static [::tenure::__private::Class] = &{ #types [#(#classes),*] };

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
