//! How the objects of one type appear as a Java class.
//!
//! Names come from the type's outline, but references always come from the collector's own scan, so a type that says
//! nothing about itself loses none. A member that holds references becomes a *group*: as many fields as the most slots
//! that any live object has in it, or, if those are many, one field that leads to an array.

use super::records::{Basic, Id};
use crate::address::{Address, WORD};
use crate::inspect::walk::type_name;
use crate::object::{Descriptor, EachSlot, Kind, LockedCell, Number, ObjectRef, Outline, Slot, Visitor};

/// The most slots of one member that get a field each.
const WIDEST_GROUP: usize = 16;
/// A type with more members goes without names, since a class has at most 65,535 fields.
const MOST_MEMBERS: usize = 4000;

/// What an array's elements become.
#[derive(Debug, Clone, Copy)]
pub(super) enum Elements {
    References,
    Numbers(Number),
    /// Zero bytes that stand for their size. Their own bytes may be padding, which must not be read.
    Opaque,
}

/// The kind of entry that an object becomes.
#[derive(Debug, Clone, Copy)]
pub(super) enum Form {
    /// An instance, with a field that leads to its elements if it has any.
    Instance(Option<Elements>),
    Array(Elements),
}

/// The slots from `offset` in the object up to the next group.
pub(super) struct Group {
    name: String,
    offset: usize,
    pub width: usize,
}

impl Group {
    pub fn is_array(&self) -> bool {
        self.width > WIDEST_GROUP
    }

    pub fn field_count(&self) -> usize {
        if self.is_array() { 1 } else { self.width }
    }
}

pub(super) struct NumberField {
    name: String,
    pub offset: usize,
    pub number: Number,
}

pub(super) struct Class {
    pub id: Id,
    pub descriptor: &'static Descriptor,
    pub form: Form,
    pub numbers: Vec<NumberField>,
    /// In the order of their offsets.
    pub groups: Vec<Group>,
}

impl Class {
    pub fn new(descriptor: &'static Descriptor) -> Self {
        let outlines = descriptor.contents.map(|contents| (contents.head, contents.element));
        let (head, element) = outlines.unwrap_or((Outline::Opaque, Outline::Opaque));
        let elements = match element {
            _ if descriptor.element.has_references() => Elements::References,
            Outline::Number(number) => Elements::Numbers(number),
            _ => Elements::Opaque,
        };
        // An array of numbers has no class of its own, so only a slice can do without its name.
        let form = match elements {
            _ if !descriptor.is_array => Form::Instance(None),
            Elements::References if descriptor.head.size == 0 && !descriptor.head_traces_elements => {
                Form::Array(elements)
            }
            Elements::Numbers(_) if descriptor.name().starts_with('[') => Form::Array(elements),
            _ => Form::Instance(Some(elements)),
        };
        let with_head = |outline| {
            let mut class = Self { id: Id::NULL, descriptor, form, numbers: Vec::new(), groups: Vec::new() };
            let prefix = match descriptor.kind {
                Kind::Strong if descriptor.is_array => "head",
                Kind::Strong => "",
                Kind::Weak | Kind::Soft => "value",
            };
            class.add_member(prefix.to_owned(), descriptor.head_offset, descriptor.head.has_references(), outline);
            class.groups.sort_by_key(|group| group.offset);
            class
        };
        Some(with_head(head))
            .filter(|class| class.numbers.len() + class.groups.len() <= MOST_MEMBERS)
            .unwrap_or_else(|| with_head(Outline::Opaque))
    }

    fn add_member(&mut self, path: String, offset: usize, has_references: bool, outline: Outline) {
        let name_or = |default: &str| if path.is_empty() { default.to_owned() } else { path.clone() };
        match outline {
            Outline::Struct(members) => {
                for member in members {
                    let path = if path.is_empty() { member.name.to_owned() } else { format!("{path}.{}", member.name) };
                    self.add_member(path, offset + member.offset, member.has_references, member.outline);
                }
            }
            Outline::Number(number) => self.numbers.push(NumberField { name: name_or("value"), offset, number }),
            Outline::Opaque if has_references => {
                self.groups.push(Group { name: name_or("reference"), offset, width: 1 });
            }
            Outline::Opaque => {}
        }
    }

    /// Widens the groups to fit an object. `counts` is scratch space.
    pub fn fit(&mut self, object: ObjectRef, counts: &mut Vec<usize>) {
        counts.clear();
        counts.resize(self.groups.len(), 0);
        self.scan_head(object, |group, _| counts[group] += 1);
        self.groups.iter_mut().zip(counts).for_each(|(group, count)| group.width = group.width.max(*count));
    }

    /// Visits each slot of the object's head, with the index of its group. A weak object's key is in none.
    pub fn scan_head(&self, object: ObjectRef, mut visit: impl FnMut(usize, Slot)) {
        let sort = |anchor: Address, slot| {
            let offset = anchor - object.address();
            if let Some(group) = self.groups.partition_point(|group| group.offset <= offset).checked_sub(1) {
                visit(group, slot);
            }
        };
        object.scan(self.descriptor, &mut Anchored(sort));
    }

    /// The name in Java's spelling, in which a bracket at the start means an array.
    pub fn name(&self) -> String {
        let name = type_name(self.descriptor);
        let inside = name.strip_prefix('[').map(|rest| rest.strip_suffix(']').unwrap_or(rest));
        match (self.form, inside) {
            (Form::Array(_), _) => format!("[L{};", inside.unwrap_or(&name)),
            (Form::Instance(Some(_)), Some(inside)) => format!("slice<{inside}>"),
            (Form::Instance(None), Some(inside)) => format!("array<{inside}>"),
            (Form::Instance(_), None) => name,
        }
    }

    pub fn instance_size(&self) -> usize {
        self.descriptor.fixed_size.next_multiple_of(WORD)
    }

    /// The fields in the order of an instance's values: numbers, groups, elements.
    pub fn fields(&self) -> Vec<(String, Basic)> {
        let mut fields: Vec<_> =
            self.numbers.iter().map(|field| (field.name.clone(), Basic::of_field(field.number))).collect();
        for group in &self.groups {
            match group.field_count() {
                1 => fields.push((group.name.clone(), Basic::Reference)),
                count => fields.extend((0..count).map(|index| (format!("{}[{index}]", group.name), Basic::Reference))),
            }
        }
        if let Form::Instance(Some(_)) = self.form {
            fields.extend([("length".to_owned(), Basic::Long), ("elements".to_owned(), Basic::Reference)]);
        }
        fields
    }
}

/// Reports each slot outside the elements, with the address in the object that stands for it.
struct Anchored<F>(F);

impl<F: FnMut(Address, Slot)> Visitor for Anchored<F> {
    fn slot(&mut self, slot: Slot) {
        self.0(slot.address(), slot);
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.contents.scan(&mut EachSlot(|slot| self.0(cell.card().address(), slot)));
    }

    fn elements(&mut self, _: ObjectRef, _: &Descriptor) {}
}
