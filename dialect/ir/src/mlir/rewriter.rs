//! Changing IR in place.

use super::{Context, Operation, Value};
use mlir_sys::*;
use std::cell::RefCell;

/// The right to erase ops in a module. An erased op's handle stays safe to use: it is in no block and has no
/// operands.
pub struct Rewriter<'c> {
    module: Operation<'c>,
    erased: RefCell<Vec<Operation<'c>>>,
}

/// Calls `rewrite`, whose handles cannot outlive the call, and then frees what it erased.
pub(super) fn rewriting<T>(module: MlirOperation, rewrite: impl for<'c> FnOnce(&Rewriter<'c>) -> T) -> T {
    let rewriter = Rewriter { module: Operation::from_raw(module), erased: RefCell::default() };
    let result = rewrite(&rewriter);
    for op in rewriter.erased.into_inner() {
        // One that was used again after all is leaked, and the verifier reports its user.
        if !op.results().into_iter().any(Value::is_used) {
            unsafe { mlirOperationDestroy(op.raw) }
        }
    }
    result
}

impl<'c> Rewriter<'c> {
    /// The module.
    pub fn module(&self) -> Operation<'c> {
        self.module
    }

    /// The module's context.
    pub fn context(&self) -> Context<'c> {
        self.module.context()
    }

    /// Erases an op whose results are unused.
    ///
    /// # Panics
    /// If a result is used, or the op has been erased.
    pub fn erase(&self, op: Operation<'c>) {
        assert!(
            op.block().is_some() && !op.results().into_iter().any(Value::is_used),
            "cannot erase {}",
            op.name()
        );
        op.set_operands(&[]);
        unsafe { mlirOperationRemoveFromParent(op.raw) };
        self.erased.borrow_mut().push(op);
    }
}
