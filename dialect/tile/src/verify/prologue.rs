//! The rules for rewriting what has been loaded: `tile.prologue` and `tile.apply`.

use super::LARGEST;
use super::ops::Verifier;
use crate::{Apply, Buffer, Kernel, Prologue};
use anyhow::{Result, ensure};
use convoy_bundle::PIECE;

impl Kernel {
    pub(super) fn verify_prologue(&self, prologue: &Prologue) -> Result<()> {
        let are_operands = prologue.operands.iter().chain([&prologue.tensor]).all(|&it| it < self.operands);
        ensure!(are_operands, "reads only the kernel's operands");
        let (name, ty) = self.named_tensor(prologue.tensor);
        prologue.map.validate(&ty.shape, Some(ty.element))?;
        let yielded = prologue.map.formula.result_type();
        ensure!(yielded == ty.element, "yields {yielded}, but {name} is {ty}");
        let width = ty.shape.last().copied().unwrap_or(1);
        ensure!(
            (width * ty.element.bytes()).is_multiple_of(PIECE),
            "needs rows of a multiple of {PIECE} bytes, but {name} is {ty}"
        );
        let mut sizes = prologue.map.operand_types().map(|ty| ty.count()).chain([ty.count() / width, width]);
        ensure!(
            sizes.all(|size| size <= LARGEST),
            "takes under 2^31 rows, columns and elements of an operand"
        );
        Ok(())
    }
}

impl Verifier<'_> {
    pub(super) fn apply(&self, apply: &Apply) -> Result<()> {
        let (tensor, ty) = self.kernel.named_tensor(self.kernel.prologues[apply.prologue].tensor);
        let Buffer { name, element, transposed, .. } = &self.kernel.buffers[apply.to.buffer];
        ensure!(*element == ty.element, "{tensor} holds {}, but {name} holds {element}", ty.element);
        ensure!(!transposed, "{name} must not be transposed");
        let piece = PIECE / element.bytes();
        ensure!(apply.at[1].is_multiple_of(piece), "its column must be a multiple of {piece}");
        ensure!(
            (1..=512).contains(&apply.rows) && apply.rows.is_multiple_of(64),
            "takes a multiple of 64 rows up to 512, not {}",
            apply.rows
        );
        // A swizzle repeats every 8 rows.
        self.rows(&apply.to, apply.rows, 8)
    }
}
