//! A convolution recast as another one, with ops on its operands and its result to make up the difference.
//!
//! A recipe is plain data, so rewrites compose, and can be checked and compared before any IR is written.

use anyhow::{Result, ensure};
use convoy_ir::{Builder, Failure, Operation, Value};
use convoy_semantics::cudnn::{EpilogueSplit, Part};
use convoy_semantics::{Convolution, Map, Op, TensorType, permute};
use itertools::Itertools;

/// Gives the values of the convolution that it was made from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Recipe {
    /// The convolution in the middle.
    pub convolution: Convolution,
    /// Its operands.
    pub feeds: Vec<Feed>,
    /// What is applied to its result, in order, each with any further operands.
    after: Vec<(Op, Vec<Feed>)>,
    original: Vec<TensorType>,
}

/// One of the original operands, after some ops.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Feed {
    pub position: usize,
    pub ops: Vec<Op>,
}

impl Recipe {
    /// The recipe that changes nothing.
    pub fn new(convolution: &Convolution) -> Self {
        let original = convolution.operand_types();
        let feeds = (0..original.len()).map(|position| Feed { position, ops: Vec::new() }).collect();
        Self { convolution: convolution.clone(), feeds, after: Vec::new(), original }
    }

    /// Puts ops between the convolution and all that follows it so far.
    pub fn follow_with(&mut self, ops: impl IntoIterator<Item = Op>) {
        self.after.splice(..0, ops.into_iter().map(|op| (op, Vec::new())));
    }

    /// Moves the whole epilogue out to a map.
    pub fn detach_epilogue(&mut self) {
        let whole = |map: Map| Part { operands: (0..map.operands.len()).collect(), map };
        let leftover = self.convolution.epilogue.clone().map(whole);
        self.divide_epilogue(EpilogueSplit { fused: None, leftover, reason: None });
    }

    /// Keeps the fused part of the epilogue, and moves the rest out to a map.
    pub fn divide_epilogue(&mut self, EpilogueSplit { fused, leftover, .. }: EpilogueSplit) {
        let extras = self.feeds.split_off(2);
        self.feeds.extend(fused.iter().flat_map(|part| permute(&extras, &part.operands)));
        self.convolution.epilogue = fused.map(|part| part.map);
        if let Some(Part { map, operands }) = leftover {
            let ty = self.convolution.result_type();
            let op = Op::Map { shape: ty.shape.clone(), map: map.after(ty) };
            self.after.insert(0, (op, permute(&extras, &operands)));
        }
    }

    /// Checks every op, since padding can take a valid size past a limit.
    pub fn validate(&self) -> Result<()> {
        self.apply(&self.original, Op::result_type, Op::result_type).map(drop)
    }

    /// As [`Self::validate`], and checks that nothing is lost in replacing this op.
    pub fn validate_in_place_of(&self, operation: Operation) -> Result<()> {
        ensure!(
            operation.schedule()?.is_none(),
            "the convolution has a schedule, which is for its present form"
        );
        self.validate()
    }

    /// Writes the ops. `convolve` writes the one in the middle.
    pub fn build<'c>(
        &self,
        builder: Builder<'c>,
        operands: &[Value<'c>],
        convolve: impl FnOnce(&Op, &[Value<'c>]) -> Result<Value<'c>, Failure<'c>>,
    ) -> Result<Value<'c>, Failure<'c>> {
        self.apply(operands, |op, operands| builder.op(op.clone(), operands), convolve)
    }

    fn apply<T: Clone, E>(
        &self,
        operands: &[T],
        step: impl Fn(&Op, &[T]) -> Result<T, E>,
        convolve: impl FnOnce(&Op, &[T]) -> Result<T, E>,
    ) -> Result<T, E> {
        let feed = |Feed { position, ops }: &Feed| {
            ops.iter().try_fold(operands[*position].clone(), |value, op| step(op, &[value]))
        };
        let fed: Vec<_> = self.feeds.iter().map(feed).try_collect()?;
        self.after.iter().try_fold(
            convolve(&self.convolution.clone().into(), &fed)?,
            |value, (op, others)| {
                let all: Vec<_> = [Ok(value)].into_iter().chain(others.iter().map(feed)).try_collect()?;
                step(op, &all)
            },
        )
    }
}
