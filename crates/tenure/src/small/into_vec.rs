//! Filling a `Vec` from an iterator. The standard library's way takes some hundred bytes for each iterator, to size the
//! vector beforehand, so a small build only pushes.

use super::IS_SMALL;

pub(crate) trait IntoVec: Iterator + Sized {
    #[inline(always)]
    fn collect_vec(self) -> Vec<Self::Item> {
        if !IS_SMALL {
            return self.collect();
        }
        let mut items = Vec::new();
        self.append_to(&mut items);
        items
    }

    #[inline(always)]
    fn append_to(self, items: &mut Vec<Self::Item>) {
        if IS_SMALL { self.for_each(|item| items.push(item)) } else { items.extend(self) }
    }
}

impl<I: Iterator> IntoVec for I {}
