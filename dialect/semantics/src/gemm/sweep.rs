//! The windows of an implicit GEMM along one dimension of its image.

use crate::Axis;
use anyhow::{Result, ensure};
use num_integer::gcd;
use serde::{Deserialize, Serialize};

/// Windows along one dimension of the image, and the taps that each one meets.
///
/// Window `j` starts at `start + j * stride`. In phase `a` it gives element `j * phases + a` of the result, which is
/// how a strided input gradient gets by without inserted zeros. Anything else has one phase.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sweep {
    /// The image's size. Outside it there are zeros.
    pub size: usize,
    /// The elements from one pixel to the next, which may be fewer than a pixel's channels.
    pub pitch: usize,
    /// How many windows there are.
    pub windows: usize,
    /// Where the first one starts.
    pub start: i64,
    /// From one to the next.
    pub stride: usize,
    /// The filter's size.
    pub taps: usize,
    /// The result's size.
    pub result: usize,
    /// The taps of each phase.
    pub phases: Vec<Phase>,
    /// From one tap of a phase to the next, in the image.
    pub offset_step: usize,
    /// The same, in the filter.
    pub tap_step: i64,
}

/// The taps that meet in one phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    /// How many there are, which may be none.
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

    /// Whether its first phase has every tap.
    pub fn is_full(&self) -> bool {
        self.phases[0].count == self.taps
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

    /// Refuses what would reach outside the filter, or leave part of the result out.
    pub(super) fn validate(&self) -> Result<()> {
        let counts = [
            self.size,
            self.windows,
            self.stride,
            self.taps,
            self.result,
            self.phases.len(),
            self.offset_step,
        ];
        let limit = 1 << 32;
        ensure!(
            counts.iter().all(|count| (1..limit).contains(count)),
            "needs counts and steps from 1 to 2^32"
        );
        ensure!(self.start.unsigned_abs() < 1 << 40, "needs windows that reach under 2^40 pixels");
        let phases = self.phases.len();
        ensure!(
            self.windows * phases >= self.result,
            "{} windows cannot give {} results",
            self.windows,
            self.result
        );
        for &Phase { count, offset, tap } in self.phases.iter().filter(|phase| phase.count > 0) {
            let last = tap as i128 + (count as i128 - 1) * i128::from(self.tap_step);
            let is_inside = count <= self.taps && tap < self.taps && (0..self.taps as i128).contains(&last);
            ensure!(is_inside, "a phase takes taps outside the filter's {}", self.taps);
            let reach = offset as u128 + ((count - 1) * self.offset_step) as u128;
            let span =
                u128::from(self.start.unsigned_abs()) + ((self.windows - 1) * self.stride) as u128 + reach;
            ensure!(span < 1 << 40, "needs windows that reach under 2^40 pixels");
        }
        Ok(())
    }
}
