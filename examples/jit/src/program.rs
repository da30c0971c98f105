//! The workload's functions, and their compilation.

use std::mem::transmute;
use std::ptr::NonNull;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use tenure::raw::{Context, Ref, Type};

use crate::emit::{Emitter, TRUSTED, Trampolines, signature};
use crate::runtime::{self, StackMaps};

// A node is a header, two narrow slots and an item.
pub const LEFT: i32 = 8;
pub const RIGHT: i32 = 12;
const ITEM: i32 = 16;
pub const NODE_SIZE: i32 = 24;

// A holder keeps each short-lived tree while it is read.
pub const CURRENT: i32 = 8;
pub const HOLDER_SIZE: usize = 16;

type Build = unsafe extern "C" fn(NonNull<Context>, u64, u64) -> Option<Ref>;
type Digest = unsafe extern "C" fn(NonNull<Context>, Option<Ref>) -> u64;
type BuildAndDrop = unsafe extern "C" fn(NonNull<Context>, Option<Ref>, u64, u64) -> u64;

/// The compiled code, which is never freed. It is for the heap of one node type, and for depths of at least 1.
pub struct Program {
    /// From a depth and an item, a tree.
    pub build: Build,
    /// From a tree, its digest.
    pub digest: Digest,
    /// From a holder, a depth and an item, the digest of such a tree.
    pub build_and_drop: BuildAndDrop,
    pub stack_maps: Arc<StackMaps>,
}

impl Program {
    pub fn compile(node_type: &Type) -> Result<Self> {
        let flags = [("opt_level", "speed"), ("preserve_frame_pointers", "true")];
        let mut module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
        let mut declare = |parameters, results| -> Result<FuncId> {
            Ok(module.declare_anonymous_function(&signature(&module, parameters, results))?)
        };
        let trampolines = Trampolines { allocate: declare(1, 1)?, safepoint: declare(0, 0)? };
        let (build, digest, build_and_drop) = (declare(2, 1)?, declare(1, 1)?, declare(3, 1)?);

        let mut compiler = Compiler { module, trampolines, functions: Vec::new() };
        compiler.define(trampolines.allocate, |e, arguments| {
            let frame = e.code.ins().get_frame_pointer(I64);
            e.call_native(runtime::allocate as *const u8, &[arguments[0], frame], 1)
        })?;
        compiler.define(trampolines.safepoint, |e, _| {
            let frame = e.code.ins().get_frame_pointer(I64);
            e.call_native(runtime::safepoint as *const u8, &[frame], 0)
        })?;
        compiler.define(build, |e, arguments| vec![emit_build(e, build, node_type, arguments[0], arguments[1])])?;
        compiler.define(digest, |e, arguments| vec![emit_digest(e, digest, arguments[0])])?;
        compiler.define(build_and_drop, |e, arguments| {
            let holder = e.keep(arguments[0]);
            let tree = e.call(build, &arguments[1..])[0];
            e.store_narrow(holder, CURRENT, Some(tree));
            // The holder alone keeps the tree across the poll, so a missing barrier would lose it.
            e.poll();
            let current = e.code.ins().uload32(TRUSTED, holder, CURRENT);
            let tree = e.expand(current);
            let result = e.call(digest, &[tree]);
            e.store_narrow(holder, CURRENT, None);
            result
        })?;

        let stack_maps = Arc::new(compiler.finish()?);
        let address = |function| compiler.module.get_finalized_function(function);
        // SAFETY: they were declared with these signatures.
        unsafe {
            Ok(Self {
                build: transmute::<*const u8, Build>(address(build)),
                digest: transmute::<*const u8, Digest>(address(digest)),
                build_and_drop: transmute::<*const u8, BuildAndDrop>(address(build_and_drop)),
                stack_maps,
            })
        }
    }
}

/// Builds the children, then their parent. Leaves, which are half of all nodes, cost no call.
fn emit_build(e: &mut Emitter<'_>, build: FuncId, node_type: &Type, depth: Value, item: Value) -> Value {
    let node = |e: &mut Emitter<'_>, children: Option<(Value, Value)>, item| {
        let node = e.allocate(node_type);
        // These stores initialise, so they need no barrier.
        if let Some((left, right)) = children {
            for (child, offset) in [(left, LEFT), (right, RIGHT)] {
                let narrow = e.compress(child);
                e.code.ins().istore32(TRUSTED, narrow, node, offset);
            }
        } else {
            let both_null = e.constant(0);
            e.code.ins().store(TRUSTED, both_null, node, LEFT);
        }
        e.code.ins().store(TRUSTED, item, node, ITEM);
        node
    };
    let parent = |e: &mut Emitter<'_>, child: &dyn Fn(&mut Emitter<'_>, Value) -> Value| {
        let [left, right] = [0, 1].map(|side| {
            let doubled = e.code.ins().iadd(item, item);
            let item = e.code.ins().iadd_imm_s(doubled, side);
            let child = child(e, item);
            e.keep(child)
        });
        node(e, Some((left, right)), item)
    };

    let deeper = e.code.create_block();
    let child_depth = e.code.ins().iadd_imm_s(depth, -1);
    e.leave_if(child_depth, deeper);
    let twig = parent(e, &|e, item| node(e, None, item));
    e.code.ins().return_(&[twig]);

    e.code.switch_to_block(deeper);
    parent(e, &|e, item| e.call(build, &[child_depth, item])[0])
}

/// The item plus 3 and 5 times the children's digests. Nothing in it may collect, so it needs no stack maps.
fn emit_digest(e: &mut Emitter<'_>, digest: FuncId, node: Value) -> Value {
    let mut sum = e.code.ins().load(I64, TRUSTED, node, ITEM);
    for (offset, weight) in [(LEFT, 3), (RIGHT, 5)] {
        let (branch, done) = (e.code.create_block(), e.code.create_block());
        let child_digest = e.code.append_block_param(done, I64);
        let narrow = e.code.ins().uload32(TRUSTED, node, offset);
        let child = e.expand(narrow);
        let grandchild = e.code.ins().uload32(TRUSTED, child, LEFT);
        let has_children = e.code.ins().icmp_imm_s(IntCC::NotEqual, grandchild, 0);
        e.leave_if(has_children, branch);
        let item = e.code.ins().load(I64, TRUSTED, child, ITEM);
        e.code.ins().jump(done, &[item.into()]);

        e.code.switch_to_block(branch);
        let result = e.call(digest, &[child])[0];
        e.code.ins().jump(done, &[result.into()]);

        e.code.switch_to_block(done);
        let weighted = e.code.ins().imul_imm_s(child_digest, weight);
        sum = e.code.ins().iadd(sum, weighted);
    }
    sum
}

/// A function that has yet to be given an address.
struct Compiled {
    id: FuncId,
    size: usize,
    /// The offset that each call returns to, and its references' distances from the frame pointer.
    calls: Vec<(usize, Vec<isize>)>,
}

struct Compiler {
    module: JITModule,
    trampolines: Trampolines,
    functions: Vec<Compiled>,
}

impl Compiler {
    /// Compiles a function whose `body` turns the arguments after the context into the results.
    fn define(&mut self, id: FuncId, body: impl FnOnce(&mut Emitter<'_>, &[Value]) -> Vec<Value>) -> Result<()> {
        let (mut unit, mut scratch) = (self.module.make_context(), FunctionBuilderContext::new());
        unit.func.signature = self.module.declarations().get_function_decl(id).signature.clone();
        let mut code = FunctionBuilder::new(&mut unit.func, &mut scratch);
        let entry = code.create_block();
        code.append_block_params_for_function_params(entry);
        code.switch_to_block(entry);
        let arguments = code.block_params(entry).to_vec();

        let mut e = Emitter { code, module: &mut self.module, context: arguments[0], trampolines: self.trampolines };
        let results = body(&mut e, &arguments[1..]);
        e.code.ins().return_(&results);
        e.code.seal_all_blocks();
        e.code.finalize(e.module.target_config());
        self.module.define_function(id, &mut unit)?;

        let buffer = &unit.compiled_code().context("Cranelift kept no code")?.buffer;
        let calls = buffer.user_stack_maps().iter().map(|(offset, frame_size, map)| {
            // Cranelift counts from the stack pointer, which is the frame's size below the frame pointer.
            (*offset as usize, map.entries().map(|(_, slot)| slot as isize - *frame_size as isize).collect())
        });
        self.functions.push(Compiled { id, size: buffer.data().len(), calls: calls.collect() });
        Ok(())
    }

    fn finish(&mut self) -> Result<StackMaps> {
        self.module.finalize_definitions()?;
        let mut maps = StackMaps::default();
        for function in self.functions.drain(..) {
            let start = self.module.get_finalized_function(function.id) as usize;
            maps.code.push(start..start + function.size);
            maps.slots.extend(function.calls.into_iter().map(|(offset, slots)| (start + offset, slots)));
        }
        Ok(maps)
    }
}
