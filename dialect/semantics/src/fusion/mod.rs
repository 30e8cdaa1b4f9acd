//! A region of tensor ops, with any number of arguments and results.

mod amax;
mod chain;
mod columns;
mod prologue;
mod random_chain;
#[cfg(test)]
mod tests;
mod windowed;

pub use amax::{Amax, WithAmax};
pub use chain::{ChainInput, ChainLayer, ConvolutionChain, Residual};
pub use columns::{ColumnReduction, ColumnReductions};
pub use prologue::WithPrologue;
pub use windowed::{InvertedResidual, PooledConvolution};

use crate::{Op, TensorType, permute};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt;

/// One op of a [`Fusion`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// The numbers of the earlier values that it takes.
    pub operands: Vec<usize>,
    /// The type of its result.
    #[serde(rename = "type")]
    pub ty: TensorType,
}

/// Tensor ops that may share a kernel. Its values are numbered: first the arguments, then one for each node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fusion {
    /// The types of the arguments.
    pub arguments: Vec<TensorType>,
    /// The ops, each after those it uses.
    pub nodes: Vec<Node>,
    /// The numbers of the values that are returned.
    pub results: Vec<usize>,
}

/// A fusion in the form that solvers see, and how it stands in for the one that it was made from.
///
/// Each argument is used once, and they are in the order of their uses. But where the first op is a convolution,
/// elementwise work shares the arguments of its epilogue and of other such work. Every op is needed. The results are
/// those of different ops, in the order of the ops.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Normalized {
    /// The fusion in that form. It is empty if the original only returns arguments.
    pub fusion: Fusion,
    /// For each of its arguments, the original's.
    pub operands: Vec<usize>,
    /// Each result of the original, as a position among the original's arguments and then the new results.
    pub results: Vec<usize>,
}

impl Fusion {
    /// A fusion with no ops and no results yet.
    pub fn new(arguments: impl Into<Vec<TensorType>>) -> Self {
        Self { arguments: arguments.into(), nodes: Vec::new(), results: Vec::new() }
    }

    /// The fusion that applies one op to arguments of these types.
    pub fn of(op: impl Into<Op>, types: &[TensorType]) -> Result<Self> {
        let mut fusion = Self::new(types);
        fusion.results = vec![fusion.push(op, &(0..types.len()).collect_vec())?];
        Ok(fusion)
    }

    /// The op, if the fusion is just what [`Self::of`] makes of it.
    pub fn as_op(&self) -> Option<&Op> {
        let [node] = &self.nodes[..] else { return None };
        let count = self.arguments.len();
        (node.operands.iter().copied().eq(0..count) && self.results == [count]).then_some(&node.op)
    }

    /// Checks an op against its operands, appends it and returns its number.
    pub fn push(&mut self, op: impl Into<Op>, operands: &[usize]) -> Result<usize> {
        let op = op.into();
        let number = self.arguments.len() + self.nodes.len();
        ensure!(operands.iter().all(|&operand| operand < number), "uses a value that is not yet defined");
        let ty = op.result_type(&self.types_of(operands))?;
        self.nodes.push(Node { op, operands: operands.to_vec(), ty });
        Ok(number)
    }

    /// The node that defines a value, unless the value is an argument.
    pub fn node_of(&self, value: usize) -> Option<&Node> {
        self.nodes.get(value.checked_sub(self.arguments.len())?)
    }

    /// The type of a value.
    pub fn type_of(&self, value: usize) -> &TensorType {
        self.node_of(value).map_or_else(|| &self.arguments[value], |node| &node.ty)
    }

    /// The types of some values.
    pub fn types_of(&self, values: &[usize]) -> Vec<TensorType> {
        values.iter().map(|&value| self.type_of(value).clone()).collect()
    }

    /// The types of the results.
    pub fn result_types(&self) -> Vec<TensorType> {
        self.types_of(&self.results)
    }

    /// The size of its results, and of each argument as far as the op that needs most of it reads it.
    pub fn least_bytes(&self) -> usize {
        let mut read = vec![0; self.arguments.len() + self.nodes.len()];
        for node in &self.nodes {
            let types = match &node.op {
                Op::Convolution(convolution) => convolution.read_types(),
                _ => self.types_of(&node.operands),
            };
            for (&value, ty) in node.operands.iter().zip(types) {
                read[value] = read[value].max(ty.bytes());
            }
        }
        let results = self.results.iter().map(|&value| self.type_of(value).bytes());
        read[..self.arguments.len()].iter().copied().chain(results).fold(0, usize::saturating_add)
    }

    /// Checks the numbering and the types. Every other method assumes that this check would pass.
    pub fn validate(&self) -> Result<()> {
        self.arguments.iter().try_for_each(TensorType::validate)?;
        let mut rebuilt = Self::new(self.arguments.clone());
        for Node { op, operands, ty } in &self.nodes {
            let number = rebuilt.push(op.clone(), operands).context(op.kind())?;
            let given = rebuilt.type_of(number);
            ensure!(given == ty, "the {} gives {given}, not {ty}", op.kind());
        }
        let count = self.arguments.len() + self.nodes.len();
        ensure!(self.results.iter().all(|&result| result < count), "a result is not defined");
        Ok(())
    }

    /// The results, where `apply` gives each op's value from its operands'. With [`crate::reference::evaluate`] that
    /// is the fusion's meaning.
    pub fn evaluate<T: Clone, E>(
        &self,
        arguments: &[T],
        mut apply: impl FnMut(&Op, &[T]) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        let mut values = arguments.to_vec();
        for node in &self.nodes {
            values.push(apply(&node.op, &permute(&values, &node.operands))?);
        }
        Ok(permute(&values, &self.results))
    }

    /// The same computation in the form that solvers see.
    pub fn normalized(&self) -> Normalized {
        let first = self.arguments.len();
        let mut is_needed = vec![false; first + self.nodes.len()];
        self.results.iter().for_each(|&result| is_needed[result] = true);
        for (position, node) in self.nodes.iter().enumerate().rev() {
            node.operands.iter().for_each(|&operand| is_needed[operand] |= is_needed[first + position]);
        }
        let kept = (first..is_needed.len()).filter(|&value| is_needed[value]).collect_vec();
        let nodes = kept.iter().map(|&value| &self.nodes[value - first]);
        let (operands, uses) = deal_arguments(nodes.clone(), first);

        let mut uses = uses.into_iter();
        let mut renumber = |&value: &usize| match kept.binary_search(&value) {
            Ok(position) => operands.len() + position,
            Err(_) => uses.next().expect("each use of an argument was counted"),
        };
        let nodes = nodes
            .map(|node| Node { operands: node.operands.iter().map(&mut renumber).collect(), ..node.clone() })
            .collect();
        let computed =
            self.results.iter().copied().filter(|&result| result >= first).sorted().dedup().collect_vec();
        let fusion = Self {
            arguments: self.types_of(&operands),
            nodes,
            results: computed.iter().map(renumber).collect(),
        };
        let position = |result: &usize| computed.binary_search(result).map_or(*result, |found| first + found);
        Normalized { fusion, operands, results: self.results.iter().map(position).collect() }
    }
}

/// The arguments of the normal form of some nodes, each as the original's, and which one each use takes.
fn deal_arguments<'n>(
    nodes: impl Iterator<Item = &'n Node> + Clone,
    count: usize,
) -> (Vec<usize>, Vec<usize>) {
    let is_headed =
        nodes.clone().next().is_some_and(|head| ColumnReductions::channel_dim(&head.op).is_some());
    let mut arguments = Vec::new();
    let mut uses = Vec::new();
    let mut shared = HashMap::new();
    for (number, node) in nodes.enumerate() {
        let shares = is_headed && matches!(node.op, Op::Elementwise(_) | Op::Map { .. });
        for (position, &original) in node.operands.iter().enumerate().filter(|pair| *pair.1 < count) {
            let argument = shared.get(&original).copied().filter(|_| shares).unwrap_or_else(|| {
                arguments.push(original);
                arguments.len() - 1
            });
            if shares || (number == 0 && position >= 2) {
                shared.entry(original).or_insert(argument);
            }
            uses.push(argument);
        }
    }
    (arguments, uses)
}

impl Normalized {
    /// The original's results, from its operands and the results of the normalized fusion.
    pub fn original_results<T: Clone>(&self, operands: &[T], results: &[T]) -> Vec<T> {
        permute(&[operands, results].concat(), &self.results)
    }
}

/// The ops in one line, such as `forward f16 n8 c64 k64 56x56 filter 3x3, then map, sum to tensor<64xf32>`.
impl fmt::Display for Fusion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = |(value, node): (usize, &Node)| {
            let name = match &node.op {
                Op::Convolution(convolution) => return convolution.to_string(),
                Op::Reduce { kind, .. } => kind.to_string(),
                Op::Elementwise(op) => op.to_string(),
                op => op.kind().to_owned(),
            };
            if self.results.contains(&value) { format!("{name} to {}", node.ty) } else { name }
        };
        let mut ops = (self.arguments.len()..).zip(&self.nodes).map(words);
        f.write_str(ops.next().as_deref().unwrap_or("nothing"))?;
        if self.nodes.len() > 1 { write!(f, ", then {}", ops.format(", ")) } else { Ok(()) }
    }
}
