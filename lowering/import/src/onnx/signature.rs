//! A model's inputs, with a size for every dimension.

use super::operand::Dtype;
use super::proto::{Dimension, GraphProto, TensorTypeProto, ValueInfoProto};
use crate::Sizes;
use anyhow::{Context, Result, bail, ensure};
use convoy_semantics::{Port, TensorType};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// The graph's inputs, less those that an initializer gives a value.
pub(super) fn inputs(graph: &GraphProto, sizes: &Sizes) -> Result<Vec<Port>> {
    let initialized: HashSet<_> = graph.initializer.iter().map(|tensor| &tensor.name).collect();
    let inputs = graph.input.iter().filter(|input| !initialized.contains(&input.name)).collect_vec();
    let named = |input: &ValueInfoProto| sizes.inputs.iter().find(|(name, _)| *name == input.name);
    let by_name = inputs.iter().all(|input| named(input).is_some());
    let mut symbols =
        sizes.dims.iter().map(|(name, size)| (name.as_str(), (*size, "--dim".to_owned()))).collect();
    let mut ports = Vec::new();
    for (position, input) in inputs.into_iter().enumerate() {
        let array = if by_name { named(input) } else { sizes.inputs.get(position) };
        let port = port_of(input, array.map(|(_, shape)| &shape[..]), &mut symbols);
        ports.push(port.with_context(|| format!("input '{}'", input.name))?);
    }
    Ok(ports)
}

/// The size of each symbolic dimension, and what gave it.
type Symbols<'a> = HashMap<&'a str, (usize, String)>;

fn port_of<'a>(
    input: &'a ValueInfoProto,
    array: Option<&[usize]>,
    symbols: &mut Symbols<'a>,
) -> Result<Port> {
    let TensorTypeProto { elem_type, shape } =
        input.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref()).context("it is not a tensor")?;
    let Dtype { element, unsigned } = Dtype::from_code((*elem_type).into())?;
    let shape = match shape {
        None => array.context("the model gives it no shape; pass --inputs")?.to_vec(),
        Some(shape) => {
            if let Some(array) = array {
                let rank = shape.dim.len();
                ensure!(array.len() == rank, "it has rank {rank}, but its array has shape {array:?}");
            }
            let size = |(position, dim)| {
                size_of(dim, array.map(|array| array[position]), &input.name, symbols)
                    .with_context(|| format!("dimension {position}"))
            };
            shape.dim.iter().enumerate().map(size).try_collect()?
        }
    };
    let ty = TensorType::new(element, shape);
    ty.validate()?;
    Ok(Port { name: Some(input.name.clone()), ty, unsigned })
}

fn size_of<'a>(
    dim: &'a Dimension,
    given: Option<usize>,
    input: &str,
    symbols: &mut Symbols<'a>,
) -> Result<usize> {
    // Some exporters write -1 or "?" for a size that they leave open.
    if let Some(size) = dim.dim_value.and_then(|size| usize::try_from(size).ok()) {
        return Ok(size);
    }
    let symbol = dim.dim_param.as_str();
    if matches!(symbol, "" | "?") {
        return given.context("it has neither a size nor a name; pass --inputs");
    }
    match (symbols.get(symbol), given) {
        (Some((size, source)), Some(given)) if *size != given => {
            bail!("{symbol} is {given} in its array, but {size} by {source}")
        }
        (Some((size, _)), _) => Ok(*size),
        (None, Some(given)) => {
            symbols.insert(symbol, (given, format!("input '{input}'")));
            Ok(given)
        }
        (None, None) => bail!("the size of {symbol} is not known; pass --dim {symbol}=SIZE or --inputs"),
    }
}
