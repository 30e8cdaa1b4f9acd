//! Straight-line scalar programs, and their application to whole tensors.

use crate::{ElementType, Scalar, ScalarOp, TensorType, permute, strides};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// One operation of a [`Formula`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    /// The operation.
    pub op: ScalarOp,
    /// The numbers of the earlier values that it takes.
    pub operands: Vec<usize>,
    /// The type of its result.
    #[serde(rename = "type")]
    pub ty: ElementType,
}

/// A scalar function without branches. Its values are numbered: first the arguments, then one for each step.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Formula {
    /// The types of the arguments.
    pub arguments: Vec<ElementType>,
    /// The operations, each after those it uses.
    pub steps: Vec<Step>,
    /// The number of the value that is returned.
    pub result: usize,
}

impl Formula {
    /// The formula that returns its first argument.
    pub fn new(arguments: impl Into<Vec<ElementType>>) -> Self {
        Self { arguments: arguments.into(), steps: Vec::new(), result: 0 }
    }

    /// Appends a step, makes it the result and returns its number.
    pub fn push(&mut self, op: ScalarOp, operands: &[usize]) -> Result<usize> {
        let count = self.arguments.len() + self.steps.len();
        ensure!(operands.iter().all(|&operand| operand < count), "{op} uses a value that is not yet defined");
        let ty = op.result_type(&operands.iter().map(|&operand| self.type_of(operand)).collect_vec())?;
        self.steps.push(Step { op, operands: operands.to_vec(), ty });
        self.result = count;
        Ok(count)
    }

    /// Appends all of `other` with these values as its arguments, makes its result the result and returns it.
    pub fn inline(&mut self, other: &Self, arguments: &[usize]) -> Result<usize> {
        let mut numbers = arguments.to_vec();
        for step in &other.steps {
            let operands: Option<Vec<_>> =
                step.operands.iter().map(|&operand| numbers.get(operand).copied()).collect();
            numbers
                .push(self.push(step.op, &operands.context("a step uses a value that is not yet defined")?)?);
        }
        self.result = *numbers.get(other.result).context("the result is not defined")?;
        Ok(self.result)
    }

    /// The step that defines a value, unless the value is an argument.
    pub fn step_of(&self, value: usize) -> Option<&Step> {
        self.steps.get(value.checked_sub(self.arguments.len())?)
    }

    /// Whether a step or the result takes this value.
    pub fn uses(&self, value: usize) -> bool {
        self.result == value || self.steps.iter().any(|step| step.operands.contains(&value))
    }

    /// The same function of other arguments. `positions` has the place among them of each argument that is used.
    pub fn over(&self, arguments: impl Into<Vec<ElementType>>, positions: &[usize]) -> Result<Self> {
        let mut formula = Self::new(arguments);
        formula.inline(self, positions)?;
        Ok(formula)
    }

    /// The steps that lead from some values to another, as a formula of those. It fails if any other argument is needed.
    pub fn between(&self, inputs: &[usize], result: usize) -> Result<Self> {
        let mut is_needed = vec![false; result + 1];
        is_needed[result] = true;
        for value in (0..=result).rev().filter(|value| !inputs.contains(value)) {
            let operands = self.step_of(value).filter(|_| is_needed[value]).map(|step| &step.operands);
            operands.into_iter().flatten().for_each(|&operand| is_needed[operand] = true);
        }
        let mut formula = Self::new(inputs.iter().map(|&input| self.type_of(input)).collect_vec());
        let mut numbers = vec![0; result + 1];
        for value in is_needed.into_iter().positions(|is_needed| is_needed) {
            numbers[value] = match inputs.iter().position(|&input| input == value) {
                Some(position) => position,
                None => {
                    let step = self.step_of(value).context("an argument is needed that is not an input")?;
                    formula.push(step.op, &permute(&numbers, &step.operands))?
                }
            };
        }
        formula.result = numbers[result];
        Ok(formula)
    }

    /// The type of a value.
    pub fn type_of(&self, value: usize) -> ElementType {
        self.step_of(value).map_or_else(|| self.arguments[value], |step| step.ty)
    }

    /// The type of the result.
    pub fn result_type(&self) -> ElementType {
        self.type_of(self.result)
    }

    /// Checks the numbering and the types.
    pub fn validate(&self) -> Result<()> {
        let mut rebuilt = Self::new(self.arguments.clone());
        rebuilt.inline(self, &(0..self.arguments.len()).collect_vec())?;
        ensure!(rebuilt == *self, "a step's type is not that of its operation");
        Ok(())
    }

    /// Computes the result, rounding after each step. `values` holds the arguments, and gains every step's value.
    #[inline]
    pub fn evaluate(&self, values: &mut Vec<Scalar>) -> Scalar {
        for step in &self.steps {
            let operand =
                |position| step.operands.get(position).map_or(Scalar::Int(0), |&number| values[number]);
            values.push(step.ty.fit(self.unrounded(step, [0, 1, 2].map(operand))));
        }
        values[self.result]
    }

    #[inline]
    pub(crate) fn unrounded(&self, step: &Step, operands: [Scalar; 3]) -> Scalar {
        step.op.apply(step.operands.last().map_or(step.ty, |&last| self.type_of(last)), operands)
    }
}

/// The operations in order, such as `convert to f32, mul, add, relu`.
impl std::fmt::Display for Formula {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let ops = self.steps.iter().map(|step| step.op).filter(|op| !matches!(op, ScalarOp::Constant(..)));
        write!(f, "{}", ops.format(", "))
    }
}

/// A tensor that feeds a formula, and how it is broadcast over the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MapOperand {
    /// The tensor's type.
    #[serde(rename = "type")]
    pub ty: TensorType,
    /// For each of its dimensions, the result dimension that it runs along. A dimension of size 1 is repeated.
    pub dims: Vec<usize>,
}

impl MapOperand {
    /// An operand of the result's own shape.
    pub fn whole(ty: TensorType) -> Self {
        Self { dims: (0..ty.rank()).collect(), ty }
    }

    /// For each dimension of a result of this rank, how many elements a step along it moves in this operand.
    pub fn strides(&self, rank: usize) -> Vec<usize> {
        let mut along = vec![0; rank];
        for ((&dim, &size), stride) in self.dims.iter().zip(&self.ty.shape).zip(strides(&self.ty.shape)) {
            along[dim] = if size == 1 { 0 } else { stride };
        }
        along
    }

    /// The result dimensions along which this operand varies, in the operand's order.
    pub fn varying_dims(&self) -> Vec<usize> {
        self.dims.iter().zip(&self.ty.shape).filter(|&(_, &size)| size != 1).map(|(&dim, _)| dim).collect()
    }

    /// Whether its elements lie in memory just as those of a result of this shape do.
    pub fn is_whole(&self, shape: &[usize]) -> bool {
        self.varying_dims().into_iter().eq(shape.iter().positions(|&size| size != 1))
    }

    /// Checks that it can be broadcast to this shape.
    pub fn validate(&self, shape: &[usize]) -> Result<()> {
        let Self { ty, dims } = self;
        ensure!(dims.len() == ty.rank(), "dims has {} entries, but {ty} has rank {}", dims.len(), ty.rank());
        crate::op::validate_dims(dims, shape.len())?;
        for (own, (&dim, &size)) in dims.iter().zip(&ty.shape).enumerate() {
            ensure!(
                size == 1 || size == shape[dim],
                "dimension {own} of {ty} has size {size}, but dimension {dim} of the result has size {}",
                shape[dim]
            );
        }
        Ok(())
    }
}

/// A formula applied at every element of a result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Map {
    /// The tensors behind the formula's arguments. In an epilogue, the sums come before them.
    pub operands: Vec<MapOperand>,
    /// What is computed for each element.
    pub formula: Formula,
}

impl Map {
    /// The types of the operands.
    pub fn operand_types(&self) -> impl Iterator<Item = TensorType> + '_ {
        self.operands.iter().map(|operand| operand.ty.clone())
    }

    /// This epilogue as a map of its own, with the sums as its first operand.
    pub fn after(&self, sums: TensorType) -> Self {
        let operands = [MapOperand::whole(sums)].into_iter().chain(self.operands.clone()).collect();
        Self { operands, formula: self.formula.clone() }
    }

    /// Checks the map for a result of this shape. An epilogue gives the type of its sums.
    pub fn validate(&self, shape: &[usize], sums: Option<ElementType>) -> Result<()> {
        self.operands.iter().try_for_each(|operand| operand.validate(shape))?;
        let given =
            sums.into_iter().chain(self.operands.iter().map(|operand| operand.ty.element)).collect_vec();
        ensure!(
            given == self.formula.arguments,
            "the region takes ({}), but is given ({})",
            self.formula.arguments.iter().join(", "),
            given.iter().join(", ")
        );
        self.formula.validate()
    }
}
