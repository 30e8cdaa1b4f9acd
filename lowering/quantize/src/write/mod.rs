//! A network as IR again: in floats to calibrate, with a switch at each layer to rank them, or quantized.

mod affine;

use crate::encoding::Encoding;
use crate::filter::Filter;
use crate::network::{Network, Origin};
use crate::plan::{Plan, Source};
use affine::Affine;
use anyhow::Result;
use convoy_ir::{Builder, Context, Failure, Function, Module, Value};
use convoy_semantics::ElementType::F32;
use convoy_semantics::{
    Binary, Conversion, Convolution, Op, Overflow, Pad, Predicate, Rounding, ScalarOp, Slice, TensorType,
};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

type Built<'m> = Result<Value<'m>, Failure<'m>>;

/// All that calibration found: an encoding for each class, and a filter for each layer.
pub(crate) struct Calibrated<'a> {
    pub plan: &'a Plan,
    pub encodings: &'a [Encoding],
    pub filters: &'a [Filter],
}

/// The float network, with these nodes as its results.
pub(crate) fn observed<'c>(context: Context<'c>, network: &Network, nodes: &[usize]) -> Result<Module<'c>> {
    module(context, network, None, |writer| {
        for number in 0..network.nodes.len() {
            let float = writer.copy(number)?;
            writer.floats.push(float);
        }
        Ok(nodes.iter().map(|&node| writer.floats[node]).collect())
    })
}

/// The float network, with a last argument that has a number for each layer. A layer is quantized if that is not 0.
pub(crate) fn switched<'c>(
    context: Context<'c>,
    network: &Network,
    found: &Calibrated,
) -> Result<Module<'c>> {
    let layers = &found.plan.layers;
    module(context, network, Some(TensorType::new(F32, [layers.len()])), |writer| {
        let switches = writer.arguments[network.inputs.len()];
        for (number, node) in network.nodes.iter().enumerate() {
            let mut float = writer.copy(number)?;
            if let Some(position) = layers.iter().position(|layer| layer.node == number) {
                let layer = &layers[position];
                let encoding = &found.encodings[layer.class];
                let builder = writer.at(number);
                let input = writer.encode(layer.input, encoding, 0)?;
                let filter = &found.filters[position];
                let sums = sums(builder, &layer.problem, input, encoding, filter)?;
                let real = Affine::of_sums(filter).apply(builder, sums)?;
                let own = Slice { start: vec![position], limit: vec![position + 1], stride: vec![1] };
                let switch = builder.broadcast(builder.slice(switches, own)?, &[0], &node.ty.shape)?;
                let off = builder.splat(&node.ty.with_element(F32), 0.0);
                let is_on = builder.op(ScalarOp::Compare(Predicate::Ne), &[switch, off])?;
                let quantized = builder.convert(real, Conversion::to(node.ty.element))?;
                float = builder.op(ScalarOp::Select, &[is_on, quantized, float])?;
            }
            writer.floats.push(float);
        }
        writer.results()
    })
}

/// The quantized network, but for the classes that are `kept`.
pub(crate) fn quantized<'c>(
    context: Context<'c>,
    network: &Network,
    found: &Calibrated,
    kept: &HashSet<usize>,
) -> Result<Module<'c>> {
    let layers =
        found.plan.layers.iter().zip(found.filters).filter(|(layer, _)| !kept.contains(&layer.class));
    let layers: HashMap<_, _> = layers.map(|(layer, filter)| (layer.node, (layer, filter))).collect();
    let mut module = module(context, network, None, |writer| {
        let mut narrow = HashMap::new();
        for (number, node) in network.nodes.iter().enumerate() {
            let builder = writer.at(number);
            if let Some((layer, filter)) = layers.get(&number) {
                let encoding = &found.encodings[layer.class];
                let sums = sums(builder, &layer.problem, narrow[&layer.input], encoding, filter)?;
                writer.sums.insert(number, (sums, Affine::of_sums(filter)));
            }
            let float = writer.compute(number)?;
            writer.floats.push(float);
            let Some((class, source)) = found.plan.members[number].filter(|own| !kept.contains(&own.0))
            else {
                continue;
            };
            let encoding = &found.encodings[class];
            let operands = || node.operands.iter().map(|operand| narrow[operand]).collect_vec();
            let value = match (source, node.op()) {
                (Source::Picked, Some(Op::Pad(pad))) => {
                    let value = encoding.element.fit(encoding.zero_point.into());
                    builder.op(Op::Pad(Pad { value, ..pad.clone() }), &operands())?
                }
                (Source::Picked, Some(op)) => builder.op(op.clone(), &operands())?,
                _ => writer.encode(number, encoding, affine::DEEPEST)?,
            };
            narrow.insert(number, value);
            if source != Source::Copied {
                writer.narrow.insert(number, (value, encoding.zero_point, encoding.scales(node.channels())));
            }
        }
        writer.results()
    })?;
    module.entry()?.describe(&network.inputs, &network.outputs);
    module.record_constants(&network.constants);
    module.run("conv-simplify,conv-fold-constants")?;
    Ok(module)
}

/// A module whose function takes the network's arguments, and perhaps one more.
fn module<'c>(
    context: Context<'c>,
    network: &Network,
    more: Option<TensorType>,
    write: impl for<'m> FnOnce(&mut Writer<'m>) -> Result<Vec<Value<'m>>, Failure<'m>>,
) -> Result<Module<'c>> {
    let module = Module::new(context.unknown_location());
    let types = network.inputs.iter().map(|port| &port.ty).chain(&more);
    let types = types.map(|ty| context.tensor_type(ty)).collect_vec();
    let main = Function::new(module.body(), context.unknown_location(), "main", &types);
    let mut writer = Writer {
        network,
        builder: main.builder(),
        arguments: main.body().arguments(),
        floats: Vec::new(),
        sums: HashMap::new(),
        narrow: HashMap::new(),
    };
    main.finish(&write(&mut writer)?);
    module.verify().map(|()| module)
}

/// The sums of a quantized layer in f32, over its input less the zero point.
fn sums<'m>(
    builder: Builder<'m>,
    problem: &Convolution,
    input: Value<'m>,
    encoding: &Encoding,
    filter: &Filter,
) -> Built<'m> {
    let element = encoding.element;
    let problem = Convolution { element, sums: element.accumulator(), ..problem.clone() };
    let padded = convoy_import::padded_with_zero_point(&problem, element.fit(encoding.zero_point.into()));
    let (input, problem) = match padded.filter(|_| encoding.zero_point != 0.0) {
        Some((pad, rest)) => (builder.op(Op::Pad(pad), &[input])?, rest),
        None => (input, problem),
    };
    let mut sums = builder.op(problem.clone(), &[input, builder.constant(&filter.stored)])?;
    if encoding.zero_point != 0.0 {
        let addend = convoy_import::uniform_sums(builder, &problem, -encoding.zero_point, &filter.stored);
        sums = builder.binary(Binary::Add, sums, addend.map_err(|error| builder.failure(error))?)?;
    }
    builder.convert(sums, Conversion::to(F32))
}

/// Writes a network's nodes in order. It writes the floats of each, of which the passes erase those that are not read.
struct Writer<'m> {
    network: &'m Network<'m>,
    builder: Builder<'m>,
    arguments: Vec<Value<'m>>,
    floats: Vec<Value<'m>>,
    /// The sums of each quantized layer, and how they become its values.
    sums: HashMap<usize, (Value<'m>, Affine)>,
    /// The nodes that are stored only in 8 bits, each with its zero point and scales.
    narrow: HashMap<usize, (Value<'m>, f64, Vec<f64>)>,
}

impl<'m> Writer<'m> {
    fn at(&self, node: usize) -> Builder<'m> {
        self.builder.with_location(self.network.nodes[node].location)
    }

    fn results(&self) -> Result<Vec<Value<'m>>, Failure<'m>> {
        self.network.results.iter().map(|&result| self.read(self.at(result), result)).collect()
    }

    /// A node's op, as it is.
    fn copy(&self, number: usize) -> Built<'m> {
        let node = &self.network.nodes[number];
        let builder = self.at(number);
        match &node.origin {
            Origin::Argument(position) => Ok(self.arguments[*position]),
            Origin::Splat(value) => Ok(builder.splat(&node.ty, *value)),
            Origin::Constant(tensor) => Ok(builder.constant(tensor)),
            Origin::Op(op) => {
                let operands: Vec<_> =
                    node.operands.iter().map(|&operand| self.read(builder, operand)).try_collect()?;
                builder.op(op.clone(), &operands)
            }
        }
    }

    /// A node's floats. Each reader of 8 bits widens them for itself, so that it can do so in its own kernel.
    fn read(&self, builder: Builder<'m>, number: usize) -> Built<'m> {
        if !self.narrow.contains_key(&number) {
            return Ok(self.floats[number]);
        }
        let node = &self.network.nodes[number];
        let real = self.operand(builder, number, Affine::identity(node.channels()), 0)?;
        builder.convert(real, Conversion::to(node.ty.element))
    }

    /// A node's 8-bit values. The scales and the zero point are folded into at most `depth` ops before it.
    fn encode(&self, number: usize, encoding: &Encoding, depth: usize) -> Built<'m> {
        let scales = encoding.scales(self.network.nodes[number].channels());
        let steps = self.mapped(number, Affine::to_steps(&scales, encoding.zero_point), depth)?;
        let conversion = match encoding.element {
            float if float.is_float() => Conversion::narrowing(float, Overflow::Saturate),
            integer => Conversion::rounding(integer, Rounding::Even),
        };
        self.at(number).convert(steps, conversion)
    }
}
