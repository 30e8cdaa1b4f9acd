//! A 1×1 convolution with the elementwise work that makes its image, such as a batch norm and its activation.
//!
//! ```text
//! %a = conv.map %x, %scale, …       its first operand lies as its result does
//! %y = conv.forward %a, %w, …
//! ```

use super::Fusion;
use crate::{Map, Op, TensorType};
use anyhow::{Result, bail, ensure};
use itertools::{Itertools, chain};

/// A fusion whose one result is a convolution's, of an image that a map gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WithPrologue {
    /// It takes the fusion's first arguments. The first of those has the image's type.
    pub prologue: Map,
    /// A pointwise convolution or its GEMM, which takes the other arguments after its image.
    pub op: Op,
}

impl WithPrologue {
    /// Reads a [normalized](super::Normalized) fusion, or says why it has another form.
    pub fn read(fusion: &Fusion) -> Result<Self> {
        let count = fusion.arguments.len();
        let [first, second] = &fusion.nodes[..] else { bail!("needs a map and then a convolution") };
        let Some(prologue) = first.op.as_map(&fusion.types_of(&first.operands)) else {
            bail!("needs a map and then a convolution")
        };
        let is_pointwise = match &second.op {
            Op::Convolution(problem) => problem.is_pointwise() && problem.is_channels_last(),
            Op::ImplicitGemm(gemm) => gemm.sweeps.is_empty() && gemm.groups == 1 && !gemm.correlates(),
            _ => false,
        };
        ensure!(is_pointwise, "takes a map only ahead of a dense 1×1 convolution without stride or padding");
        let own = first.operands.len();
        let is_in_order = first.operands.iter().copied().eq(0..own)
            && second.operands.iter().copied().eq(chain!([count], own..count));
        ensure!(is_in_order && fusion.results == [count + 1], "needs the map's result only as the image");
        let is_image =
            |operand: &crate::MapOperand| operand.ty == first.ty && operand.is_whole(&first.ty.shape);
        ensure!(
            prologue.operands.first().is_some_and(is_image),
            "needs the map's first operand to be a {} as it lies",
            first.ty
        );
        Ok(Self { prologue, op: second.op.clone() })
    }

    /// The fusion that [`Self::read`] reads as this, where the op has operands of these types.
    pub fn to_fusion(&self, operands: &[TensorType]) -> Result<Fusion> {
        let own = self.prologue.operands.len();
        let arguments = chain!(self.prologue.operand_types(), operands[1..].iter().cloned()).collect_vec();
        let others = own..arguments.len();
        let mut fusion = Fusion::new(arguments);
        let map = Op::Map { shape: operands[0].shape.clone(), map: self.prologue.clone() };
        let image = fusion.push(map, &(0..own).collect_vec())?;
        fusion.results = vec![fusion.push(self.op.clone(), &chain!([image], others).collect_vec())?];
        Ok(fusion)
    }
}
