//! The attributes that convolutions and poolings share.

use crate::onnx::{data::sizes, node::Node};
use anyhow::{Context, Result, bail, ensure};
use convoy_semantics::Axis;

/// Where the odd element of automatic padding goes.
#[derive(Clone, Copy, PartialEq)]
enum Same {
    Upper,
    Lower,
}

impl Same {
    fn of(node: &Node) -> Result<Option<Self>> {
        Ok(match node.text_or("auto_pad", "NOTSET")? {
            "NOTSET" | "VALID" | "" => None,
            "SAME_UPPER" => Some(Self::Upper),
            "SAME_LOWER" => Some(Self::Lower),
            other => bail!("auto_pad is '{other}', but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER"),
        })
    }

    fn low(self, total: i64) -> i64 {
        let total = total.max(0);
        if self == Self::Upper { total / 2 } else { total - total / 2 }
    }
}

fn per_axis(node: &Node, name: &str, count: usize, default: i64) -> Result<Vec<i64>> {
    let list = node.ints(name)?.filter(|list| !list.is_empty()).unwrap_or(vec![default; count]);
    ensure!(list.len() == count, "{name} has {} entries, but must have {count}", list.len());
    Ok(list)
}

/// The windows as the attributes spell them out.
fn explicit(node: &Node, input: &[usize], taps: &[usize]) -> Result<Vec<Axis>> {
    let count = input.len();
    ensure!(
        taps.len() == count,
        "the window has {} dimensions, but the input has {count} spatial ones",
        taps.len()
    );
    let strides = sizes(&per_axis(node, "strides", count, 1)?).context("strides")?;
    let dilations = sizes(&per_axis(node, "dilations", count, 1)?).context("dilations")?;
    let pads = match node.text_or("auto_pad", "NOTSET")? {
        "NOTSET" | "" => per_axis(node, "pads", 2 * count, 0)?,
        _ => vec![0; 2 * count],
    };
    ensure!(pads.iter().all(|&pad| pad >= 0), "pads is {pads:?}, but must not be negative");
    let axis = |at: usize| {
        let (stride, dilation, low, high) = (strides[at], dilations[at], pads[at], pads[count + at]);
        let axis = Axis { stride, dilation, low, high, ..Axis::new(input[at], taps[at]) };
        axis.validate().with_context(|| format!("in spatial dimension {at}")).map(|()| axis)
    };
    (0..count).map(axis).collect()
}

/// The windows over an input with these spatial sizes.
pub(super) fn forward(node: &Node, input: &[usize], taps: &[usize]) -> Result<Vec<Axis>> {
    let mut axes = explicit(node, input, taps)?;
    if let Some(same) = Same::of(node)? {
        for axis in &mut axes {
            let last = axis.input.div_ceil(axis.stride).saturating_sub(1);
            let total = (last * axis.stride + axis.effective_taps()).saturating_sub(axis.input) as i64;
            (axis.low, axis.high) = (same.low(total), total - same.low(total));
        }
    }
    Ok(axes)
}

/// The windows of the convolution whose input gradient a `ConvTranspose` of these spatial sizes is.
pub(super) fn transposed(node: &Node, input: &[usize], taps: &[usize]) -> Result<Vec<Axis>> {
    let (count, same) = (input.len(), Same::of(node)?);
    let extra = sizes(&per_axis(node, "output_padding", count, 0)?).context("output_padding")?;
    let wanted = match node.ints("output_shape")?.filter(|shape| !shape.is_empty()) {
        Some(shape) if shape.len() == count + 2 => Some(sizes(&shape[2..])?),
        Some(_) => Some(sizes(&per_axis(node, "output_shape", count, 0)?)?),
        None => None,
    };
    let mut axes = explicit(node, input, taps)?;
    for (at, axis) in axes.iter_mut().enumerate() {
        let wanted = wanted.as_ref().map(|shape| shape[at]);
        ensure!(
            extra[at].max(wanted.unwrap_or(0)) <= Axis::LIMIT,
            "the output is too large in spatial dimension {at}"
        );
        let reach = (axis.input as i64 - 1) * axis.stride as i64 + axis.effective_taps() as i64;
        let full = reach + extra[at] as i64;
        let automatic = same.map(|_| full.min((axis.input * axis.stride) as i64));
        let (size, low) = match wanted.map(|size| size as i64).or(automatic) {
            Some(size) => (size, same.unwrap_or(Same::Lower).low(full - size)),
            None => (full - axis.low - axis.high, axis.low),
        };
        ensure!(size >= 0, "the pads remove more than the {full} elements of spatial dimension {at}");
        *axis = Axis { input: size as usize, low, high: reach - size - low, ..*axis };
        axis.validate().with_context(|| format!("in spatial dimension {at}"))?;
        *axis = axis.with_high_near(low);
    }
    Ok(axes)
}
