//! A window over a dilated input, as several windows over the input itself.
//!
//! With an input dilation of 2, the even outputs meet input elements under one half of the taps, and the odd
//! outputs under the other half. Computing each such phase apart skips every product with an inserted zero.

use convoy_semantics::Axis;
use itertools::Itertools;
use num_integer::gcd;

/// `count` indices, `step` apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Progression {
    pub first: usize,
    pub step: usize,
    pub count: usize,
}

/// Some outputs of an axis, and the taps that meet input elements there. Its output `p` and tap `r` read the input
/// at `start + p * stride + r * dilation`, which may lie in the padding.
#[derive(Clone, Copy, Debug)]
pub(super) struct Phase {
    pub outputs: Progression,
    /// There may be none.
    pub taps: Progression,
    pub start: i64,
    pub stride: usize,
    pub dilation: usize,
}

/// The number of phases that an axis has.
pub(super) fn count(axis: &Axis) -> usize {
    (axis.input_dilation / gcd(axis.stride, axis.input_dilation)).min(axis.output())
}

impl Phase {
    fn new(axis: &Axis, first_output: usize) -> Self {
        let gap = axis.input_dilation;
        let [period, tap_step] = [axis.stride, axis.dilation].map(|step| gap / gcd(step, gap));
        let position = |tap: usize| (first_output * axis.stride + tap * axis.dilation) as i64 - axis.low;
        let first_tap = (0..tap_step.min(axis.taps)).find(|&tap| position(tap) % gap as i64 == 0);
        let every = |step: usize, first: usize, end: usize| {
            let count = (end - first).div_ceil(step);
            // A step that is never taken may be too large to scale.
            Progression { first, step: if count > 1 { step } else { 1 }, count }
        };
        let outputs = every(period, first_output, axis.output());
        let taps = first_tap.map_or(every(1, 0, 0), |first| every(tap_step, first, axis.taps));
        Self {
            outputs,
            taps,
            start: first_tap.map_or(0, |tap| position(tap) / gap as i64),
            stride: if outputs.count > 1 && taps.count > 0 { period * axis.stride / gap } else { 0 },
            dilation: if taps.count > 1 { tap_step * axis.dilation / gap } else { 0 },
        }
    }

    /// Just past the last position that it reads.
    pub fn end(&self) -> i64 {
        let reach =
            (self.outputs.count - 1) * self.stride + self.taps.count.saturating_sub(1) * self.dilation;
        self.start + reach as i64 + 1
    }
}

/// One phase of each axis: the work of one launch.
#[derive(Clone, Debug)]
pub(super) struct Part(pub Vec<Phase>);

impl Part {
    /// The parts that together cover the output once.
    pub fn all(axes: &[Axis]) -> Vec<Self> {
        let phases = axes.iter().map(|axis| (0..count(axis)).map(move |first| Phase::new(axis, first)));
        phases.multi_cartesian_product().map(Self).collect()
    }

    /// The number of its output pixels in one image.
    pub fn pixels(&self) -> usize {
        self.0.iter().map(|phase| phase.outputs.count).product()
    }

    /// The number of its taps.
    pub fn taps(&self) -> usize {
        self.0.iter().map(|phase| phase.taps.count).product()
    }
}
