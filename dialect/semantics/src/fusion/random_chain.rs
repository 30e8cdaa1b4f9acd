//! Seeded chains of convolutions, for tests and for the fuzzer.

use super::{
    ChainLayer, ConvolutionChain, Fusion, InvertedResidual, PooledConvolution, Residual, WithPrologue,
};
use crate::ElementType::{BF16, F16, I8};
use crate::random::Random;
use crate::{
    Axis, Binary, Conversion, Convolution, Formula, Map, MapOperand, Pool, PoolKind, ScalarOp, TensorType,
    Unary, permute,
};
use anyhow::Result;
use itertools::Itertools;

/// A 1×1 convolution of an image of this type.
fn pointwise(image: &TensorType, filters: usize) -> Convolution {
    let axes = image.shape[1..image.rank() - 1].iter().map(|&size| Axis::new(size, 1)).collect();
    Convolution::new(image.element, image.shape[0], image.shape[image.rank() - 1], filters, axes)
}

/// A convolution whose epilogue ends by adding one more operand, of this type.
fn adding(problem: Convolution, residual: TensorType) -> Convolution {
    let own = problem
        .epilogue
        .clone()
        .unwrap_or(Map { operands: Vec::new(), formula: Formula::new([problem.sums]) });
    let count = own.formula.arguments.len();
    let mut formula = Formula::new([own.formula.arguments.clone(), vec![residual.element]].concat());
    let mut extend = || {
        let value = formula.inline(&own.formula, &(0..count).collect_vec())?;
        let ty = formula.type_of(value);
        let other = match residual.element {
            same if same == ty => count,
            _ => {
                let conversion = match ty.is_float() {
                    true => Conversion::to(ty),
                    false if residual.element.is_float() => Conversion::rounding(ty, crate::Rounding::Even),
                    false if ty.bytes() > residual.element.bytes() => Conversion::to(ty),
                    false => Conversion::narrowing(ty, crate::Overflow::Saturate),
                };
                formula.push(ScalarOp::Convert(conversion), &[count])?
            }
        };
        formula.push(ScalarOp::Binary(Binary::Add), &[value, other])
    };
    extend().expect("each step suits its operands");
    let operands = [own.operands, vec![MapOperand::whole(residual)]].concat();
    Convolution { epilogue: Some(Map { operands, formula }), ..problem }
}

impl Random {
    /// A chain of two or three convolutions in f16, bf16 or int8, with at most so many pixels. Their channels are
    /// mostly among `widths`, which are multiples of 16.
    pub fn chain(&mut self, pixels: usize, widths: &[usize]) -> ConvolutionChain {
        let first = std::iter::repeat_with(|| self.first_layer(pixels, widths))
            .flatten()
            .next()
            .expect("it never ends");
        let count = self.pick(&[2, 2, 3, 3]);
        let mut problems = vec![(first.clone(), None, None::<Residual>)];
        while problems.len() < count {
            let last = problems.len() - 1;
            let source = last.saturating_sub(self.pick(&[0, 0, 0, 1]));
            let is_free = problems.iter().all(|(.., held)| held.is_none_or(|it| it.layer != source));
            let from = problems[source].0.result_type();
            let channels = from.shape[from.rank() - 1];
            let can_read = is_free && [F16, BF16, I8].contains(&from.element) && channels.is_multiple_of(16);
            let source = Some(source).filter(|_| can_read && !self.one_in(3));
            let adds = source != Some(last) && self.one_in(2);
            let filters =
                if adds { problems[last].0.filters } else { self.pick(&[widths, &[3, 8, 40]].concat()) };
            let problem = self.with_any_epilogue(match source {
                Some(_) => pointwise(&from, filters),
                None => Convolution { filters, groups: 1, ..first.bare() },
            });
            let residual = adds.then(|| Residual { layer: last, operand: problem.operand_types().len() });
            let problem = if adds { adding(problem, problems[last].0.result_type()) } else { problem };
            problems.push((problem, source, residual));
        }
        let mut taken = 0;
        let mut layers = Vec::new();
        for (position, &(ref problem, source, residual)) in problems.iter().enumerate() {
            let computed = usize::from(source.is_some()) + usize::from(residual.is_some());
            let arguments = taken..taken + problem.operand_types().len() - computed;
            taken = arguments.end;
            let is_held = problems.iter().any(|(.., held)| held.is_some_and(|it| it.layer == position));
            let is_read = problems.iter().any(|(_, source, _)| *source == Some(position));
            let is_stored = !is_held && (!is_read || self.one_in(2));
            layers.push(ChainLayer { op: problem.clone().into(), source, residual, arguments, is_stored });
        }
        ConvolutionChain { layers }
    }

    /// A block in f16 or bf16, on images with sides up to `longest`. Its channels are among `widths`.
    pub fn inverted_residual(&mut self, longest: usize, widths: &[usize]) -> InvertedResidual {
        let taps = self.pick(&[3, 3, 3, 5, 2]);
        let stride = self.pick(&[1, 1, 2]);
        let axes = vec![self.padded_axis(longest, taps, stride), self.padded_axis(longest, taps, stride)];
        let wide = self.pick(widths);
        let dense = Convolution::new(self.pick(&[F16, F16, BF16]), self.between(1..=3), wide, wide, axes);
        let depthwise = self.with_channel_epilogue(Convolution { groups: wide, ..dense });
        let [expands, projects] = self.pick(&[[true, true], [true, true], [true, false], [false, true]]);
        let expand =
            Convolution { channels: self.pick(widths), ..pointwise(&depthwise.operand_types()[0], wide) };
        let project = pointwise(&depthwise.result_type(), self.pick(&[widths, &[3, 20]].concat()));
        InvertedResidual {
            expand: expands.then(|| self.with_channel_epilogue(expand)),
            project: projects.then(|| self.with_any_epilogue(project)),
            depthwise,
        }
    }

    /// A 1×1 convolution in f16 or bf16 after scales, shifts and an activation, on images with sides up to `longest`.
    /// Its channels are among `widths`.
    pub fn convolution_with_prologue(&mut self, longest: usize, widths: &[usize]) -> Result<Fusion> {
        let sides = (0..self.between(1..=2)).map(|_| self.between(4..=longest)).collect_vec();
        let shape = [vec![self.between(1..=3)], sides, vec![self.pick(widths)]].concat();
        let image = TensorType::new(self.pick(&[F16, BF16]), shape);
        let last = image.rank() - 1;
        let mut operands = vec![MapOperand::whole(image.clone())];
        for _ in 0..self.between(0..=3) {
            let dims = self.pick(&[vec![last], vec![last], vec![0, last], vec![1], vec![]]);
            operands
                .push(MapOperand { ty: TensorType::new(image.element, permute(&image.shape, &dims)), dims });
        }
        let mut formula = Formula::new(vec![image.element; operands.len()]);
        for operand in 1..operands.len() {
            formula
                .push(ScalarOp::Binary(self.pick(&[Binary::Mul, Binary::Add])), &[formula.result, operand])?;
        }
        let activation = self.pick(&[ScalarOp::relu(image.element), ScalarOp::Unary(Unary::Neg)]);
        formula.push(activation, &[formula.result])?;
        let filters = self.pick(&[widths, &[3, 20]].concat());
        let problem = self.with_any_epilogue(pointwise(&image, filters));
        WithPrologue { prologue: Map { operands, formula }, op: problem.clone().into() }
            .to_fusion(&problem.operand_types())
    }

    /// A first layer in f16, bf16 or int8 and its pool, on images with sides up to `longest`.
    pub fn pooled_convolution(&mut self, longest: usize) -> PooledConvolution {
        let taps = self.pick(&[3, 3, 5, 7]);
        let stride = self.pick(&[1, 2]);
        let axes = [(); 2].map(|()| self.padded_axis(longest, taps, stride)).to_vec();
        let channels = self.pick(&[1, 3, 3, 4, 8]);
        let filters = self.pick(&[16, 24, 32, 64, 96]);
        let bare =
            Convolution::new(self.pick(&[F16, F16, BF16, I8]), self.between(1..=3), channels, filters, axes);
        let convolution = self.with_any_epilogue(bare);
        let taps = self.pick(&[2, 3, 3]);
        let window = |(dim, &size): (usize, &usize)| match dim {
            1 | 2 => Axis { input: size, high: 1, ..self.padded_axis(taps, taps, 2) },
            _ => Axis::new(size, 1),
        };
        let axes = convolution.result_type().shape.iter().enumerate().map(window).collect();
        PooledConvolution {
            convolution,
            pool: Pool { kind: self.pick(&[PoolKind::Max, PoolKind::Max, PoolKind::Min]), axes },
        }
    }

    /// An axis whose padding is less than its window, and which has at least two windows.
    fn padded_axis(&mut self, longest: usize, taps: usize, stride: usize) -> Axis {
        let half = taps as i64 / 2;
        let [low, high] = self.pick(&[[half, half], [half, half], [half - 1, half], [0, 0]]);
        Axis {
            low,
            high,
            stride,
            ..Axis::new(self.between(taps + stride..=longest.max(taps + stride)), taps)
        }
    }

    /// With an epilogue whose operands are the same in all pixels, or with none.
    fn with_channel_epilogue(&mut self, problem: Convolution) -> Convolution {
        let mut problem = self.with_any_epilogue(problem);
        for operand in problem.epilogue.iter_mut().flat_map(|map| &mut map.operands) {
            let count = usize::from(!operand.dims.is_empty());
            *operand = MapOperand {
                ty: TensorType::new(operand.ty.element, vec![problem.filters; count]),
                dims: vec![3; count],
            };
        }
        problem
    }

    fn with_any_epilogue(&mut self, problem: Convolution) -> Convolution {
        let is_bare = problem.element.is_float() && self.one_in(5);
        Convolution { epilogue: (!is_bare).then(|| self.epilogue(&problem)), ..problem }
    }

    /// A dense, grouped or depthwise convolution, unless the draw is not valid or too large.
    fn first_layer(&mut self, pixels: usize, widths: &[usize]) -> Option<Convolution> {
        let spatial = self.pick(&[1, 2, 2, 2, 3]);
        let longest = (pixels as f64).powf(1.0 / spatial as f64) as usize;
        let taps = self.pick(&[1, 1, 3, 3, 2]);
        let stride = self.pick(&[1, 1, 1, 2]);
        let mut axis = || {
            let low = taps as i64 / 2;
            let usual = Axis { low, high: low, stride, ..Axis::new(self.between(2..=longest.max(2)), taps) };
            if self.one_in(8) { self.axis(longest.min(9)) } else { usual }
        };
        let axes = (0..spatial).map(|_| axis()).collect_vec();
        let filters = self.pick(widths);
        let channels = self.pick(&[widths, &[3, 24]].concat());
        let dense = (1, channels);
        let (groups, channels) =
            self.pick(&[dense, dense, dense, (filters, filters), (filters / 4, filters)]);
        let element = self.pick(&[F16, F16, BF16, I8]);
        let problem =
            Convolution { groups, ..Convolution::new(element, self.between(1..=3), channels, filters, axes) };
        let fits = problem.validate().is_ok() && (1..=pixels).contains(&problem.output_pixels());
        fits.then(|| self.with_any_epilogue(problem))
    }
}
