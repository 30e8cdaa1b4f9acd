//! Reading a fusion as a [`Graph`].
//!
//! Its tensors may have several shapes, as in a group norm. The axes are the coarsest along which every tensor has a
//! constant stride:
//!
//! ```text
//! x      [n, h, w, c]
//! sum    [n, h, w, groups, c / groups] to [n, groups]     axes [n, h * w, groups, c / groups]
//! scale  [c]
//! ```

use super::graph::{Graph, Source};
use anyhow::{Context, Result, bail, ensure};
use convoy_semantics::ElementType::{BF16, F16, F32, I1};
use convoy_semantics::{
    Fusion, Map, MapOperand, Node, Op, ReduceKind, ScalarOp, TensorType, permute, strides,
};
use itertools::{Itertools, izip};

/// The size and the stride of each run of dimensions that a tensor goes through as one, from the innermost.
fn runs(shape: &[usize], strides: &[usize]) -> Vec<(usize, usize)> {
    let dims = izip!(shape, strides).rev().map(|(&size, &stride)| (size, stride)).filter(|dim| dim.0 > 1);
    let join = |inner: (usize, usize), outer: (usize, usize)| match outer.1 == inner.0 * inner.1 {
        true => Ok((inner.0 * outer.0, inner.1)),
        false => Err((inner, outer)),
    };
    dims.coalesce(join).collect()
}

/// A tensor's strides along other axes of the same row-major order, if it has any.
pub fn along(axes: &[usize], shape: &[usize], strides: &[usize]) -> Option<Vec<usize>> {
    let mut runs = runs(shape, strides).into_iter();
    let mut run = (1, 0);
    let mut found = vec![0; axes.len()];
    for (axis, &size) in axes.iter().enumerate().rev().filter(|pair| *pair.1 > 1) {
        let (left, stride) = if run.0 > 1 { run } else { runs.next()? };
        found[axis] = left.is_multiple_of(size).then_some(stride)?;
        run = (left / size, stride * size);
    }
    Some(found)
}

/// The strides of a dense tensor along its own axes, which are 0 where it does not vary.
pub fn dense(axes: &[usize]) -> Vec<usize> {
    izip!(axes, strides(axes)).map(|(&size, stride)| if size > 1 { stride } else { 0 }).collect()
}

/// A sum's result, as if it were broadcast over the sum's operand.
fn total_strides(shape: &[usize], dims: &[usize]) -> Vec<usize> {
    dense(
        &shape
            .iter()
            .enumerate()
            .map(|(dim, &size)| if dims.contains(&dim) { 1 } else { size })
            .collect_vec(),
    )
}

fn as_map(fusion: &Fusion, node: &Node) -> Option<Map> {
    node.op.as_map(&fusion.types_of(&node.operands))
}

/// A graph with no values yet. Its first axis has size 1, so that there is one that is not swept.
fn space(fusion: &Fusion) -> Result<Graph> {
    let sums = fusion.nodes.iter().filter_map(|node| match &node.op {
        Op::Reduce { dims, .. } => {
            let shape = &fusion.type_of(node.operands[0]).shape;
            Some((shape.clone(), total_strides(shape, dims)))
        }
        _ => None,
    });
    let mut tensors = sums.collect_vec();
    let (shape, first) = tensors.first().cloned().context("needs a sum or a mean")?;
    let count: usize = shape.iter().product();
    ensure!(count > 0, "needs a sum of some terms");
    for node in fusion.nodes.iter().filter(|node| node.ty.count() == count) {
        let operands = as_map(fusion, node).into_iter().flat_map(|map| map.operands);
        tensors.extend(operands.map(|operand| (node.ty.shape.clone(), operand.strides(node.ty.rank()))));
    }
    let ends = tensors.iter().flat_map(|(shape, strides)| {
        runs(shape, strides).into_iter().scan(1, |inside, (size, _)| {
            *inside *= size;
            Some(*inside)
        })
    });
    let cuts = ends.filter(|&end| end < count).chain([1, count]).sorted().dedup().collect_vec();
    let mut axes = vec![1];
    for (outer, inner) in cuts.iter().rev().tuple_windows() {
        ensure!(outer.is_multiple_of(*inner), "needs shapes that one can be cut into the other");
        axes.push(outer / inner);
    }
    let totals = along(&axes, &shape, &first).expect("the axes were cut for it");
    let is_swept = izip!(&axes, totals).map(|(&size, stride)| size > 1 && stride == 0).collect_vec();
    ensure!(is_swept.contains(&true), "needs a sum of more than one term");
    Ok(Graph { axes, is_swept, nodes: Vec::new() })
}

/// What one of the fusion's tensors is.
#[derive(Clone, Copy)]
enum Tensor {
    /// An operand, perhaps in another shape.
    Operand(usize),
    Computed(usize),
}

/// The axes of a tensor with an element for each point, or for each group.
pub fn axes_of(graph: &Graph, ty: &TensorType) -> Result<Vec<usize>> {
    let fits = |axes: &Vec<usize>| axes.iter().product::<usize>() == ty.count();
    [graph.axes.clone(), graph.groups()].into_iter().find(fits).with_context(|| {
        format!("takes tensors with an element for each term or for each sum, which {ty} is not")
    })
}

/// The value of a tensor that is read by these strides.
fn read_by(graph: &mut Graph, tensor: Tensor, ty: &TensorType, strides: Option<Vec<usize>>) -> Result<usize> {
    let strides = strides.context("needs shapes that one can be cut into the other")?;
    match tensor {
        Tensor::Operand(operand) => {
            ensure!(strides[strides.len() - 1] <= 1, "cannot read a transposed operand");
            Ok(graph.push(Source::Load { operand, strides }, ty.element))
        }
        Tensor::Computed(value) => {
            ensure!(strides == dense(&axes_of(graph, ty)?), "needs each tensor to be read as it lies");
            Ok(value)
        }
    }
}

fn read_map(graph: &mut Graph, map: &Map, operands: &[Tensor], ty: &TensorType) -> Result<usize> {
    let axes = axes_of(graph, ty)?;
    let read = |(operand, &tensor): (&MapOperand, &Tensor)| {
        read_by(graph, tensor, &operand.ty, along(&axes, &ty.shape, &operand.strides(ty.rank())))
    };
    let mut values: Vec<_> = map.operands.iter().zip(operands).map(read).try_collect()?;
    for step in &map.formula.steps {
        values.push(graph.push(Source::Step(step.op, permute(&values, &step.operands)), step.ty));
    }
    Ok(values[map.formula.result])
}

/// Whether a value is a conversion to an 8-bit float that is only stored.
fn ends_in_fp8(graph: &Graph, value: usize) -> bool {
    let uses = |source: &Source| match source {
        Source::Load { .. } => false,
        Source::Step(_, operands) => operands.contains(&value),
        Source::Total { term, .. } => *term == value,
    };
    matches!(graph.nodes[value].source, Source::Step(ScalarOp::Convert(conversion), _) if conversion.to.is_fp8())
        && !graph.nodes.iter().any(|node| uses(&node.source))
}

/// The graph, and the value of each result. Argument `i` is read from operand `operands[i]`.
pub fn read(fusion: &Fusion, operands: &[usize]) -> Result<(Graph, Vec<usize>)> {
    let mut graph = space(fusion)?;
    let mut tensors = operands.iter().copied().map(Tensor::Operand).collect_vec();
    for node in &fusion.nodes {
        let operands = permute(&tensors, &node.operands);
        tensors.push(match &node.op {
            Op::Reshape { .. } => operands[0],
            Op::Reduce { kind, dims } => {
                ensure!(
                    matches!(kind, ReduceKind::Sum | ReduceKind::Mean),
                    "takes sums and means, not a {kind}"
                );
                let ty = fusion.type_of(node.operands[0]);
                let totals = along(&graph.axes, &ty.shape, &total_strides(&ty.shape, dims));
                let is_alike = axes_of(&graph, ty)? == graph.axes && totals == Some(dense(&graph.groups()));
                ensure!(is_alike, "needs all sums to be over the same dimensions");
                ensure!(ty.element.is_float(), "sums only floats");
                let strides = dense(&graph.axes);
                let term = read_by(&mut graph, operands[0], ty, Some(strides))?;
                let divisor = if *kind == ReduceKind::Mean { graph.length() } else { 1 };
                Tensor::Computed(graph.push(Source::Total { term, divisor }, ty.element))
            }
            op => {
                let map = as_map(fusion, node).with_context(|| format!("cannot take a {}", op.kind()))?;
                Tensor::Computed(read_map(&mut graph, &map, &operands, &node.ty)?)
            }
        });
    }
    // Steps keep f32's digits, which is allowed only on the way to a float that a sum has made inexact.
    let is_taken = |value: usize| {
        let element = graph.nodes[value].element;
        let is_quantized_input = element.bits() == 8 && graph.load(value).is_some();
        [F16, BF16, F32, I1].contains(&element) || is_quantized_input || ends_in_fp8(&graph, value)
    };
    if let Some(value) = (0..graph.nodes.len()).find(|&value| !is_taken(value)) {
        bail!("takes f16, bf16 and f32, not {}", graph.nodes[value].element);
    }
    let result = |&result: &usize| match tensors[result] {
        Tensor::Computed(value) if graph.nodes[value].needs_total && graph.nodes[value].element != I1 => {
            Ok(value)
        }
        _ => bail!("gives only floats that follow from a sum"),
    };
    let results = fusion.results.iter().map(result).try_collect()?;
    Ok((graph, results))
}
