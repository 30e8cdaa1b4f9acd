//! Convolutions and poolings. The filters are short, so that each expected value can be worked out by eye.

use super::{Array, DataType::Float, Model, array, ramp};

fn convolved(op: &str, size: i32, filter: &[i32], attributes: &str) -> Model {
    Model::new(19)
        .input("x", Float, &format!("1x1x{size}"))
        .constant("w", Float, &[1, 1, filter.len() as i64], filter)
        .node(&format!("y = {op}(x,w) {attributes}"))
}

fn line(values: &[impl Into<f64> + Copy]) -> Vec<Array> {
    vec![array(&[1, 1, values.len()], values)]
}

#[test]
fn same_padding_puts_the_odd_element_on_the_named_side() {
    let run = |attributes| convolved("Conv", 4, &[100, 10, 1], attributes).run(&[&ramp(4)]);
    assert_eq!(run("auto_pad=SAME_UPPER strides=[2]"), line(&[123, 340]));
    assert_eq!(run("auto_pad=SAME_LOWER strides=[2]"), line(&[12, 234]));
    assert_eq!(run("auto_pad=VALID strides=[2]"), line(&[123]));
}

#[test]
fn same_padding_counts_the_dilation() {
    let model = convolved("Conv", 4, &[100, 10, 1], "auto_pad=SAME_UPPER dilations=[2]");
    assert_eq!(model.run(&[&ramp(4)]), line(&[13, 24, 130, 240]));
}

#[test]
fn a_negative_pad_before_a_convolution_crops() {
    let model = Model::new(19).input("x", Float, "1x1x5").constant("w", Float, &[1, 1, 2], &[10, 1]);
    let model = model.list("p", &[0, 0, -1, 0, 0, -1]).node("t = Pad(x,p)").node("y = Conv(t,w)");
    assert_eq!(model.run(&[&ramp(5)]), line(&[23, 34]));
}

#[test]
fn transposed_convolutions_crop_and_extend() {
    let run = |attributes: &str| {
        convolved("ConvTranspose", 3, &[1, 10, 100], &format!("strides=[2] {attributes}")).run(&[&ramp(3)])
    };
    assert_eq!(run(""), line(&[1, 10, 102, 20, 203, 30, 300]));
    assert_eq!(run("pads=[3,3]"), line(&[20]));
    assert_eq!(run("pads=[1,1] output_padding=[1]"), line(&[10, 102, 20, 203, 30, 300]));
    assert_eq!(run("output_padding=[1]"), line(&[1, 10, 102, 20, 203, 30, 300, 0]));
    assert_eq!(run("output_shape=[8]"), line(&[1, 10, 102, 20, 203, 30, 300, 0]));
    assert_eq!(run("output_shape=[6]"), line(&[10, 102, 20, 203, 30, 300]));
    assert_eq!(run("auto_pad=SAME_UPPER"), line(&[1, 10, 102, 20, 203, 30]));
    assert_eq!(run("auto_pad=SAME_LOWER"), line(&[10, 102, 20, 203, 30, 300]));
    let sparse = convolved("ConvTranspose", 2, &[1], "strides=[2] auto_pad=SAME_UPPER");
    assert_eq!(sparse.run(&[&ramp(2)]), line(&[1, 0, 2]));
    convolved("ConvTranspose", 3, &[1, 1, 1], "strides=[2] pads=[4,4]").refused("the pads remove more");
}

#[test]
fn a_grouped_convolution_is_added_to_a_tensor_and_is_an_output_too() {
    let model = Model::new(19).input("x", Float, "1x4x1").constant("w", Float, &[4, 2, 1], &[1, 10, 0, -1]);
    let model = model.node("c = Conv(x,w) group=2").node("y = Add(c,x)").output("c").output("y");
    assert_eq!(
        model.run(&[&ramp(4)]),
        [array(&[1, 4, 1], &[21, -2, 43, -4]), array(&[1, 4, 1], &[22, 0, 46, 0])]
    );
}

#[test]
fn ceil_mode_adds_a_window_only_if_it_starts_in_the_input() {
    let run = |op: &str, size, attributes: &str| {
        let model = Model::new(19).input("x", Float, &format!("1x1x{size}"));
        model.node(&format!("y = {op}(x) ceil_mode=1 {attributes}")).run(&[&ramp(size)])
    };
    assert_eq!(run("MaxPool", 5, "kernel_shape=[2] strides=[2]"), line(&[2, 4, 5]));
    assert_eq!(run("MaxPool", 4, "kernel_shape=[1] strides=[2]"), line(&[1, 3]));
    assert_eq!(run("MaxPool", 5, "kernel_shape=[3] strides=[2]"), line(&[3, 5]));
    let padded = "kernel_shape=[3] strides=[3] pads=[1,1]";
    assert_eq!(run("AveragePool", 6, padded), line(&[1.5, 4.0, 6.0]));
    assert_eq!(run("AveragePool", 6, &format!("{padded} count_include_pad=1")), line(&[1, 4, 3]));
}

#[test]
fn bad_windows_are_refused_at_their_node() {
    for (attributes, expected) in [
        ("strides=[0]", "m.onnx (y_node): Conv: in spatial dimension 0: stride is 0"),
        ("strides=[1,1]", "strides has 2 entries, but must have 1"),
        ("strides=2", "attribute strides must be of type INTS"),
        ("pads=[-1,0]", "must not be negative"),
        ("pads=[9223372036854775807,1]", "past the limit"),
        ("group=0", "group is 0"),
        ("group=2", "the input has 1 channels"),
        ("kernel_shape=[2]", "kernel_shape is [2]"),
        ("auto_pad=SAME", "auto_pad is 'SAME'"),
    ] {
        convolved("Conv", 4, &[1, 1, 1], attributes).refused(expected);
    }
}
