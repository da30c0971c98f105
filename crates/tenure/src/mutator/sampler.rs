//! Choosing the allocations that the profiler follows.
//!
//! The bytes that a mutator allocates form a stream, and sample points fall on it at random, as a Poisson process. An
//! object is sampled if a point falls in it. The buffer's watermark is lowered to the next point, so the inline path
//! misses there by itself and has no code for this.
//!
//! Such a process has no memory. So each slow path draws afresh, and nothing is counted: all that is known of the stream
//! is that it has no point short of the watermark, and whether it has one there.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};

use super::{Allocator, Local, World};
use crate::address::{Address, WORD};
use crate::os::Shield;
use crate::profile::{Stack, StackId};
use crate::small::optional;
use crate::sync::{contain_panic, lock};

/// Memory that has been sampled. By the next pause it holds an object, or else a filler.
pub(crate) struct NewSample {
    pub memory: Address,
    pub size: usize,
    /// How many allocations like it it stands for.
    pub weight: f64,
    pub stack: StackId,
}

/// One mutator's part of the profiler.
#[derive(Default)]
pub(crate) struct Sampler {
    /// The mean bytes between points; 0 if the heap does not profile, and 1 for every object.
    interval: usize,
    random: Cell<u64>,
    /// The watermark, if it was set at a point.
    point: Cell<Address>,
    /// The bytes to the next point, once that has been drawn for an allocation that is under way.
    distance: Cell<Option<usize>>,
    /// Those since the last pause, and how many at their end have no stack yet.
    new: RefCell<Vec<NewSample>>,
    without_stack: Cell<usize>,
    /// Scratch space.
    stack: Cell<Stack>,
    is_in_callback: Cell<bool>,
}

impl Sampler {
    pub(super) fn new(world: &World) -> Self {
        let Some(interval) = world.options.profile_interval else { return Self::default() };
        optional::PROFILER.assert_enabled();
        let seed = if world.options.deterministic { 0 } else { RandomState::new().hash_one(()) };
        Self { interval, random: seed.into(), ..Self::default() }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        optional::PROFILER.is_enabled() && self.interval != 0
    }

    #[inline(always)]
    pub fn wants_stack(&self) -> bool {
        self.without_stack.get() != 0
    }

    /// For a pause.
    pub fn take_new(&self) -> Vec<NewSample> {
        self.without_stack.set(0);
        self.new.take()
    }

    /// The bytes from any place to the next point, with SplitMix64 for the chance.
    fn draw(&self) -> usize {
        self.random.update(|state| state.wrapping_add(0x9e37_79b9_7f4a_7c15));
        let mix = |bits: u64, (shift, factor): (u32, u64)| (bits ^ bits >> shift).wrapping_mul(factor);
        let bits = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)]
            .into_iter()
            .fold(self.random.get(), mix);
        let uniform = ((bits >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        if self.interval == 1 { 0 } else { (-uniform.ln() * self.interval as f64) as usize }
    }

    /// One over the chance that so many bytes hold a point.
    fn weight(&self, size: usize) -> f64 {
        if self.interval == 1 { 1.0 } else { -1.0 / (-(size as f64) / self.interval as f64).exp_m1() }
    }
}

impl Local {
    /// Settles whether the allocation that has just missed is sampled. It must come before any pause that this runs,
    /// since the pause takes away the buffer and the point in it.
    #[inline]
    pub fn note_miss(&self) {
        if self.sampler.is_on() {
            self.sampler.distance.set(Some(self.take_distance()));
        }
    }

    fn take_distance(&self) -> usize {
        self.sampler.distance.take().unwrap_or_else(|| {
            let (top, watermark) = (self.tlab.top.get(), self.tlab.watermark.get());
            let is_at_point = watermark != Address::NULL && watermark == self.sampler.point.get();
            (watermark - top).saturating_add(if is_at_point { 0 } else { self.sampler.draw() })
        })
    }

    /// Draws the next point. It must follow whatever moves the watermark on.
    pub(super) fn aim_at_next_sample(&self) {
        let (top, distance) = (self.tlab.top.get(), self.sampler.draw());
        self.sampler.point.take();
        if distance < self.tlab.watermark.get() - top {
            self.tlab.watermark.set((top + distance).align_down(WORD));
            self.sampler.point.set(self.tlab.watermark.get());
        }
    }

    #[inline(never)]
    pub(super) fn allocate_and_sample(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        let is_sampled = size > self.take_distance();
        // It comes first, so that the runtime's code never finds memory that has been taken and is no object yet.
        let stack = is_sampled.then(|| self.call_for_stack()).flatten();
        let memory = self.allocate_unsampled(allocator, size);
        self.aim_at_next_sample();
        if let Some(memory) = memory.filter(|_| is_sampled) {
            let (sampler, _shield) = (&self.sampler, Shield::new());
            let sample = NewSample { memory, size, weight: sampler.weight(size), stack: stack.unwrap_or_default() };
            sampler.new.borrow_mut().push(sample);
            sampler.without_stack.update(|count| if stack.is_some() { 0 } else { count + 1 });
        }
        memory
    }

    /// `None` if the heap has no callback.
    fn call_for_stack(&self) -> Option<StackId> {
        let callback = self.world().options.stack_callback.as_ref()?;
        if self.sampler.is_in_callback.replace(true) {
            return Some(StackId::default());
        }
        let stack = self.intern_stack(|stack| contain_panic(|| callback(stack)));
        self.sampler.is_in_callback.set(false);
        Some(stack)
    }

    fn intern_stack(&self, describe: impl FnOnce(&mut Stack)) -> StackId {
        let mut stack = self.sampler.stack.take();
        stack.clear();
        describe(&mut stack);
        let id = lock(&self.world().stacks).intern(&stack);
        self.sampler.stack.set(stack);
        id
    }

    /// Gives a stack to the samples that have none.
    #[cold]
    pub fn report_stack(&self, describe: impl FnOnce(&mut Stack)) {
        let stack = self.intern_stack(describe);
        let (_shield, mut new) = (Shield::new(), self.sampler.new.borrow_mut());
        new.iter_mut().rev().take(self.sampler.without_stack.take()).for_each(|sample| sample.stack = stack);
    }
}
