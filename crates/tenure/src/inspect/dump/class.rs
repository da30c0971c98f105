//! How the objects of one type appear as a Java class.
//!
//! Names come from the type's outline, but references always come from the collector's own scan, so a type that says
//! nothing about itself loses none. A member that holds references becomes a *group*: as many fields as the most slots
//! that any live object has in it, or, if those are many, one field that leads to an array.
//!
//! An object that is an enum has a class for each variant. An enum inside one has a field that leads to a constant, as
//! in Java, whose class names the variant.

use super::records::{Basic, Id};
use crate::address::WORD;
use crate::inspect::walk::type_name;
use crate::object::{
    Descriptor, Kind, LockedCell, Member, Number, ObjectRef, Outline, Slot, Values, VariantFn, Visitor,
};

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

/// Which of a head's slots a group has.
#[derive(Clone, Copy)]
enum Extent {
    /// Those of a field of the value at this offset in the object.
    Member(Member, usize),
    /// The one at this offset in the object.
    Slot(usize),
    /// All that no group names.
    Rest,
}

pub(super) struct Group {
    name: String,
    extent: Extent,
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

pub(super) struct EnumField {
    name: String,
    offset: usize,
    type_name: &'static str,
    variant: VariantFn,
}

impl EnumField {
    /// The names of the enum and of the variant.
    ///
    /// # Safety
    /// The object is of the field's class, and no thread is writing it.
    pub unsafe fn read(&self, object: ObjectRef) -> (&'static str, &'static str) {
        // SAFETY: by the caller.
        (self.type_name, unsafe { (self.variant)((object.address() + self.offset).pointer(), &mut |_| {}) })
    }
}

/// The classes of one type: its own, and one for each variant that has been met, if its objects are enums.
pub(super) struct Family {
    pub classes: Vec<Class>,
    variant: Option<VariantFn>,
}

impl Family {
    pub fn new(descriptor: &'static Descriptor) -> Self {
        let is_plain =
            |head_name: fn() -> &'static str| descriptor.kind == Kind::Strong && head_name() == descriptor.name();
        let variant = match descriptor.contents.map(|contents| (contents.head, contents.head_name)) {
            Some((Outline::Enum { variant, .. }, head_name)) if is_plain(head_name) => Some(variant),
            _ => None,
        };
        Self { classes: vec![Class::new(descriptor, None)], variant }
    }

    /// # Safety
    /// The object is of this type, and if it `is_readable`, no thread is writing it.
    pub unsafe fn class_of(&mut self, object: ObjectRef, is_readable: bool) -> &mut Class {
        let descriptor = self.classes[0].descriptor;
        let Some(variant) = self.variant.filter(|_| is_readable) else { return &mut self.classes[0] };
        // SAFETY: by the caller.
        let read = |each: &mut dyn FnMut(Member)| unsafe {
            variant((object.address() + descriptor.head_offset).pointer(), each)
        };
        let name = read(&mut |_| {});
        let index = self.classes.iter().position(|class| class.variant == Some(name)).unwrap_or_else(|| {
            let mut members = Vec::new();
            read(&mut |member| members.push(member));
            self.classes.push(Class::new(descriptor, Some((name, &members))));
            self.classes.len() - 1
        });
        &mut self.classes[index]
    }
}

pub(super) struct Class {
    pub id: Id,
    pub descriptor: &'static Descriptor,
    variant: Option<&'static str>,
    pub form: Form,
    pub numbers: Vec<NumberField>,
    pub enums: Vec<EnumField>,
    pub groups: Vec<Group>,
}

impl Class {
    fn new(descriptor: &'static Descriptor, variant: Option<(&'static str, &[Member])>) -> Self {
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
        let prefix = match descriptor.kind {
            Kind::Strong if descriptor.is_array => "head",
            Kind::Strong => "",
            Kind::Weak | Kind::Soft => "value",
        };
        let (numbers, enums, groups) = Default::default();
        let mut class =
            Self { id: Id::NULL, descriptor, variant: variant.map(|(name, _)| name), form, numbers, enums, groups };
        let (offset, rest) = (descriptor.head_offset, descriptor.head.has_references().then_some(Extent::Rest));
        match variant {
            Some((_, members)) => class.add_members(prefix, offset, members),
            None if descriptor.slot_names.is_empty() => class.add(prefix.to_owned(), offset, head, rest),
            None => {
                let named = descriptor.slot_names.iter().map(|(offset, name)| (name.clone(), Extent::Slot(*offset)));
                let all = named.chain([("reference".to_owned(), Extent::Rest)]);
                class.groups.extend(all.map(|(name, extent)| Group { name, extent, width: 0 }));
            }
        }
        if class.numbers.len() + class.enums.len() + class.groups.len() > MOST_MEMBERS {
            (class.numbers, class.enums, class.groups) = Default::default();
            class.add(prefix.to_owned(), offset, Outline::Opaque, rest);
        }
        class
    }

    fn add_members(&mut self, path: &str, start: usize, members: &[Member]) {
        for member in members {
            let path = if path.is_empty() { member.name.to_owned() } else { format!("{path}.{}", member.name) };
            self.add(
                path,
                start + member.offset,
                member.outline,
                member.has_references.then_some(Extent::Member(*member, start)),
            );
        }
    }

    /// Adds a value, which has an `extent` if it has references.
    fn add(&mut self, path: String, offset: usize, outline: Outline, extent: Option<Extent>) {
        let name_or = |default: &str| if path.is_empty() { default.to_owned() } else { path.clone() };
        match outline {
            Outline::Struct(members) => return self.add_members(&path, offset, members),
            Outline::Number(number) => self.numbers.push(NumberField { name: name_or("value"), offset, number }),
            Outline::Enum { name: type_name, variant } => {
                self.enums.push(EnumField { name: name_or("value") + ".variant", offset, type_name, variant });
            }
            Outline::Opaque => {}
        }
        self.groups.extend(extent.map(|extent| Group { name: name_or("reference"), extent, width: 1 }));
    }

    /// Widens the groups to fit an object. `counts` is scratch space.
    pub fn fit(&mut self, object: ObjectRef, counts: &mut Vec<usize>) {
        counts.clear();
        counts.resize(self.groups.len(), 0);
        self.scan_head(object, |group, _| counts[group] += 1);
        self.groups.iter_mut().zip(counts).for_each(|(group, count)| group.width = group.width.max(*count));
    }

    /// Visits each slot of the object's head, with the index of its group. A weak slot is `None`, and a weak object's key
    /// is in no group.
    pub fn scan_head(&self, object: ObjectRef, mut visit: impl FnMut(usize, Option<Slot>)) {
        let start = object.address();
        // A dead key's value is stale.
        if self.descriptor.kind != Kind::Strong && object.key_slot().is_null() {
            return;
        }
        for (index, group) in self.groups.iter().enumerate() {
            match group.extent {
                Extent::Member(member, offset) => {
                    let visitor = &mut HeadSlots(|slot, is_strong: bool| visit(index, is_strong.then_some(slot)));
                    // SAFETY: the class is the object's, and this is a pause.
                    unsafe { member.scan(start + offset, visitor) };
                }
                Extent::Slot(_) => {}
                Extent::Rest => {
                    let sort = |slot: Slot, is_strong: bool| {
                        let is_it =
                            |group: &Group| matches!(group.extent, Extent::Slot(at) if slot.address() - start == at);
                        if self.descriptor.kind == Kind::Strong || slot.address() != object.key_slot().address() {
                            let named = (slot.address() >= start).then(|| self.groups.iter().position(is_it)).flatten();
                            visit(named.unwrap_or(index), is_strong.then_some(slot));
                        }
                    };
                    object.scan(self.descriptor, &mut HeadSlots(sort));
                }
            }
        }
    }

    /// The name in Java's spelling, in which a bracket at the start means an array.
    pub fn name(&self) -> String {
        let name = type_name(self.descriptor) + &self.variant.map_or(String::new(), |name| format!("::{name}"));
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

    /// The fields in the order of an instance's values: numbers, enums, groups, elements.
    pub fn fields(&self) -> Vec<(String, Basic)> {
        let mut fields: Vec<_> =
            self.numbers.iter().map(|field| (field.name.clone(), Basic::of_field(field.number))).collect();
        fields.extend(self.enums.iter().map(|field| (field.name.clone(), Basic::Reference)));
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

/// Reports each slot outside the elements, and whether it is strong.
struct HeadSlots<F>(F);

impl<F: FnMut(Slot, bool)> Visitor for HeadSlots<F> {
    fn slot(&mut self, slot: Slot) {
        self.0(slot, true);
    }

    fn weak_slot(&mut self, slot: Slot) {
        self.0(slot, false);
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.scan(self);
    }

    fn values(&mut self, values: Values) {
        values.scan(0..values.count, self);
    }

    fn elements(&mut self, _: ObjectRef, _: &Descriptor) {}
}
