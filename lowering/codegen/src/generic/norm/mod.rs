//! Sums over the same dimensions, with the elementwise work before, between and after them: norms of every kind.
//!
//! Short groups, as in a layer norm, take one kernel that reads and writes once: [`resident`]. Others, as in a group
//! norm, take one read for all statistics, and then one read and one write: [`split`]. Steps are computed in f32, and
//! only results are rounded.

mod graph;
mod moments;
mod read;
mod resident;
mod split;

use super::spread::lanes_for;
use crate::kernel::{Port, View};
use crate::plan::{Plan, Problem, Slot, Solver};
use crate::target::{Machine, Term};
use anyhow::{Context, Result, ensure};
use convoy_semantics::{ElementType, Fusion, Op, TensorType};
use graph::{Graph, Source};
use itertools::{Itertools, izip};
use resident::{Extent, Output, Resident};
use serde::{Deserialize, Serialize};
use split::Split;
use std::ops::Add;

/// The most threads that share a group.
const LARGEST_TEAM: usize = 512;
/// The most vectors of an operand that a thread holds in registers.
const MOST_HELD: usize = 4;
/// A GPU reads memory in pieces of this many bytes.
const SECTOR: usize = 32;
/// The most scalar values, which bounds a kernel's size.
const MOST_VALUES: usize = 256;
/// A CPU's kernel with fewer lanes than this is bound by arithmetic.
const FEWEST_HOST_LANES: usize = 8;

/// The solver. It has no settings.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Norm {}

/// Maps, reshapes, and sums or means over the same dimensions.
pub struct SumsAndMaps {
    fusion: Fusion,
    graph: Graph,
}

impl Problem for SumsAndMaps {
    fn read(fusion: &Fusion) -> Result<Self> {
        let (graph, _) = read::read(fusion, &(0..fusion.arguments.len()).collect_vec())?;
        Ok(Self { fusion: fusion.clone(), graph })
    }
}

/// The narrowest type that is read along a group, which decides the width of vectors. Bytes count as f16, since a
/// thread has no registers for the sums of more lanes.
fn narrowest(graph: &Graph) -> ElementType {
    let loads =
        graph.nodes.iter().enumerate().filter(|(value, node)| node.varies && graph.load(*value).is_some());
    let elements =
        loads.map(|(_, node)| if node.element.bits() == 8 { ElementType::F16 } else { node.element });
    let floats = elements.filter(|element| element.is_float());
    floats.min_by_key(|element| element.bytes()).unwrap_or(ElementType::F32)
}

/// The lanes to take from an axis of this size. They divide it.
fn lanes(machine: &Machine, graph: &Graph, size: usize) -> usize {
    lanes_for(machine, size, narrowest(graph)).min(1 << size.trailing_zeros())
}

/// Whether a group fits one team's registers, and lies in runs that are long enough to read.
fn is_resident(machine: &Machine, graph: &Graph) -> bool {
    let inner = izip!(&graph.axes, &graph.is_swept).rev().take_while(|axis| *axis.1);
    let run: usize = inner.map(|axis| axis.0).product();
    let vectors = graph.length() / lanes(machine, graph, graph.axes[graph.axes.len() - 1]);
    (run == graph.length() || run * narrowest(graph).bytes() >= SECTOR) && vectors <= MOST_HELD * LARGEST_TEAM
}

impl SumsAndMaps {
    /// The strides of a result along the graph's axes, if it has any.
    fn strides(&self, ty: &TensorType, strides: &[usize]) -> Option<Vec<usize>> {
        read::along(&read::axes_of(&self.graph, ty).ok()?, &ty.shape, strides)
    }

    fn is_full(&self, ty: &TensorType) -> bool {
        ty.count() == self.graph.axes.iter().product::<usize>()
    }
}

impl Solver for Norm {
    const NAME: &str = "norm";
    type Problem = SumsAndMaps;

    fn applies(problem: &SumsAndMaps, machine: &Machine) -> Result<()> {
        let SumsAndMaps { fusion, graph } = problem;
        ensure!(fusion.nodes.len() > 1, "takes a sum only with other ops");
        ensure!(graph.nodes.len() <= MOST_VALUES, "takes at most {MOST_VALUES} steps");
        if !is_resident(machine, graph) {
            Split::new(machine, graph.clone())?;
        }
        Ok(())
    }

    fn space(_: &SumsAndMaps, _: &Machine) -> Vec<Self> {
        vec![Self {}]
    }

    fn validate(&self, _: &SumsAndMaps, _: &Machine) -> Result<()> {
        Ok(())
    }

    fn estimate(&self, problem: &SumsAndMaps, machine: &Machine) -> f64 {
        self.terms(problem, machine).value()
    }

    fn terms(&self, problem: &SumsAndMaps, machine: &Machine) -> Term {
        let SumsAndMaps { fusion, graph } = problem;
        let results = fusion.result_types();
        // A tensor is an operand once for each use, and is read once. Its type is all that is left to know it by.
        let arguments = fusion.arguments.iter().unique().cloned().collect_vec();
        let time = |tensors: &[&[TensorType]]| super::time(machine, tensors.iter().copied().flatten());
        let last = graph.axes.len() - 1;
        let (time, width) = match Split::new(machine, graph.clone()) {
            Ok(split) if !is_resident(machine, graph) => {
                let planes = split.planes();
                let maps = results.iter().filter(|ty| problem.is_full(ty));
                let maps = maps.map(|ty| time(&[&arguments, std::slice::from_ref(ty)])).reduce(Term::add);
                let channels =
                    if graph.is_swept[last] && !graph.is_swept[last - 1] { graph.axes[last - 1] } else { 1 };
                let statistics =
                    time(&[&arguments, &planes]).named("partial sums") + time(&[&planes]).named("totals");
                (
                    maps.map(|maps| maps.named("maps")).into_iter().fold(statistics, Term::add),
                    graph.axes[last] * channels,
                )
            }
            _ => (time(&[&arguments, &results]), graph.axes[last]),
        };
        let has_work =
            fusion.nodes.iter().any(|node| !matches!(node.op, Op::Reduce { .. } | Op::Reshape { .. }));
        match has_work && !machine.is_gpu() {
            true => {
                time * Term::factor(
                    "narrow vectors",
                    (FEWEST_HOST_LANES / lanes(machine, graph, width)).max(1) as f64,
                )
            }
            false => time,
        }
    }

    fn takes_view(&self, problem: &SumsAndMaps, _: &Machine, port: Port, view: &View) -> bool {
        let graph = &problem.graph;
        let mut loads = (0..graph.nodes.len()).filter_map(|value| graph.load(value));
        let is_whole = loads
            .all(|(operand, strides)| port != Port::Operand(operand) || strides == read::dense(&graph.axes));
        is_whole
            && problem.is_full(&view.ty)
            && problem.strides(&view.ty, &view.strides).is_some_and(|strides| strides.last() == Some(&1))
    }

    fn plan<'c>(
        &self,
        problem: &SumsAndMaps,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        // A tensor is an operand once for each use, but is to be read once.
        let memories = operands.iter().map(|slot| plan.memref(slot)).collect_vec();
        let firsts = memories.iter().filter_map(|memory| memories.iter().position(|other| other == memory));
        let (mut graph, values) = read::read(&problem.fusion, &firsts.collect_vec())?;
        for node in &mut graph.nodes {
            if let Source::Load { operand, strides } = &mut node.source
                && let Some(view) = operands[*operand].view()
            {
                *strides = problem
                    .strides(&view.ty, &view.strides)
                    .context("cannot read an operand where it lies")?;
            }
        }
        let result = |(position, (value, ty)): (usize, (usize, TensorType))| {
            let slot = plan.result(position, &ty);
            let strides =
                problem.strides(&ty, &slot.strides()).context("cannot write a result where it lies")?;
            let extent = if problem.is_full(&ty) { Extent::Points } else { Extent::Groups { copies: 1 } };
            anyhow::Ok((Output { value, strides, extent }, slot))
        };
        let results: Vec<_> =
            izip!(values, problem.fusion.result_types()).enumerate().map(result).try_collect()?;
        let (outputs, slots): (Vec<_>, Vec<_>) = results.iter().cloned().unzip();
        if is_resident(plan.machine(), &graph) {
            plan.launch_all(&Resident::new(plan.machine(), graph, outputs), operands, &slots);
        } else {
            Split::new(plan.machine(), graph)?.plan(plan, operands, &results);
        }
        Ok(slots)
    }
}
