//! Rewriting what has been loaded.

use super::agent::{Agent, Outcome};
use super::clock::Source;
use super::compute::fit;
use crate::{Apply, Prologue};
use itertools::{Itertools, iproduct, izip};

impl Agent<'_> {
    pub fn apply(&mut self, apply: &Apply) -> Outcome {
        let Prologue { tensor, operands, map, .. } = &self.kernel.prologues[apply.prologue];
        let ty = self.kernel.tensor(*tensor);
        let width = ty.shape[ty.rank() - 1];
        let buffer = &self.kernel.buffers[apply.to.buffer];
        let stage = self.held_stage(apply.to.buffer)?;
        let first = self.value(&apply.to.first) as usize;
        let start = apply.at.each_ref().map(|at| self.value(at));
        let strides = map.operands.iter().map(|operand| operand.strides(ty.rank())).collect_vec();

        self.kept += 1;
        let event = self.event(Source::Kept(self.number), self.kept);
        let memory = &mut self.block().memory[apply.to.buffer][stage];
        let claimed = memory.rewrite(first..first + apply.rows, event, &self.known);
        claimed
            .map_err(|hazard| hazard.fault(self.site, format!("{} rewrites {}", self.name(), buffer.name)))?;
        for (line, along) in iproduct!(0..apply.rows, 0..buffer.k) {
            let inside = |at: i64, size: usize| usize::try_from(at).ok().filter(|&at| at < size);
            let row = inside(start[0] + line as i64, ty.count() / width);
            let Some((row, column)) = row.zip(inside(start[1] + along as i64, width)) else { continue };
            let at = ty.coordinates(row * width + column);
            let value = &mut memory.values[(first + line) * buffer.k + along];
            let mut arguments = vec![fit(ty.element, *value)];
            for (&operand, strides) in izip!(operands, &strides) {
                let index = izip!(&at, strides).map(|(at, stride)| at * stride).sum();
                arguments.push(self.cluster.operands[operand].get(index));
            }
            *value = map.formula.evaluate(&mut arguments).as_f64();
        }
        Ok(())
    }
}
