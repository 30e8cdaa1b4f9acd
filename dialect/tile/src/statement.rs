//! The ops of a role. `docs/dialects.md` says what each does.
#![allow(missing_docs)]

use crate::{Condition, Index, Site, Unit, Var};
use convoy_semantics::ElementType;

#[derive(Clone, Debug)]
pub struct Statement {
    pub site: Site,
    pub op: TileOp,
}

impl Statement {
    /// These statements and all that are nested in them, in the order of their text.
    pub fn all(body: &[Self]) -> Vec<&Self> {
        let mut all = Vec::new();
        for statement in body {
            all.push(statement);
            all.extend(statement.op.bodies().into_iter().flat_map(Self::all));
        }
        all
    }
}

/// An op. Each prints as its mnemonic.
#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TileOp {
    Index { var: Var, value: Index, table: Option<Vec<i64>> },
    Iota(Var),
    Counter { id: usize, limits: Vec<Index> },
    Next { counter: usize, vars: Vec<Var> },
    For { var: Var, bounds: [Index; 3], body: Vec<Statement> },
    If { condition: Condition, then: Vec<Statement>, otherwise: Vec<Statement> },

    Acquire(usize),
    Commit(usize),
    Wait { pipeline: usize, pending: Option<usize> },
    Release { pipeline: usize, previous: bool },
    Advance { pipeline: usize, by: Index },
    Drain(usize),
    Barrier,
    Ordered(Vec<Statement>),

    Load(Load),
    CopyAsync(CopyAsync),
    Apply(Apply),

    Accumulator(Accumulator),
    Mma(Mma),
    MmaGroup(Vec<Statement>),
    MmaWait(usize),
    Promote { partial: Accumulator, total: Accumulator, row: usize },
    Shift { accumulator: Accumulator, taken: Accumulator },
    Send { accumulator: Accumulator, slices: usize },
    Receive { sent: Accumulator, slice: Accumulator },

    Output(Output),
    Store { accumulator: Accumulator, output: usize },
    Keep { accumulator: Accumulator, output: usize, to: Rows },
    Hold { accumulator: Accumulator, output: usize },
    Publish,
    Total { epilogue: usize, at: Vec<Index> },
}

impl TileOp {
    /// The bodies that are nested in it.
    pub fn bodies(&self) -> Vec<&[Statement]> {
        match self {
            Self::For { body, .. } | Self::Ordered(body) | Self::MmaGroup(body) => vec![body],
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            _ => Vec::new(),
        }
    }

    /// The same, to fill in.
    pub fn bodies_mut(&mut self) -> Vec<&mut Vec<Statement>> {
        match self {
            Self::For { body, .. } | Self::Ordered(body) | Self::MmaGroup(body) => vec![body],
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            _ => Vec::new(),
        }
    }

    /// The indices that it computes.
    pub fn indices(&self) -> Vec<&Index> {
        match self {
            Self::Index { value, .. } | Self::Advance { by: value, .. } => vec![value],
            Self::Counter { limits: all, .. } | Self::Total { at: all, .. } => all.iter().collect(),
            Self::Output(output) => output.at.iter().collect(),
            Self::For { bounds, .. } => bounds.iter().collect(),
            Self::If { condition, .. } => condition.sides().iter().collect(),
            Self::Load(load) => load.at.iter().chain(&load.offsets).chain([&load.to.first]).collect(),
            Self::CopyAsync(copy) => {
                copy.at.iter().chain(copy.guard.iter().flat_map(Condition::sides)).collect()
            }
            Self::Apply(apply) => apply.at.iter().chain([&apply.to.first]).collect(),
            Self::Keep { to, .. } => vec![&to.first],
            Self::Mma(mma) => mma.operands.iter().map(|rows| &rows.first).collect(),
            _ => Vec::new(),
        }
    }
}

/// The rows of a buffer from one on, in the role's current stage if the buffer is in a pipeline.
#[derive(Clone, Debug)]
pub struct Rows {
    pub buffer: usize,
    pub first: Index,
}

#[derive(Clone, Debug)]
pub struct Load {
    pub view: usize,
    pub at: Vec<Index>,
    /// In im2col mode, the tap's distance from each window's start.
    pub offsets: Vec<Index>,
    pub to: Rows,
    /// The pipeline whose current stage is full only once it has landed.
    pub pipeline: usize,
}

#[derive(Clone, Debug)]
pub struct CopyAsync {
    pub view: usize,
    pub at: Vec<Index>,
    pub buffer: usize,
    /// The iotas along the buffer's rows and along its K.
    pub over: [Var; 2],
    pub guard: Option<Condition>,
}

#[derive(Clone, Debug)]
pub struct Apply {
    pub prologue: usize,
    /// The row and the column of the prologue's tensor that the first line starts at.
    pub at: [Index; 2],
    pub to: Rows,
    pub rows: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Accumulator {
    pub id: usize,
    pub unit: Unit,
    pub shape: [usize; 2],
    pub element: ElementType,
    pub zeroed: bool,
}

impl Accumulator {
    /// The value with this number that holds one of so many slices of its columns.
    pub fn slice(self, id: usize, slices: usize) -> Self {
        self.part(id, self.shape[1] / slices)
    }

    /// The value with this number that holds so many of its columns.
    pub fn part(self, id: usize, columns: usize) -> Self {
        Self { id, shape: [self.shape[0], columns], ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Mma {
    pub accumulator: Accumulator,
    pub operands: [Rows; 2],
    pub overwrite: bool,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub id: usize,
    pub epilogue: usize,
    pub at: Vec<Index>,
    /// The iotas along the accumulator's rows and columns.
    pub over: [Var; 2],
    /// The pipeline whose memory it borrows for its staging.
    pub via: Option<usize>,
}

impl Output {
    /// The shape of the accumulator that it takes.
    pub fn shape(&self) -> [usize; 2] {
        self.over.map(Var::extent)
    }
}
