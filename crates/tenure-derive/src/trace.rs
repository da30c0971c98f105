//! `#[derive(Trace)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Lifetime, Member, Type, parse_quote};

use crate::fields::{self, Field, Variant, infer_types};
use crate::generics::{Parameters, mentions};
use crate::recursion::Substitution;

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    refuse_packed(input)?;
    let variants = fields::variants(input)?;
    let Parameters { lifetime, for_impl, projected, may_hold_references } =
        Parameters::new(&input.generics, &variants)?;
    let derive = Derive { input, variants: &variants, lifetime: &lifetime, may_hold_references };
    derive.fields().try_for_each(|field| refuse_bound_function(&field.text, &lifetime))?;

    let (shape, confirmation) = derive.shape();
    let (outline, visits, drop_check) = (derive.outline(), derive.visits(), derive.drop_check());
    let (owned, metered) =
        (derive.sum(quote!(owned_bytes), quote!(ref)), derive.sum(quote!(meter_cells), quote!(ref mut)));
    let (name, (impl_generics, _, where_clause), (_, type_generics, _)) =
        (&input.ident, for_impl.split_for_impl(), input.generics.split_for_impl());
    Ok(quote! {
        const _: () = {
            #[allow(unused_imports)]
            use ::tenure::__private::Otherwise as _;

            #[automatically_derived]
            unsafe impl #impl_generics ::tenure::Trace<#lifetime> for #name #type_generics #where_clause {
                type At<'__at> = #name<#(#projected),*>;
                const SHAPE: ::tenure::Shape = #shape;
                #outline

                #[inline]
                fn owned_bytes(__this: &Self) -> ::core::primitive::usize {
                    #owned
                }

                #[inline]
                fn meter_cells(__this: &mut Self) -> ::core::primitive::usize {
                    #metered
                }

                #[inline]
                unsafe fn trace(__this: *const Self, __tracer: &mut ::tenure::Tracer<'_>) {
                    #confirmation
                    #[allow(unused_unsafe)]
                    unsafe { #visits }
                }
            }
            #drop_check
        };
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

/// The compiler refuses it too, but only says that a lifetime is too short.
fn refuse_bound_function(text: &Type, lifetime: &Lifetime) -> syn::Result<()> {
    if matches!(text, Type::FnPtr(_)) && mentions(text, &lifetime.to_string()) {
        let advice = format!(
            "a function in the heap is called at many lifetimes; write `for<'a> fn(..)`, with `'a` for `{lifetime}`"
        );
        return Err(Error::new_spanned(text, advice));
    }
    Ok(())
}

struct Derive<'a> {
    input: &'a DeriveInput,
    variants: &'a [Variant],
    lifetime: &'a Lifetime,
    may_hold_references: bool,
}

impl Derive<'_> {
    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.variants.iter().flat_map(|variant| &variant.fields)
    }

    fn is_struct(&self) -> bool {
        matches!(self.input.data, Data::Struct(_))
    }

    /// The shape of `field`, were it written as `text` and of the type in `inferred`.
    fn shape_of(&self, field: &Field, text: &Type, inferred: impl ToTokens) -> TokenStream {
        let (lifetime, how) = (self.lifetime, treatment(field, text, !self.may_hold_references));
        let mut inferred = inferred.into_token_stream().into_iter().collect::<Vec<_>>();
        inferred.iter_mut().for_each(|token| token.set_span(token.span().located_at(field.text.span())));
        quote_spanned!(field.text.span()=> ::tenure::__private::Fields::<#lifetime>::shape(#how, #(#inferred)*))
    }

    fn compiled_shape_of(&self, field: &Field) -> TokenStream {
        self.shape_of(field, &field.text, &field.inferred)
    }

    /// What is assumed of a field through which the type contains itself; `None` for any other.
    fn assumed_shape_of(&self, field: &Field, stand_in: Type) -> Option<TokenStream> {
        let (owns_references, is_local) = (self.may_hold_references, field.is_local);
        if field.is_recursive {
            return Some(quote!(::tenure::__private::assumed_shape(#owns_references, #is_local)));
        }
        let substitution = Substitution { name: &self.input.ident, stand_in, enters_unknown: owns_references };
        let text = substitution.apply(&field.text).filter(|_| !field.is_skipped)?;
        Some(self.shape_of(field, &text, quote!(&::tenure::__private::Inferred::<#text>::TYPE)))
    }

    fn join(&self, shape_of: impl Fn(&Field) -> TokenStream) -> TokenStream {
        let calls = self.fields().map(|field| match (&field.member, shape_of(field)) {
            (member, shape) if self.is_struct() => quote!(.field(::core::mem::offset_of!(Self, #member), #shape)),
            (_, shape) => quote!(.variant_field(#shape)),
        });
        quote!(::tenure::Shape::LEAF #(#calls)*)
    }

    /// The shape, and for a recursive type the statement that confirms it.
    fn shape(&self) -> (TokenStream, Option<TokenStream>) {
        let (types, lifetime) = (infer_types(self.variants), self.lifetime);
        let compiled = self.join(|field| self.compiled_shape_of(field));
        if !self.fields().any(|field| self.assumed_shape_of(field, parse_quote!(())).is_some()) {
            return (quote!({ #types #compiled }), None);
        }
        let with = |stand_in: Type| {
            self.join(|field| {
                self.assumed_shape_of(field, stand_in.clone()).unwrap_or_else(|| self.compiled_shape_of(field))
            })
        };
        let mut assumed = with(parse_quote!(()));
        if self.may_hold_references {
            let with_reference = with(parse_quote!(::tenure::__private::StandIn<#lifetime>));
            assumed = quote!(::tenure::__private::recursive_shape(#assumed, #with_reference));
        }
        let confirmation = quote! {
            const {
                #types
                ::tenure::__private::confirm_shape(<Self as ::tenure::Trace<#lifetime>>::SHAPE, #compiled)
            };
        };
        (quote!({ #types #assumed }), Some(confirmation))
    }

    /// The names and places of its fields, for heap dumps and paths. No collection reads it.
    fn outline(&self) -> TokenStream {
        let outline = if self.is_struct() { self.struct_outline() } else { self.enum_outline() };
        quote!(const OUTLINE: ::tenure::__private::Outline = ::tenure::__private::Outline::#outline;)
    }

    fn struct_outline(&self) -> TokenStream {
        let (types, lifetime) = (infer_types(self.variants), self.lifetime);
        let members = self.fields().map(|field @ Field { member, inferred, .. }| {
            let (name, shape, how) = (name_of(member), self.compiled_shape_of(field), treatment(field, &field.text, false));
            let place = quote!((#name, ::core::mem::offset_of!(Self, #member), #shape));
            quote_spanned!(field.text.span()=> ::tenure::__private::Fields::<#lifetime>::member(#how, #inferred, #place))
        });
        quote!(Struct(&{ #types [#(#members),*] }))
    }

    fn enum_outline(&self) -> TokenStream {
        let (name, lifetime) = (self.input.ident.unraw().to_string(), self.lifetime);
        let arms = self.variants.iter().map(|variant| {
            let members = variant.fields.iter().map(|field @ Field { member, binding, text, .. }| {
                let (name, how) = (name_of(member), treatment(field, text, false));
                let function = quote_spanned!(text.span()=> ::tenure::__private::Fields::<#lifetime>::variant_member);
                quote!(__each(#function(#how, #binding, #name, __start));)
            });
            let (pattern, name) = (variant.pattern(quote!(ref)), &variant.name);
            quote!(#pattern => { #(#members)* #name })
        });
        quote!(Enum { name: #name, variant: |__start, __each| unsafe { match *__start.cast::<Self>() { #(#arms)* } } })
    }

    fn visits(&self) -> TokenStream {
        let visit = |field: &Field, place: TokenStream| {
            let (lifetime, how) = (self.lifetime, treatment(field, &field.text, false));
            let is_nested = self.may_hold_references && self.assumed_shape_of(field, parse_quote!(())).is_some();
            let name = if is_nested { quote!(visit_nested) } else { quote!(visit) };
            let function = quote_spanned!(field.text.span()=> ::tenure::__private::Fields::<#lifetime>::#name);
            quote!(#function(#how, &raw const #place, __tracer);)
        };
        if self.is_struct() {
            return self.fields().map(|field @ Field { member, .. }| visit(field, quote!((*__this).#member))).collect();
        }
        let arms = self.variants.iter().map(|variant| {
            let visits = variant.fields.iter().map(|field @ Field { binding, .. }| visit(field, quote!(*#binding)));
            let pattern = variant.pattern(quote!(ref));
            quote!(#pattern => { #(#visits)* })
        });
        quote!(match *__this { #(#arms)* })
    }

    /// The sum of what `function` makes of each field, bound in this `mode`.
    fn sum(&self, function: TokenStream, mode: TokenStream) -> TokenStream {
        let arms = self.variants.iter().map(|variant| {
            let terms = variant.fields.iter().map(|field @ Field { binding, text, .. }| {
                let (lifetime, how) = (self.lifetime, treatment(field, text, false));
                quote_spanned!(text.span()=> ::tenure::__private::Fields::<#lifetime>::#function(#how, #binding))
            });
            let pattern = variant.pattern(mode.clone());
            quote!(#pattern => 0usize #(.wrapping_add(#terms))*,)
        });
        quote!(match *__this { #(#arms)* })
    }

    /// The two implementations conflict exactly if the type is `Drop`; the trait's name is the error message.
    fn drop_check(&self) -> Option<TokenStream> {
        let (name, (generics, arguments, where_clause)) = (&self.input.ident, self.input.generics.split_for_impl());
        self.may_hold_references.then(|| {
            quote! {
                trait DropWouldSeeStaleReferences {}
                #[allow(drop_bounds)]
                impl<T: ::core::ops::Drop + ?::core::marker::Sized> DropWouldSeeStaleReferences for T {}
                impl #generics DropWouldSeeStaleReferences for #name #arguments #where_clause {}
            }
        })
    }
}

fn name_of(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

/// Whether a field written as `text` is traced or skipped. Where both are possible, they differ only in detail.
fn treatment(field: &Field, text: &Type, prefers_skipping: bool) -> TokenStream {
    match (field.is_skipped, prefers_skipping) {
        (true, _) => quote!(::tenure::__private::Skipped),
        (false, true) => quote!(::tenure::__private::Choose::<#text>::SKIPPED_IF_POSSIBLE),
        (false, false) => quote!(::tenure::__private::Choose::<#text>::TRACED_IF_POSSIBLE),
    }
}
