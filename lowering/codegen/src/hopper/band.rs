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
