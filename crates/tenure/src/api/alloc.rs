//! Allocation. It takes `&Mutator`, so it never collects, and every reference in hand stays valid.
//!
//! The fast path is a bump, a compare, a prefetch, and one store for each word of the object. Nothing is zeroed first.

use std::any::type_name;
use std::convert::Infallible;
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use super::{Gc, Mutator, Object, Tailed};
use crate::address::{Address, Span, WORD};
use crate::error::{OutOfMemory, Reason};
use crate::mutator::Tlab;
use crate::object::{
    self, ARRAY_PAYLOAD, Confinement, Contents, Descriptor, Header, Kind, ObjectRef, Part, Placing, Trace, TypeName,
};
use crate::small::optional;

/// Up to this length an array is filled store by store. That saves calling `memset` or `memcpy`, but is slower for
/// many.
const SHORT_ARRAY: usize = 8;

/// What an allocation does when the heap is full: panic, or return the error.
pub(crate) trait Failure: Sized {
    fn of(error: OutOfMemory) -> Self;
}

impl Failure for OutOfMemory {
    fn of(error: OutOfMemory) -> Self {
        error
    }
}

impl Failure for Infallible {
    fn of(error: OutOfMemory) -> Self {
        panic!("{error}")
    }
}

/// The descriptor of objects of type `O` that hold one `T`, `offset` bytes from their start.
pub(super) const fn describe<'m, O: ?Sized + Object<'m>, T: Trace<'m>>(kind: Kind, offset: usize) -> Descriptor {
    Descriptor::fixed(TypeName::Rust(type_name::<O>), kind, offset, Part::of_whole::<T>())
        .aligning(offset, align_of::<T>())
        .containing(Contents::of::<T, ()>())
        .identified_as::<O::ObjectAt<'static>>()
}

pub(super) const fn describe_array<'m, O: ?Sized + Object<'m>, H: Trace<'m>, T: Trace<'m>>() -> Descriptor {
    assert!(
        align_of::<H>() <= WORD || size_of::<T>().is_multiple_of(align_of::<H>()),
        "the elements after a head that is aligned to 16 bytes must be a multiple of 16 bytes each"
    );
    Descriptor::array(TypeName::Rust(type_name::<O>), Part::of::<H>(), Part::of::<T>(), align_of::<T>())
        .aligning(ARRAY_PAYLOAD, align_of::<(H, T)>())
        .containing(Contents::of::<H, T>())
        .identified_as::<O::ObjectAt<'static>>()
}

impl Mutator {
    /// Allocates an object.
    ///
    /// # Panics
    /// If the heap is at its limit, which cannot happen within [`CREDIT`](Self::CREDIT) bytes of a safepoint.
    #[inline(always)]
    pub fn alloc<'m, T: Trace<'m>>(&'m self, value: T) -> Gc<'m, T> {
        let Ok(object) = self.alloc_value::<T, Infallible>(value);
        object
    }

    /// As [`alloc`](Self::alloc).
    ///
    /// # Errors
    /// If the heap is at its limit; see [`retry`](Self::retry).
    #[inline(always)]
    pub fn try_alloc<'m, T: Trace<'m>>(&'m self, value: T) -> Result<Gc<'m, T>, OutOfMemory> {
        self.alloc_value(value)
    }

    /// Allocates a slice from a function of the index, which may itself allocate.
    ///
    /// # Panics
    /// If the heap is at its limit.
    #[inline(always)]
    pub fn alloc_slice<'m, T: Trace<'m>>(&'m self, length: usize, element: impl FnMut(usize) -> T) -> Gc<'m, [T]> {
        // SAFETY: a slice is an array without a head.
        let Ok(slice) = unsafe { self.alloc_array::<[T], (), T, Infallible>((), length, element) };
        slice
    }

    /// As [`alloc_slice`](Self::alloc_slice).
    ///
    /// # Errors
    /// If the heap is at its limit.
    #[inline(always)]
    pub fn try_alloc_slice<'m, T: Trace<'m>>(
        &'m self,
        length: usize,
        element: impl FnMut(usize) -> T,
    ) -> Result<Gc<'m, [T]>, OutOfMemory> {
        // SAFETY: a slice is an array without a head.
        unsafe { self.alloc_array((), length, element) }
    }

    /// Allocates a head and a slice as one object.
    ///
    /// # Panics
    /// If the heap is at its limit.
    #[inline(always)]
    pub fn alloc_tailed<'m, H: Trace<'m>, T: Trace<'m>>(
        &'m self,
        head: H,
        length: usize,
        element: impl FnMut(usize) -> T,
    ) -> Gc<'m, Tailed<H, T>> {
        // SAFETY: that is what a `Tailed` is.
        let Ok(object) = unsafe { self.alloc_array::<_, H, T, Infallible>(head, length, element) };
        object
    }

    /// As [`alloc_tailed`](Self::alloc_tailed).
    ///
    /// # Errors
    /// If the heap is at its limit.
    #[inline(always)]
    pub fn try_alloc_tailed<'m, H: Trace<'m>, T: Trace<'m>>(
        &'m self,
        head: H,
        length: usize,
        element: impl FnMut(usize) -> T,
    ) -> Result<Gc<'m, Tailed<H, T>>, OutOfMemory> {
        // SAFETY: that is what a `Tailed` is.
        unsafe { self.alloc_array(head, length, element) }
    }

    /// Refuses a value that this heap's other threads could reach. For any other type it compiles to nothing.
    #[inline(always)]
    pub(super) fn admit(&self, confinement: Confinement, name: fn() -> &'static str) {
        #[cold]
        #[inline(never)]
        fn refuse(confinement: Confinement, name: &str) -> ! {
            let or = if confinement == Confinement::OneAtATime { " or `build_exclusive`" } else { "" };
            panic!("`{name}` is local, and other threads may enter this heap; make it with `build_local`{or}");
        }
        if !self.active.confinement.covers(confinement) {
            refuse(confinement, name());
        }
    }

    /// Memory for an object of this type, once the heap has admitted it.
    #[inline(always)]
    fn allocate_typed<E: Failure>(&self, descriptor: &Descriptor, size: usize) -> Result<Address, E> {
        if let TypeName::Rust(name) = descriptor.name {
            self.admit(descriptor.confinement(), name);
        }
        // SAFETY: the memory is new.
        self.allocate(descriptor.room_for(size)).map(|memory| unsafe { descriptor.place_in(memory, size) })
    }

    /// Memory for an object, which the caller must fill before the next safepoint. `size` is whole words.
    #[inline(always)]
    pub(crate) fn allocate<E: Failure>(&self, size: usize) -> Result<Address, E> {
        match self.local().tlab.allocate(size) {
            Some(address) => Ok(address),
            None => self.allocate_slowly(size),
        }
    }

    /// As `allocate`, for an object without elements.
    #[inline(always)]
    pub(super) fn allocate_fixed<E: Failure>(&self, descriptor: &Descriptor) -> Result<Address, E> {
        self.allocate_typed(descriptor, descriptor.fixed_size)
            .inspect(|&address| Tlab::prefetch_lines_beyond(address, descriptor.fixed_size))
    }

    #[cold]
    #[inline(never)]
    fn allocate_slowly<E: Failure>(&self, size: usize) -> Result<Address, E> {
        let runtime = self.runtime();
        if !self.local().has_reserved(size) {
            runtime.note_request(self.local(), size);
        }
        let error = || E::of(OutOfMemory::new(size, runtime.world.max_heap(), Reason::NotCollected));
        self.local().allocate_slowly(runtime, size).ok_or_else(error)
    }

    /// Makes an object of memory whose payload has been written.
    ///
    /// # Safety
    /// `address` is from `allocate`, and holds an `O` as `descriptor` describes it.
    #[inline(always)]
    pub(crate) unsafe fn finish<'m, O: ?Sized>(
        &'m self,
        address: Address,
        descriptor: &'static Descriptor,
    ) -> Gc<'m, O> {
        // SAFETY: by the caller. No other thread can see the object yet, so the header is a plain store.
        unsafe {
            address.pointer::<Header>().write(Header::new(descriptor));
            let object = ObjectRef::new(address);
            if descriptor.placing != Placing::Anywhere {
                optional::enable_for_placing();
            }
            if descriptor.needs_drop() {
                self.local().register_droppable(object);
                self.local().note_owned(object.owned_bytes(descriptor));
            }
            Gc::from_object(object)
        }
    }

    #[inline(always)]
    fn alloc_value<'m, T: Trace<'m>, E: Failure>(&'m self, value: T) -> Result<Gc<'m, T>, E> {
        let descriptor = const { &describe::<T, T>(Kind::Strong, WORD) };
        let address = self.allocate_fixed(descriptor)?;
        // SAFETY: the memory is ours, and has the alignment that the descriptor asks for.
        unsafe {
            object::write_whole((address + WORD).pointer(), value);
            Ok(self.finish(address, descriptor))
        }
    }

    /// # Safety
    /// An `O` is an array of these elements with this head. `fill` writes all of them, and does not panic.
    #[inline(always)]
    pub(super) unsafe fn try_alloc_filled<'m, O: ?Sized + Object<'m>, H: Trace<'m>, T: Trace<'m>>(
        &'m self,
        head: H,
        length: usize,
        fill: impl FnOnce(&mut [MaybeUninit<T>]),
    ) -> Result<Gc<'m, O>, OutOfMemory> {
        let descriptor = const { &describe_array::<O, H, T>() };
        let address = self.allocate_typed::<OutOfMemory>(descriptor, descriptor.array_size(length))?;
        // SAFETY: the memory is ours, and by the caller.
        unsafe {
            fill(std::slice::from_raw_parts_mut((address + descriptor.fixed_size).pointer(), length));
            Ok(self.finish_array(address, descriptor, head, length))
        }
    }

    /// # Safety
    /// As for `finish`, once the head and the length have been written.
    #[inline(always)]
    unsafe fn finish_array<'m, O: ?Sized, H>(
        &'m self,
        address: Address,
        descriptor: &'static Descriptor,
        head: H,
        length: usize,
    ) -> Gc<'m, O> {
        // SAFETY: by the caller.
        unsafe {
            (address + WORD).pointer::<usize>().write(length);
            (address + ARRAY_PAYLOAD).pointer::<H>().write(head);
            self.finish(address, descriptor)
        }
    }

    /// # Safety
    /// An `O` is an array of these elements with this head.
    #[inline(always)]
    unsafe fn alloc_array<'m, O: ?Sized + Object<'m>, H: Trace<'m>, T: Trace<'m>, E: Failure>(
        &'m self,
        head: H,
        length: usize,
        mut element: impl FnMut(usize) -> T,
    ) -> Result<Gc<'m, O>, E> {
        /// If an initialiser panics, the elements so far are dropped and the memory becomes a filler.
        struct Unfinished<T> {
            memory: Span,
            elements: *mut T,
            written: usize,
        }
        impl<T> Drop for Unfinished<T> {
            fn drop(&mut self) {
                // SAFETY: nothing refers to the memory, the filler is its first word, and that many were written.
                unsafe {
                    object::fill(self.memory);
                    std::ptr::slice_from_raw_parts_mut(self.elements, self.written).drop_in_place();
                }
            }
        }

        let descriptor = const { &describe_array::<O, H, T>() };
        let size = descriptor.array_size(length);
        let address = self.allocate_typed(descriptor, size)?;
        let elements = (address + descriptor.fixed_size).pointer::<T>();
        let mut unfinished = Unfinished { memory: Span::at(address, size), elements, written: 0 };
        let mut write = |index| {
            // SAFETY: inside the memory, which is ours. No pause can run before this borrow of the mutator ends.
            unsafe { elements.add(index).write(element(index)) };
            unfinished.written = index + 1;
        };
        if length <= SHORT_ARRAY {
            for index in 0..length {
                write(index);
                // This keeps the compiler from making a call to `memset` or `memcpy` of so few stores.
                compiler_fence(Ordering::Release);
            }
        } else {
            (0..length).for_each(write);
        }
        std::mem::forget(unfinished);
        // SAFETY: as above, and by the caller.
        Ok(unsafe { self.finish_array(address, descriptor, head, length) })
    }
}
