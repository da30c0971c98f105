//! The contract's instruction sequences, in Cranelift's IR.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Signature, Value};
use cranelift_frontend::FunctionBuilder;
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module};
use tenure::raw::{self, CONTRACT, SlotKind, Type};

const _: () = assert!(CONTRACT.version == 1, "these sequences follow version 1 of the contract");

pub const TRUSTED: MemFlagsData = MemFlagsData::trusted();

/// The generated functions through which the slow paths that may collect are called.
#[derive(Clone, Copy)]
pub struct Trampolines {
    pub allocate: FuncId,
    pub safepoint: FuncId,
}

/// Writes one function, whose first parameter is the mutator's context.
pub struct Emitter<'a> {
    pub code: FunctionBuilder<'a>,
    pub module: &'a mut JITModule,
    pub context: Value,
    pub trampolines: Trampolines,
}

impl Emitter<'_> {
    /// Allocates an object, which may collect, and writes its header. The caller writes every slot before its next call.
    pub fn allocate(&mut self, object_type: &Type) -> Value {
        let size = self.constant(object_type.size(0) as u64);
        let (slow, done) = (self.cold_block(), self.code.create_block());
        let object = self.code.append_block_param(done, I64);

        let (top, limit) = (self.context_word(CONTRACT.top_offset), self.context_word(CONTRACT.limit_offset));
        let end = self.code.ins().iadd(top, size);
        let overflows = self.code.ins().icmp(IntCC::UnsignedGreaterThan, end, limit);
        self.leave_if(overflows, slow);
        self.code.ins().store(TRUSTED, end, self.context, CONTRACT.top_offset as i32);
        self.code.ins().jump(done, &[top.into()]);

        self.code.switch_to_block(slow);
        let memory = self.call(self.trampolines.allocate, &[size])[0];
        self.code.ins().jump(done, &[memory.into()]);

        self.code.switch_to_block(done);
        let header = self.constant(object_type.header());
        self.code.ins().store(TRUSTED, header, object, 0);
        object
    }

    /// Stores a reference, or null for `None`, in a narrow slot, with both barriers.
    pub fn store_narrow(&mut self, object: Value, offset: i32, value: Option<Value>) {
        let slot = self.code.ins().iadd_imm_s(object, i64::from(offset));
        let is_marking = self.code.ins().uload8(I32, TRUSTED, self.context, CONTRACT.is_marking_offset as i32);
        self.rarely(is_marking, |this| {
            let kind = this.constant(SlotKind::Narrow as u64);
            this.call_native(raw::log_overwritten as *const u8, &[slot, kind], 0);
        });

        let narrow = match value {
            Some(value) => self.compress(value),
            None => self.constant(0),
        };
        // Were the object shared between threads, this would have to be a releasing store.
        self.code.ins().istore32(TRUSTED, narrow, slot, 0);
        let Some(value) = value else { return };

        // The slot is known to be in the heap, so that test is left out.
        let done = self.code.create_block();
        let card_shift = self.constant(CONTRACT.card_shift.into());
        let card = self.table_entry(CONTRACT.cards_offset, slot, card_shift);
        let needs_no_log = self.code.ins().icmp_imm_s(IntCC::NotEqual, card, i64::from(CONTRACT.clean_card));
        self.leave_if(needs_no_log, done);
        let label_shift = self.context_word(CONTRACT.label_shift_offset);
        let label = self.table_entry(CONTRACT.labels_offset, value, label_shift);
        let needs_log = self.code.ins().icmp_imm_s(IntCC::NotEqual, label, i64::from(CONTRACT.old_label));
        self.rarely(needs_log, |this| drop(this.call_native(raw::log_card as *const u8, &[slot], 0)));
        self.code.ins().jump(done, &[]);
        self.code.switch_to_block(done);
    }

    /// A safepoint.
    pub fn poll(&mut self) {
        let flag = self.code.ins().iadd_imm_s(self.context, i64::from(CONTRACT.poll_offset));
        let is_due = self.code.ins().atomic_load(I32, TRUSTED, flag);
        self.rarely(is_due, |this| drop(this.call(this.trampolines.safepoint, &[])));
    }

    /// The narrow form of a reference that is not null.
    pub fn compress(&mut self, object: Value) -> Value {
        let base = self.context_word(CONTRACT.narrow_base_offset);
        let distance = self.code.ins().isub(object, base);
        self.code.ins().ushr_imm_u(distance, i64::from(CONTRACT.narrow_shift))
    }

    /// The reverse of `compress`.
    pub fn expand(&mut self, narrow: Value) -> Value {
        let base = self.context_word(CONTRACT.narrow_base_offset);
        let distance = self.code.ins().ishl_imm_u(narrow, i64::from(CONTRACT.narrow_shift));
        self.code.ins().iadd(base, distance)
    }

    /// Puts a reference in the stack map of every call that it is live across.
    pub fn keep(&mut self, reference: Value) -> Value {
        self.code.declare_value_needs_stack_map(reference);
        reference
    }

    pub fn constant(&mut self, value: u64) -> Value {
        self.code.ins().iconst(I64, value as i64)
    }

    /// Calls a generated function with the context and the arguments.
    pub fn call(&mut self, function: FuncId, arguments: &[Value]) -> Vec<Value> {
        let callee = self.module.declare_func_in_func(function, self.code.func);
        let call = self.code.ins().call(callee, &[&[self.context], arguments].concat());
        self.code.inst_results(call).to_vec()
    }

    /// Calls an `extern "C"` function likewise.
    pub fn call_native(&mut self, function: *const u8, arguments: &[Value], results: usize) -> Vec<Value> {
        let signature = self.code.import_signature(signature(self.module, arguments.len(), results));
        let address = self.constant(function as u64);
        let call = self.code.ins().call_indirect(signature, address, &[&[self.context], arguments].concat());
        self.code.inst_results(call).to_vec()
    }

    /// Branches to `target` on a non-zero condition, and otherwise goes on.
    pub fn leave_if(&mut self, condition: Value, target: Block) {
        let next = self.code.create_block();
        self.code.ins().brif(condition, target, &[], next, &[]);
        self.code.switch_to_block(next);
    }

    /// Runs out-of-line code on a non-zero condition.
    fn rarely(&mut self, condition: Value, emit: impl FnOnce(&mut Self)) {
        let (slow, done) = (self.cold_block(), self.code.create_block());
        self.code.ins().brif(condition, slow, &[], done, &[]);
        self.code.switch_to_block(slow);
        emit(self);
        self.code.ins().jump(done, &[]);
        self.code.switch_to_block(done);
    }

    fn cold_block(&mut self) -> Block {
        let block = self.code.create_block();
        self.code.set_cold_block(block);
        block
    }

    fn context_word(&mut self, offset: u32) -> Value {
        self.code.ins().load(I64, TRUSTED, self.context, offset as i32)
    }

    /// The byte for an address, in the table whose biased base is at `table_offset` in the context.
    fn table_entry(&mut self, table_offset: u32, address: Value, shift: Value) -> Value {
        let (table, index) = (self.context_word(table_offset), self.code.ins().ushr(address, shift));
        let entry = self.code.ins().iadd(table, index);
        self.code.ins().uload8(I32, TRUSTED, entry, 0)
    }
}

/// The C signature of a function of the context and `parameters` more words, that returns `results` words.
pub fn signature(module: &JITModule, parameters: usize, results: usize) -> Signature {
    let word = cranelift_codegen::ir::AbiParam::new(I64);
    Signature { params: vec![word; 1 + parameters], returns: vec![word; results], ..module.make_signature() }
}
