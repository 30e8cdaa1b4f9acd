//! Resampling a tensor to another size.

use crate::scalar::keywords;
use serde::{Deserialize, Serialize};

keywords! {
    /// Where in the input an output element `x` lies.
    Coordinates {
        /// `(x + 0.5) / scale - 0.5`.
        HalfPixel,
        /// `x / scale`.
        Asymmetric,
        /// `x * (input - 1) / (output - 1)`, or 0 for a single output.
        AlignCorners,
    }
}

keywords! {
    /// How a value is made from the elements around a position. Past the border, the edge repeats.
    Interpolation {
        /// The nearest element, the lower one on a tie.
        Nearest,
        /// The nearest element, the higher one on a tie.
        NearestUp,
        /// The element at or below.
        Floor,
        /// The element at or above.
        Ceil,
        /// The two around it, weighted by distance.
        Linear,
        /// The four around it, by Keys' kernel with a = -0.75.
        Cubic,
    }
}

impl Interpolation {
    /// Whether results are weighted sums rather than copies.
    pub fn blends(self) -> bool {
        matches!(self, Self::Linear | Self::Cubic)
    }
}

/// Resampling, one dimension independently of another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resize {
    /// The result's shape.
    pub shape: Vec<usize>,
    /// For each dimension, the scale as `[outputs, inputs]`. It need not be the ratio of the sizes.
    pub scales: Vec<[usize; 2]>,
    /// Where outputs lie in the input.
    pub coordinates: Coordinates,
    /// How values are made.
    pub interpolation: Interpolation,
}

impl Resize {
    /// The input positions and weights behind output `x` of dimension `dim`, which has `input` elements.
    /// No weight is zero.
    pub fn taps(&self, dim: usize, input: usize, x: usize) -> Vec<(usize, f64)> {
        // Whole numbers find ties exactly.
        let ([outputs, inputs], x) = (self.scales[dim].map(|term| term as i128), x as i128);
        let (numerator, denominator) = match self.coordinates {
            Coordinates::HalfPixel => ((2 * x + 1) * inputs - outputs, 2 * outputs),
            Coordinates::Asymmetric => (x * inputs, outputs),
            Coordinates::AlignCorners => (x * (input as i128 - 1), (self.shape[dim] as i128 - 1).max(1)),
        };
        let (below, past) = (numerator.div_euclid(denominator), numerator.rem_euclid(denominator));
        let fraction = past as f64 / denominator as f64;
        let only = |above: bool| vec![(i128::from(above), 1.0)];
        let taps = match self.interpolation {
            _ if past == 0 => only(false),
            Interpolation::Nearest => only(2 * past > denominator),
            Interpolation::NearestUp => only(2 * past >= denominator),
            Interpolation::Floor => only(false),
            Interpolation::Ceil => only(true),
            Interpolation::Linear => vec![(0, 1.0 - fraction), (1, fraction)],
            Interpolation::Cubic => {
                (-1..=2).map(|offset| (offset, keys((offset as f64 - fraction).abs()))).collect()
            }
        };
        let position = |offset: i128| (below + offset).clamp(0, input as i128 - 1) as usize;
        taps.into_iter().map(|(offset, weight)| (position(offset), weight)).collect()
    }
}

fn keys(distance: f64) -> f64 {
    const A: f64 = -0.75;
    if distance < 1.0 {
        ((A + 2.0) * distance - (A + 3.0)) * distance * distance + 1.0
    } else {
        A * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
    }
}
