//! What the targets that make IR share.

use convoy_ir::{Context, Mlir};
use std::cell::RefCell;

/// A context is slow to make, but never frees an attribute, so each serves this many inputs.
const USES: usize = 200;

pub fn with_context(work: impl FnOnce(Context)) {
    thread_local!(static CURRENT: RefCell<(Mlir, usize)> = RefCell::new((Mlir::new(), 0)));
    CURRENT.with_borrow_mut(|current| {
        if current.1 == USES {
            *current = (Mlir::new(), 0);
        }
        current.1 += 1;
        work(current.0.context());
    });
}
