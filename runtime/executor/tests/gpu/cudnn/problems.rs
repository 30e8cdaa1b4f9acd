//! Convolutions that are each one call of cuDNN.

use convoy_semantics::ElementType::{F32, I8};
use convoy_semantics::random::Random;
use convoy_semantics::{
    Axis, Binary, Conversion, Convolution, Direction, ElementType, Formula, Layout, Map, MapOperand,
    Rounding, ScalarOp, TensorType,
};

/// The parts of an epilogue in cuDNN's form.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts {
    pub constant_scale: bool,
    pub channel_scale: bool,
    pub bias: bool,
    pub side: bool,
    pub side_scale: bool,
    pub relu: bool,
    /// Whether integer sums end as i8, and not as f32.
    pub narrow: bool,
}

impl Parts {
    pub fn random(random: &mut Random) -> Self {
        let scale = random.between(0..=3);
        Self {
            constant_scale: scale >= 2,
            channel_scale: scale == 1,
            bias: !random.one_in(4),
            side: random.one_in(3),
            side_scale: random.one_in(2),
            relu: !random.one_in(3),
            narrow: !random.one_in(3),
        }
    }

    /// The problem with this epilogue.
    pub fn fuse_into(self, problem: Convolution) -> Convolution {
        let (sums, is_integer) = (problem.sums_type(), problem.element == I8);
        let working = if is_integer { F32 } else { sums.element };
        let by_channel = MapOperand {
            ty: TensorType::new(working, [problem.filters]),
            dims: vec![problem.layout.output.channel()],
        };
        let side = MapOperand::whole(sums.with_element(if is_integer && self.narrow { I8 } else { working }));
        let wanted = [(self.channel_scale, by_channel.clone()), (self.bias, by_channel), (self.side, side)];
        let operands: Vec<_> = wanted.into_iter().filter_map(|(is, operand)| is.then_some(operand)).collect();
        let types = [sums.element].into_iter().chain(operands.iter().map(|operand| operand.ty.element));
        let mut formula = Formula::new(types.collect::<Vec<_>>());

        let mut push = |op, operands: &[usize]| formula.push(op, operands).unwrap();
        let constant = |value: f64| ScalarOp::Constant(working, working.fit(value.into()));
        let [add, mul] = [Binary::Add, Binary::Mul].map(ScalarOp::Binary);
        let widen = ScalarOp::Convert(Conversion::to(F32));
        let mut value = if is_integer { push(widen, &[0]) } else { 0 };
        if self.constant_scale {
            // Brings typical integer sums into the range of an i8.
            let factor = if is_integer { 0.01 / (problem.reduction_length() as f64).sqrt() } else { 0.75 };
            let factor = push(constant(factor), &[]);
            value = push(mul, &[value, factor]);
        }
        let mut argument = 1;
        for op in [self.channel_scale.then_some(mul), self.bias.then_some(add)].into_iter().flatten() {
            (value, argument) = (push(op, &[value, argument]), argument + 1);
        }
        if self.side {
            let mut side = if is_integer && self.narrow { push(widen, &[argument]) } else { argument };
            if self.side_scale {
                let factor = push(constant(0.5), &[]);
                side = push(mul, &[side, factor]);
            }
            value = push(add, &[value, side]);
        }
        if self.relu {
            value = push(ScalarOp::relu(working), &[value]);
        }
        if is_integer && self.narrow {
            value = push(ScalarOp::Convert(Conversion::rounding(I8, Rounding::Even)), &[value]);
        }
        formula.result = value;
        Convolution { epilogue: Some(Map { operands, formula }), ..problem }
    }
}

/// A small convolution of any rank, layout, window and grouping, with no epilogue.
pub fn bare(random: &mut Random, element: ElementType, direction: Direction) -> Convolution {
    let (spatial, is_even) = (random.pick(&[1, 2, 2, 2, 3]), random.one_in(2));
    let mut axis = || loop {
        let any = random.axis([40, 14, 6][spatial - 1]);
        let (low, high) = (any.low.abs(), if is_even { any.low.abs() } else { any.high.abs() });
        let axis = Axis { low, high, input_dilation: 1, ..any };
        if (Axis { low: low.min(high), high: low.min(high), ..axis }).output() > 0 {
            break axis;
        }
    };
    let axes = (0..spatial).map(|_| axis()).collect();
    let groups = random.pick(&[1, 1, 1, 2, 8]);
    let widths: &[_] = if groups == 1 { &[3, 8, 13, 16, 32, 32, 64, 128] } else { &[1, 1, 4, 5, 16] };
    let (channels, filters) = (groups * random.pick(widths), groups * random.pick(widths));
    let problem = Convolution::new(element, random.between(1..=3), channels, filters, axes);
    let is_first = element != I8 && random.one_in(3);
    let layout = if is_first { Layout::channels_first(spatial) } else { Layout::channels_last(spatial) };
    Convolution { direction, groups, layout, ..problem }
}

#[test]
fn each_is_one_call() {
    for seed in 0..200 {
        let mut random = Random::new(seed);
        let element = random.pick(&[ElementType::F16, F32, ElementType::F64, I8]);
        let problem = Parts::random(&mut random).fuse_into(bare(&mut random, element, Direction::Forward));
        convoy_semantics::cudnn::validate(&problem.clone().into(), &problem.operand_types()).unwrap();
    }
}
