//! Integer convolutions and QDQ models.

use super::{DataType::*, Model, array};
use convoy_semantics::ElementType::{F32, I8};
use convoy_semantics::{Binary, ElementType, Op, Predicate, ScalarOp, random::Random};
use itertools::Itertools;

impl Model {
    /// Adds `{name}_scale` and a uint8 `{name}_zero`.
    fn grid(self, name: &str, scale: f32, zero: i32) -> Self {
        self.constant(&format!("{name}_scale"), Float, &[], &[scale]).constant(
            &format!("{name}_zero"),
            Uint8,
            &[],
            &[zero],
        )
    }

    /// Adds `{name}_real`, which is `name` quantized to a grid and back.
    fn through(self, name: &str, grid: &str) -> Self {
        self.node(&format!("{name}_q = QuantizeLinear({name},{grid}_scale,{grid}_zero)"))
            .node(&format!("{name}_real = DequantizeLinear({name}_q,{grid}_scale,{grid}_zero)"))
    }

    /// The same model, with steps that keep the importer from working on its integers.
    fn in_floats(&self) -> Self {
        let mut model = self.clone().constant("one", Float, &[], &[1]);
        for mut node in std::mem::take(&mut model.graph.node) {
            let name = node.output[0].clone();
            let is_hidden = matches!(node.op_type.as_str(), "DequantizeLinear" | "MaxPool");
            node.output[0] += if is_hidden { "_hidden" } else { "" };
            model.graph.node.push(node);
            if is_hidden {
                model = model.node(&format!("{name} = Mul({name}_hidden,one)"));
            }
        }
        model
    }

    /// The operand types of its convolutions, matrix products and poolings.
    fn layer_types(&self) -> Vec<ElementType> {
        let is_layer = |op: &Op| matches!(op, Op::Convolution(_) | Op::Matmul { .. } | Op::Pool(_));
        self.ops().into_iter().filter(|op| is_layer(&op.0)).map(|op| op.1).collect()
    }
}

fn numbers(random: &mut Random, count: usize, low: f64, span: usize) -> Vec<f64> {
    (0..count).map(|_| low + random.between(0..=span) as f64).collect()
}

#[test]
fn padding_means_the_zero_point() {
    let model = Model::new(19).input("x", Uint8, "1x1x3").constant("w", Uint8, &[1, 1, 3], &[1]);
    let model = model.grid("x", 1.0, 128).grid("unit", 1.0, 0);
    let model = model
        .node("y = QLinearConv(x,x_scale,x_zero,w,unit_scale,unit_zero,unit_scale,unit_zero) pads=[1,1]");
    assert_eq!(model.run(&[&[129.0, 138.0, 228.0]]), [array(&[1, 1, 3], &[11, 111, 110])]);
    assert_eq!(model.layer_types(), [I8]);
    let unsigned = model.inspect(|module| {
        let main = module.entry().unwrap();
        [main.inputs(), main.outputs()].map(|ports| ports.unwrap()[0].unsigned)
    });
    assert_eq!(unsigned, [true, true]);
}

/// What a zero point adds to the sums differs along the border, and would be as large as the result.
#[test]
fn only_a_large_image_is_padded_with_its_zero_point() {
    let model = |length: usize| {
        let model = Model::new(19).input("x", Uint8, &format!("1x1x{length}"));
        let model = model.constant("w", Uint8, &[256, 1, 3], &[1]).grid("x", 1.0, 7);
        model.node("y = ConvInteger(x,w,x_zero) pads=[1,1]")
    };
    let pads = |length| model(length).ops().iter().filter(|op| matches!(op.0, Op::Pad(_))).count();
    let length = 1 << 14;
    assert_eq!([length, length + 1].map(pads), [0, 1]);
    let row = [vec![4.0], vec![6.0; length - 1], vec![4.0]].concat();
    assert!(
        model(length + 1).run(&[&vec![9.0; length + 1]]) == [array(&[1, 256, length + 1], &row.repeat(256))]
    );
}

#[test]
fn filters_may_have_zero_points_that_int8_cannot_absorb() {
    let start =
        Model::new(19).input("x", Uint8, "1x1x2").grid("x", 1.0, 1).constant("z", Uint8, &[2], &[0, 255]);
    let (node, x, filter) =
        ("y = ConvInteger(x,w,x_zero,z) pads=[1,0]", [2.0, 11.0], [255.0, 1.0, 0.0, 254.0]);
    let expected = [array(&[1, 2, 2], &[1, 265, -1, -265])];
    assert_eq!(start.clone().constant("w", Uint8, &[2, 1, 2], &filter).node(node).run(&[&x]), expected);
    assert_eq!(start.input("w", Uint8, "2x1x2").node(node).run(&[&x, &filter]), expected);
}

#[test]
fn quantizing_rounds_before_it_adds_the_zero_point() {
    let model =
        Model::new(19).input("x", Float, "5").grid("y", 2.0, 3).node("y = QuantizeLinear(x,y_scale,y_zero)");
    assert_eq!(model.run(&[&[1.0, 3.0, 5.0, -100.0, 1e9]]), [array(&[5], &[3, 5, 5, 0, 255])]);
}

#[test]
fn quantizing_divides_in_its_precision() {
    // In f16 the quotients round to 4.5 and 12.5. In f32 they stay above those.
    let run = |opset, attributes| {
        let model = Model::new(opset).input("x", Float16, "2").constant("s", Float16, &[], &[0.1]);
        model.node(&format!("y = QuantizeLinear(x,s) {attributes}"))
    };
    let results = |opset, attributes| run(opset, attributes).run(&[&[0.45, 1.25]]).remove(0).1;
    assert_eq!([results(23, ""), results(23, "precision=10")], [[4.0, 12.0]; 2]);
    assert_eq!([results(21, ""), results(23, "precision=1"), results(23, "precision=11")], [[5.0, 13.0]; 3]);
    run(23, "precision=3").refused("precision is i8, but must be a float");
}

#[test]
fn quantizing_takes_nan_to_zero() {
    let run = |model: Model| model.run(&[&[f64::NAN, 2.0, 9.0]]).remove(0).1;
    let start = Model::new(21).input("x", Float, "1x1x3").constant("s", Float, &[], &[1]);
    for ty in [Uint8, Int8] {
        let start = start.clone().constant("z", ty, &[], &[7]);
        assert_eq!(run(start.clone().node("y = QuantizeLinear(x,s,z)")), [0.0, 9.0, 16.0]);
        let pooled = start.node("p = MaxPool(x) kernel_shape=[2]").node("y = QuantizeLinear(p,s,z)");
        assert_eq!(run(pooled), [0.0, 16.0]);
    }
    assert_eq!(run(start.node("y = QuantizeLinear(x,s) output_dtype=4")), [0.0, 2.0, 9.0]);
}

#[test]
fn only_floats_that_may_be_nan_are_tested_for_it() {
    let after = |node: &str, scale| {
        let model = Model::new(19).input("x", Uint8, "2").grid("x", scale, 3).grid("y", 0.5, 9);
        let model = model.node("r = DequantizeLinear(x,x_scale,x_zero)").node(node);
        model.node("y = QuantizeLinear(a,y_scale,y_zero)")
    };
    for node in ["a = Add(r,r)", "a = Relu(r)", "a = HardSwish(r)", "a = LeakyRelu(r)"] {
        let compares_itself = |op: &(Op, ElementType)| op.0 == ScalarOp::Compare(Predicate::Ne).into();
        assert!(!after(node, 1.0).ops().iter().any(compares_itself), "{node}");
    }
    let results = |node, scale| after(node, scale).run(&[&[3.0, 255.0]]).remove(0).1;
    assert_eq!(results("a = Div(r,r)", 1.0), [0.0, 11.0]);
    assert_eq!(results("a = Sub(r,r)", 1e37), [9.0, 0.0]);
}

/// A layer with a scale for each of 4 channels. All scales are powers of two, so float arithmetic is exact.
fn layer(random: &mut Random, shape: &[i64], axis: usize, bias_scales: [f32; 4]) -> Model {
    Model::new(19)
        .grid("x", 0.5, 101)
        .grid("y", 4.0, 77)
        .constant("w", Int8, shape, &numbers(random, 97, -9.0, 18))
        .constant("w_scale", Float, &[4], &[0.25, 0.5, 0.125, 0.25])
        .constant("b", Int32, &[4], &numbers(random, 4, -200.0, 400))
        .constant("b_scale", Float, &[4], &bias_scales)
        .through("x", "x")
        .node(&format!("w_real = DequantizeLinear(w,w_scale) axis={axis}"))
        .node("b_real = DequantizeLinear(b,b_scale) axis=0")
}

const SUM_SCALES: [f32; 4] = [0.125, 0.25, 0.0625, 0.125];

#[track_caller]
fn assert_same_as_floats(model: &Model, count: usize, layers: &[ElementType]) {
    let x = numbers(&mut Random::new(1), count, -50.0, 120);
    assert_eq!(model.layer_types(), layers);
    assert_eq!(model.in_floats().layer_types(), vec![F32; layers.len()]);
    let results = model.run(&[&x]);
    assert_eq!(results, model.in_floats().run(&[&x]));
    assert!(results[0].1.iter().map(|value| value.to_bits()).unique().count() > 3, "{results:?}");
}

#[test]
fn qdq_convolutions_run_on_integers_and_give_the_float_models_values() {
    let mut random = Random::new(0);
    for (op, filter, axis, attributes) in [
        ("Conv", [4, 4, 1, 1], 0, ""),
        ("Conv", [4, 4, 3, 3], 0, "pads=[1,1,1,1]"),
        ("Conv", [4, 2, 3, 2], 0, "pads=[0,2,1,0] strides=[2,1] dilations=[1,2] group=2"),
        ("Conv", [4, 1, 3, 3], 0, "pads=[0,0,1,1] strides=[2,2] group=4"),
        ("ConvTranspose", [4, 4, 3, 3], 1, "pads=[1,0,1,0] strides=[2,2]"),
    ] {
        for bias_scales in [SUM_SCALES, [1.0; 4]] {
            let model = layer(&mut random, &filter, axis, bias_scales).input("x", Float, "2x4x5x6");
            let model = model.node(&format!("y = {op}(x_real,w_real,b_real) {attributes}")).through("y", "y");
            assert_same_as_floats(&model, 240, &[I8]);
        }
    }
}

#[test]
fn scales_that_vary_within_a_sum_leave_a_float_convolution() {
    let model = layer(&mut Random::new(0), &[4, 4, 1], 1, SUM_SCALES).input("x", Float, "1x4x5");
    assert_same_as_floats(&model.node("y = Conv(x_real,w_real,b_real)"), 20, &[F32]);
}

#[test]
fn a_residual_block_pools_and_multiplies_integers() {
    let mut random = Random::new(0);
    let model = layer(&mut random, &[4, 4, 3, 3], 0, SUM_SCALES)
        .input("x", Float, "2x4x4x4")
        .node("c = Conv(x_real,w_real,b_real) pads=[1,1,1,1]")
        .through("c", "y")
        .node("sum = Add(c_real,x_real)")
        .through("sum", "y")
        .node("p = MaxPool(sum_real) kernel_shape=[3,3] strides=[2,2] pads=[1,1,1,1]")
        .through("p", "y")
        .node("flat = Flatten(p_real)")
        .constant("m", Int8, &[4, 16], &numbers(&mut random, 64, -3.0, 6))
        .node("m_real = DequantizeLinear(m,w_scale) axis=0")
        .node("y = Gemm(flat,m_real,b_real) transB=1");
    assert_same_as_floats(&model, 128, &[I8; 3]);
}

#[test]
fn a_bias_joins_the_integer_sums_only_if_they_cannot_overflow() {
    let with_room = |room: i32| {
        let model = Model::new(19).input("x", Uint8, "1x1x1").grid("unit", 1.0, 0);
        let model =
            model.constant("w", Int8, &[1, 1, 1], &[2]).constant("b", Int32, &[1], &[i32::MAX - room]);
        let model = ["x", "w", "b"]
            .iter()
            .fold(model, |model, name| {
                model.node(&format!("{name}_real = DequantizeLinear({name},unit_scale)"))
            })
            .node("y = Conv(x_real,w_real,b_real)");
        assert_eq!(model.run(&[&[255.0]]), [array(&[1, 1, 1], &[2f64.powi(31)])]);
        model.ops().contains(&(ScalarOp::Binary(Binary::Add).into(), F32))
    };
    assert_eq!([510, 509].map(with_room), [false, true]);
}
