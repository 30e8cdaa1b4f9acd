//! Convoy's pipelines, from `conv` IR to a bundle.

use convoy_ir::Declaration;

/// Every pass and pipeline of Convoy's.
pub fn declarations() -> Vec<Declaration> {
    [convoy_import::declarations(), convoy_passes::declarations()].into_iter().flatten().collect()
}

/// Registers [`declarations`] with MLIR, unless that has been done.
pub fn register_passes() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| declarations().into_iter().for_each(Declaration::register));
}
