//! Loading each pixel once for all the taps that meet it.
//!
//! The tensor memory accelerator takes two cycles for a line however short it is, so a narrow tile spends its time
//! copying the same pixels for each tap. But if the windows are numbered with gaps where the padding is, then a tap
//! moves every window on by the same number of rows. A stage holds a band, which is the tile's rows and as many more
//! as the taps reach, and each tap's multiplications start further into it. The rows in the gaps are dropped.
//!
//! With a stride, taps whose offsets differ by a multiple of it share a band.

use crate::gemm::{Form, Product, Sweep};
use anyhow::{Result, ensure};
use convoy_semantics::strides;
use itertools::{Itertools, izip};

/// A band and the taps that share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Band {
    /// Its distance from the windows' starts along each sweep.
    pub offsets: Vec<usize>,
    /// Each tap's number in the filter, and its first row in the band.
    pub taps: Vec<(usize, usize)>,
}

/// Adds the gaps to a product's windows, and returns its bands.
pub fn bands(product: &mut Product) -> Result<Vec<Band>> {
    let is_whole = product.form != Form::Correlate && product.phases() == 1 && product.parts == 1;
    ensure!(is_whole, "a resident filter takes no filter gradient, no strided input gradient and no parts");
    ensure!(product.taps() <= 64, "a resident filter has 64 taps at most, not {}", product.taps());
    product.sweeps.iter_mut().for_each(|sweep| sweep.windows = with_gap(sweep));
    let sweeps = &product.sweeps;
    let row_pitches = strides(&sweeps.iter().map(|sweep| sweep.windows).collect_vec());
    let mut bands = vec![Band { offsets: Vec::new(), taps: vec![(0, 0)] }];
    for (sweep, pitch) in izip!(sweeps, row_pitches) {
        let first = sweep.phases[0];
        let own = (0..first.count).map(|nth| {
            let offset = first.offset + nth * sweep.offset_step;
            let tap = (first.tap as i64 + nth as i64 * sweep.tap_step) as usize;
            (offset % sweep.stride, (tap, offset / sweep.stride * pitch))
        });
        let classes = own.into_group_map().into_iter().sorted().collect_vec();
        let refined = bands.iter().cartesian_product(&classes).map(|(band, (offset, taps))| {
            let pairs = band.taps.iter().cartesian_product(taps);
            let taps = pairs.map(|(outer, inner)| (outer.0 * sweep.taps + inner.0, outer.1 + inner.1));
            Band { offsets: [&band.offsets[..], &[*offset]].concat(), taps: taps.collect() }
        });
        bands = refined.collect();
    }
    Ok(bands)
}

/// The windows and the gap after them.
fn with_gap(sweep: &Sweep) -> usize {
    let whole = sweep.windows + sweep.reach() / sweep.stride;
    if sweep.stride > 1 {
        return whole;
    }
    // The zeros after one line of pixels and those before the next can be the same rows.
    let shared = (sweep.size as i64 - sweep.start).max(whole as i64 + sweep.start);
    shared.clamp(sweep.windows as i64, whole as i64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::{Arranged, Arrangement};
    use convoy_semantics::{Convolution, ElementType, TensorType, random::Random};

    /// The pixel that the copy engine brings for a row, or `None` for a zero.
    fn pixel(product: &Product, row: usize, offsets: &[usize]) -> Option<Vec<i64>> {
        let shape =
            [usize::MAX].into_iter().chain(product.sweeps.iter().map(|sweep| sweep.windows)).collect_vec();
        let place = TensorType::new(ElementType::I8, shape).coordinates(row);
        let along = izip!(&product.sweeps, &place[1..], offsets).map(|(sweep, at, offset)| {
            Some(sweep.start + (at * sweep.stride + offset) as i64)
                .filter(|at| (0..sweep.size as i64).contains(at))
        });
        [Some(place[0] as i64)].into_iter().chain(along).collect()
    }

    #[test]
    fn a_tap_finds_its_pixel_further_into_the_band() {
        let mut random = Random::new(1);
        for _ in 0..200 {
            let axes = (0..random.between(1..=3)).map(|_| random.axis(7)).collect_vec();
            let problem = Convolution::new(ElementType::F16, 2, 8, 8, axes);
            let Ok(()) = Arranged::applies(&problem) else { continue };
            let mut product = Arranged::new(&problem, Arrangement::PLAIN).unwrap().product;
            let Ok(bands) = bands(&mut product) else { continue };
            let numbers = bands.iter().flat_map(|band| &band.taps).map(|tap| tap.0).sorted();
            assert!(numbers.eq(0..product.taps()), "{problem}");

            let sizes = |field: fn(&Sweep) -> usize| {
                TensorType::new(ElementType::I8, product.sweeps.iter().map(field).collect_vec())
            };
            let (windows, taps) = (sizes(|sweep| sweep.windows), sizes(|sweep| sweep.taps));
            let is_kept = |row: &usize| {
                izip!(windows.coordinates(row % windows.count()), &product.sweeps)
                    .all(|(at, sweep)| at < sweep.result)
            };
            for (row, band) in (0..product.windows()).filter(is_kept).cartesian_product(&bands) {
                for &(tap, first) in &band.taps {
                    let offsets = izip!(taps.coordinates(tap), &product.sweeps)
                        .map(|(tap, sweep)| tap * sweep.offset_step);
                    assert_eq!(
                        pixel(&product, row + first, &band.offsets),
                        pixel(&product, row, &offsets.collect_vec()),
                        "{problem}"
                    );
                }
            }
        }
    }
}
