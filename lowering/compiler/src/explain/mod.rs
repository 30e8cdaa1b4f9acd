//! What the compiler makes of each convolution, and why.

mod costs;
mod measured;
mod page;
mod remarks;
mod ways;

pub use convoy_bundle::Floor;
pub use convoy_codegen::{Copied, Resources, Step, Survey, Term};
pub use costs::{Costed, Costs, costs};
pub use measured::{Measured, Measurements};
pub use page::{Profile, page};
pub(crate) use remarks::Explain;

use crate::patterns::Remark;
use crate::{Options, pipelines, register_passes};
use anyhow::{Result, ensure};
use convoy_bundle::{Gpu, Roofline, Target};
use convoy_codegen::{LoneOp, Machine, fusion_refusals, lone_ops, outline, refusals};
use convoy_ir::{At, Diagnostic, Failure, Function, Module, Operation, exec::Header};
use convoy_semantics::{ColumnReductions, Convolution, Fusion, Op, ScalarOp};
use itertools::Itertools;
use serde::Serialize;
use std::collections::HashMap;
use ways::Way;

/// All that is known of a program before its kernels are built.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The version of this format as JSON.
    pub version: u32,
    /// The processor.
    pub target: Target,
    /// The convolutions, in the order in which they run.
    pub convolutions: Vec<Explained>,
    /// The passes' remarks on other ops, each with its place.
    pub remarks: Vec<String>,
}

/// An explanation, and what a whole run comes to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The convolutions.
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The launches and copies of an untuned run.
    #[serde(flatten)]
    pub survey: Survey,
}

/// One convolution, or a fusion that has any.
#[derive(Clone, Debug, Serialize)]
pub struct Explained {
    /// Where it stands in the user's program.
    pub location: String,
    /// What it computes, in one line.
    pub problem: String,
    /// The ops of its epilogue, and then the other ops of its fusion.
    pub fused: Vec<String>,
    /// The rewrites that nearly applied, each with the reason why it did not.
    pub remarks: Vec<String>,
    /// The pads, slices and transposes beside it, which run whichever candidate is taken.
    pub moves: Vec<Move>,
    /// The ways to compute it, most promising first.
    pub candidates: Vec<Candidate>,
    /// The solvers that do not apply.
    pub refusals: Vec<Refusal>,
    /// Its multiplications and additions.
    pub operations: f64,
    /// The bytes of its operands that it needs, and of its result.
    pub bytes: usize,
    /// The least time that it can take, on a GPU.
    pub floor: Option<Floor>,
}

/// An op that only moves data.
#[derive(Clone, Debug, Serialize)]
pub struct Move {
    /// `pad`, `slice` or `transpose`.
    pub op: String,
    /// The type of its result.
    pub result: String,
    /// Whether it runs before the convolution or after it.
    pub before: bool,
    /// The size of its operand and its result.
    pub bytes: usize,
}

/// One way to compute a convolution.
#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    /// A schedule, or a name that starts with `cudnn`.
    pub name: String,
    /// Its launches and calls, with the pads and transposes of its own.
    pub steps: Vec<Step>,
}

/// A family of kernels that cannot compute a convolution.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Refusal {
    pub solver: &'static str,
    pub reason: String,
}

/// Takes imported IR as far as its choices, and describes it. `earlier` has the remarks of passes that ran before.
pub fn explain(module: &mut Module, options: &Options, earlier: Vec<Diagnostic>) -> Result<Explanation> {
    register_passes();
    options.validate()?;
    ensure!(
        Header::of(module.operation())?.is_none(),
        "the program is lowered to the exec dialect already, and has no convolutions left to explain"
    );
    let later = module.run(&pipelines::to_choices(options).join(","))?;
    let mut found = describe(module.entry()?, &options.machine)?;

    let place = |remark: &Diagnostic| Diagnostic { message: String::new(), ..remark.clone() }.to_string();
    let places = found.iter().map(|(operation, _)| place_of(*operation));
    let at: HashMap<_, Vec<usize>> = places.zip(0..).into_group_map();
    let mut remarks = Vec::new();
    for remark in earlier.into_iter().chain(later).unique_by(ToString::to_string) {
        // A user's pattern that has applied is no missed rewrite.
        match at.get(&place(&remark)).filter(|_| Remark::read(&remark).is_none()) {
            Some(indices) => {
                indices.iter().for_each(|&index| found[index].1.remarks.push(remark.message.clone()))
            }
            None => remarks.push(remark.to_string()),
        }
    }
    let convolutions = found.into_iter().map(|(_, explained)| explained).collect();
    Ok(Explanation { version: 1, target: options.machine.target, convolutions, remarks })
}

/// How a remark at an op's location starts.
fn place_of(operation: Operation) -> String {
    Diagnostic::new(operation.location(), "").to_string()
}

/// As [`explain`], and goes on to plan the steps, which uses the module up.
pub fn report(mut module: Module, options: &Options, earlier: Vec<Diagnostic>) -> Result<Report> {
    let explanation = explain(&mut module, options, earlier)?;
    module.run(&pipelines::before_exec(&options.machine).join(","))?;
    let survey = module.rewrite_quietly(|ir| convoy_codegen::survey(ir, &options.machine))?;
    Ok(Report { explanation, survey })
}

/// Each convolution of a function, with all that the IR tells of it.
fn describe<'c>(
    function: Function<'c>,
    machine: &Machine,
) -> Result<Vec<(Operation<'c>, Explained)>, Failure<'c>> {
    let (mut found, mut pending) = (Vec::<(Operation, Explained)>::new(), Vec::new());
    // A transpose back from channels-last carries the location of the convolution that it is due to.
    let mut places = HashMap::<String, usize>::new();
    let place = |op: Operation| op.location().to_string();
    for operation in function.body().operations() {
        let Ok(fusion) = operation.meaning() else { continue };
        let first = convolutions(&fusion).next();
        match (first, fusion.as_op()) {
            (Some(problem), _) => {
                let mut explained =
                    explain_one(operation, &fusion, problem, machine).at(operation.location())?;
                for ((mover, result), moved) in pending.drain(..) {
                    match places.get(&place(mover)).filter(|_| !operation.operands().contains(&result)) {
                        Some(&earlier) => found[earlier].1.moves.push(moved),
                        None => explained.moves.push(Move { before: true, ..moved }),
                    }
                }
                places.insert(place(operation), found.len());
                found.push((operation, explained));
            }
            (_, Some(op @ (Op::Pad(_) | Op::Slice(_) | Op::Transpose { .. }))) => {
                let steps = steps_of(operation, machine).at(operation.location())?;
                let (op, result) = (op.kind().to_string(), operation.result().tensor_type().to_string());
                let bytes = steps.iter().map(|step| step.bytes).reduce(usize::saturating_add);
                pending.extend(bytes.map(|bytes| {
                    ((operation, operation.result()), Move { op, result, before: false, bytes })
                }));
            }
            (_, None) => {
                let lone = lone_ops(operation).into_iter();
                for LoneOp { operation, result, .. } in
                    lone.filter(|it| it.operation.name() == "conv.transpose")
                {
                    let ty = result.tensor_type();
                    let bytes = ty.bytes().saturating_mul(2);
                    let moved = Move { op: "transpose".into(), result: ty.to_string(), before: false, bytes };
                    pending.push(((operation, result), moved));
                }
            }
            _ => {}
        }
    }
    if let Some(last) = found.len().checked_sub(1) {
        for ((mover, _), moved) in pending {
            found[places.get(&place(mover)).map_or(last, |&earlier| earlier)].1.moves.push(moved);
        }
    }
    Ok(found)
}

fn convolutions(fusion: &Fusion) -> impl Iterator<Item = &Convolution> {
    fusion
        .nodes
        .iter()
        .filter_map(|node| if let Op::Convolution(problem) = &node.op { Some(&**problem) } else { None })
}

/// A word or a few for each op that a fusion has besides its first convolution.
fn fused_ops(fusion: &Fusion) -> Vec<String> {
    let steps = |formula: &convoy_semantics::Formula| {
        let ops = formula.steps.iter().map(|step| step.op).filter(|op| !matches!(op, ScalarOp::Constant(..)));
        ops.map(|op| op.to_string()).collect_vec()
    };
    let over = if ColumnReductions::read(fusion).is_ok() { " over pixels" } else { "" };
    let first = convolutions(fusion).next();
    let words = fusion.nodes.iter().flat_map(|node| match &node.op {
        Op::Convolution(problem) => {
            let own =
                first.is_some_and(|first| !std::ptr::eq(&**problem, first)).then(|| problem.to_string());
            own.into_iter()
                .chain(problem.epilogue.iter().flat_map(|epilogue| steps(&epilogue.formula)))
                .collect()
        }
        Op::Map { map, .. } => steps(&map.formula),
        Op::Elementwise(op) => vec![op.to_string()],
        Op::Reduce { kind, .. } => vec![format!("{kind}{over}")],
        op => vec![op.kind().to_owned()],
    });
    words.collect()
}

/// `problem` is the fusion's first convolution.
fn explain_one(
    operation: Operation,
    fusion: &Fusion,
    problem: &Convolution,
    machine: &Machine,
) -> Result<Explained> {
    let refused =
        if fusion.as_op().is_some() { refusals(problem, machine) } else { fusion_refusals(fusion, machine) };
    let refused = refused.into_iter().map(|(solver, reason)| Refusal { solver, reason });
    Ok(Explained {
        location: operation.location().verbatim(),
        problem: problem.to_string(),
        fused: fused_ops(fusion),
        remarks: Vec::new(),
        moves: Vec::new(),
        candidates: candidates(operation, machine)?,
        refusals: refused.collect(),
        operations: convolutions(fusion).map(Convolution::operations).sum(),
        bytes: fusion.least_bytes(),
        floor: Gpu::of(machine.target).map(|gpu| Roofline::of(fusion, &gpu, machine.allow_tf32).floor()),
    })
}

fn candidates(operation: Operation, machine: &Machine) -> Result<Vec<Candidate>> {
    let candidate =
        |Way { name, ops, operands }| Ok(Candidate { name, steps: outline(&ops, operands, machine)? });
    Way::all(operation)?.into_iter().map(candidate).collect()
}

fn steps_of(operation: Operation, machine: &Machine) -> Result<Vec<Step>> {
    outline(&[operation], operation.operands().into_iter().map(|operand| (operand, operand)), machine)
}
