//! What `define-record-type` expands into.

use tenure::Gc;

use super::define::{MANY, leaf};
use crate::value::fault::Fault;
use crate::value::primitive::{Outcome, Primitive};
use crate::value::{self, Expect, RecordType, Slot, Value, Word};

pub static TABLE: &[Primitive] = &[
    leaf("%make-record-type", 1..=1, |m, a| {
        Ok(Value::RecordType(m.try_alloc(RecordType { name: a[0].symbol()? })?).word())
    }),
    leaf("%record", 1..=MANY, |m, a| {
        Ok(Value::Record(m.try_alloc_tailed(a[0].record_type()?, a.len() - 1, |index| Slot::new(a[index + 1]))?).word())
    }),
    leaf("%record?", 2..=2, |_, a| Ok(value::boolean(fields(a[0], a[1]).is_some()))),
    leaf("%record-ref", 3..=3, |m, a| Ok(field(a[0], a[1], a[2].length()?)?.get(m))),
    leaf("%record-set!", 4..=4, |m, a| {
        field(a[0], a[1], a[2].length()?)?.set(m, a[3]);
        Ok(value::unspecified())
    }),
];

#[inline(always)]
fn fields<'m>(record: Word<'m>, kind: Word<'m>) -> Option<&'m [Slot<'m>]> {
    match record.unpack() {
        Value::Record(record) if Value::RecordType(record.head).word().is(kind) => Some(&Gc::as_ref(record).tail),
        _ => None,
    }
}

#[inline(always)]
pub fn field<'m>(record: Word<'m>, kind: Word<'m>, index: usize) -> Outcome<'m, &'m Slot<'m>> {
    fields(record, kind).and_then(|fields| fields.get(index)).ok_or_else(|| wrong_type(record, kind))
}

#[cold]
fn wrong_type<'m>(record: Word<'m>, kind: Word<'m>) -> Fault<'m> {
    kind.record_type()
        .map_or_else(|fault| fault, |kind| Fault::expected(&format!("a record of type {}", &*kind.name), record))
}
