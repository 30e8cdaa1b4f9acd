//! The matrix product, and how its operands are gathered from an image.

use super::store::Plateau;
use crate::generic::window::gcd;
use convoy_semantics::{Axis, ElementType, Map, TensorType};

/// What the rows, the columns and the reduction of a product are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Rows are windows, columns are filters, and the reduction runs over taps and channels. The second operand is
    /// `[group, filter, tap, channel]`.
    Gather,
    /// The same, but the second operand is `[group, channel, tap, filter]`, as an input gradient finds it.
    GatherTransposed,
    /// A filter gradient. Rows are filters, columns are taps and channels, and the reduction runs over windows.
    /// The second operand is `[window, group, filter]`.
    Correlate,
}

/// Windows along one dimension of the image, and the taps that each one meets.
///
/// Window `j` starts at `start + j * stride`. In phase `a` it gives element `j * phases + a` of the result, which is
/// how a strided input gradient gets by without inserted zeros. Anything else has one phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sweep {
    /// The image's size. Outside it there are zeros.
    pub size: usize,
    /// The elements from one pixel to the next, which may be fewer than a pixel's channels.
    pub pitch: usize,
    pub windows: usize,
    pub start: i64,
    pub stride: usize,
    /// The filter's size.
    pub taps: usize,
    /// The result's size.
    pub result: usize,
    pub phases: Vec<Phase>,
    /// From one tap of a phase to the next, in the image.
    pub offset_step: usize,
    /// The same, in the filter.
    pub tap_step: i64,
}

/// The taps that meet in one phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phase {
    pub count: usize,
    /// The first one's distance from the window's start.
    pub offset: usize,
    /// The first one's place in the filter.
    pub tap: usize,
}

impl Sweep {
    /// The windows of a forward convolution without input dilation.
    pub fn forward(axis: &Axis) -> Self {
        Self {
            size: axis.input,
            pitch: 0,
            windows: axis.output(),
            start: -axis.low,
            stride: axis.stride,
            taps: axis.taps,
            result: axis.output(),
            phases: vec![Phase { count: axis.taps, offset: 0, tap: 0 }],
            offset_step: axis.dilation,
            tap_step: 1,
        }
    }

    /// The windows over the output's gradient that give the input's.
    pub fn backward(axis: &Axis) -> Self {
        let (stride, dilation) = (axis.stride as i64, axis.dilation as i64);
        // Every `period`th tap belongs to one phase.
        let period = axis.stride / gcd(axis.stride, axis.dilation);
        // A phase starts at its last tap, so that the outputs that its taps meet ascend.
        let first_meeting = |phase: usize| {
            (0..axis.taps).rev().take(period).find_map(|tap| {
                let place = phase as i64 + axis.low - tap as i64 * dilation;
                (place % stride == 0).then_some((tap, place / stride))
            })
        };
        let start = (0..axis.stride).filter_map(first_meeting).map(|(_, output)| output).min().unwrap_or(0);
        let phase = |phase| match first_meeting(phase) {
            Some((tap, output)) => Phase { count: tap / period + 1, offset: (output - start) as usize, tap },
            None => Phase::default(),
        };
        Self {
            size: axis.output(),
            pitch: 0,
            windows: axis.input.div_ceil(axis.stride),
            start,
            stride: 1,
            taps: axis.taps,
            result: axis.input,
            phases: (0..axis.stride).map(phase).collect(),
            offset_step: period * axis.dilation / axis.stride,
            tap_step: -(period as i64),
        }
    }

    /// The furthest that a tap lies from its window's start.
    pub fn reach(&self) -> usize {
        let last = |phase: &Phase| phase.offset + phase.count.saturating_sub(1) * self.offset_step;
        self.phases.iter().map(last).max().unwrap_or(0)
    }

    /// Whether some tap lies outside the image.
    pub fn is_padded(&self) -> bool {
        let last = self.start + ((self.windows - 1) * self.stride + self.reach()) as i64;
        self.start < 0 || last >= self.size as i64
    }

    /// Whether each pixel is its own window.
    pub fn is_pointwise(&self) -> bool {
        (self.taps, self.phases.len(), self.start, self.stride, self.windows) == (1, 1, 0, 1, self.size)
    }
}

/// A matrix product for each group. The first operand is a channels-last image.
#[derive(Clone, Debug)]
pub struct Product {
    pub form: Form,
    /// The type of both operands.
    pub element: ElementType,
    pub batch: usize,
    /// The elements from one image of the batch to the next.
    pub batch_pitch: usize,
    /// Outermost first. With none, each pixel is an image of the batch.
    pub sweeps: Vec<Sweep>,
    pub groups: usize,
    /// The image's channels in one group.
    pub channels: usize,
    /// The filters in one group.
    pub filters: usize,
    /// The room that they take in the second operand, where they are innermost.
    pub filter_pitch: usize,
    /// In a filter gradient, the columns for each tap: the channels, and then some that mean nothing.
    pub span: usize,
    /// The reduction is cut into this many parts.
    pub parts: usize,
    /// Whether the kernel adds them itself.
    pub adds_parts: bool,
    /// The type that sums are rounded to, unless there is an epilogue.
    pub sums: ElementType,
    /// Applied to the sums.
    pub epilogue: Option<Map>,
    /// Where the epilogue's operands are known to repeat themselves.
    pub plateaus: Vec<Plateau>,
    /// Its last dimension holds the columns, and the others count rows.
    pub result: TensorType,
}

impl Product {
    /// The windows over the whole batch.
    pub fn windows(&self) -> usize {
        self.batch * self.sweeps.iter().map(|sweep| sweep.windows).product::<usize>()
    }

    /// The taps of the filter.
    pub fn taps(&self) -> usize {
        self.sweeps.iter().map(|sweep| sweep.taps).product()
    }

    /// The phases over all dimensions.
    pub fn phases(&self) -> usize {
        self.sweeps.iter().map(|sweep| sweep.phases.len()).product()
    }

    /// Whether some phase meets no tap, so that its sums are zeros.
    pub fn has_empty_phase(&self) -> bool {
        self.sweeps.iter().flat_map(|sweep| &sweep.phases).any(|phase| phase.count == 0)
    }

    /// The rows of one group's product.
    pub fn rows(&self) -> usize {
        if self.form == Form::Correlate { self.filters } else { self.windows() }
    }

    /// The columns of one group's product.
    pub fn columns(&self) -> usize {
        match self.form {
            Form::Correlate if self.taps() == 1 => self.channels,
            Form::Correlate => self.taps() * self.span,
            _ => self.filters,
        }
    }

    /// The length of the reduction: for each tap, or in a filter gradient in all.
    pub fn depth(&self) -> usize {
        if self.form == Form::Correlate { self.windows() } else { self.channels }
    }

    /// The parts whose sums lie apart in the result, for a second kernel to add if there is more than one.
    pub fn stored_parts(&self) -> usize {
        if self.adds_parts { 1 } else { self.parts }
    }

    /// The rows of the result for one of those.
    pub fn result_rows(&self) -> usize {
        self.result.shape.iter().rev().skip(1).product::<usize>() / self.stored_parts()
    }

    /// The bytes of the operands that are read, the epilogue's too, and of the result.
    pub fn bytes(&self) -> usize {
        let used = |sweep: &Sweep| sweep.size.min(sweep.windows * sweep.taps) as f64 / sweep.size as f64;
        let image = (self.batch * self.batch_pitch) as f64 * self.sweeps.iter().map(used).product::<f64>();
        let other = if self.form == Form::Correlate { self.windows() } else { self.taps() * self.channels };
        let extras: usize = self.epilogue.iter().flat_map(Map::operand_types).map(|ty| ty.bytes()).sum();
        (image as usize + other * self.groups * self.filters) * self.element.bytes()
            + extras
            + self.result.bytes()
    }
}
